cimport cython
from libc cimport math
from streamenc.core.keys cimport Key
from streamenc.core.context cimport RecordContext
from streamenc.core.table cimport CategoryTable
from streamenc.core.anova cimport RunningAnova
from streamenc.operators.statistics cimport StatisticOperator

cdef long long _RECORDS_PER_RANKING, _EXPLORATION_RECORDS, _MIN_RECORDS, _MIN_EVENTS
cdef double _FULL_CORRELATION, _REFERENCE_VARIANCE, _FULL_REFINEMENT

@cython.final
cdef class Interaction:
    cdef readonly str name
    cdef readonly tuple parts
    cdef readonly StatisticOperator statistic
    cdef public double score
    cdef public bint is_registered

@cython.final
cdef class CandidatePair:
    cdef Interaction pair
    cdef Py_ssize_t first_index, second_index

@cython.final
cdef class InteractionSelector:
    cdef object config
    cdef dict derived_fields, candidate_cache, unregistered
    cdef readonly dict registered
    cdef Py_ssize_t budget
    cdef readonly long long record_count
    cdef bint is_ranked
    cdef Key key

    @cython.locals(candidates=list, candidate=CandidatePair)
    cdef list select_candidates(self, tuple names)
    cdef int _register_pair(self, Interaction pair, long long record_index) except -1
    cdef Key make_pair_key(self, CandidatePair candidate, list keys)
    @cython.locals(candidate=CandidatePair)
    cdef int learn_record(self, list candidates, list keys, RecordContext context, list pending_maintenance) except -1
    @cython.locals(anova=RunningAnova)
    cdef bint _has_enough_data(self, Interaction pair, RecordContext context) except -1
    @cython.locals(anova=RunningAnova, field_table=CategoryTable, max_cardinality=cython.longlong)
    cdef double _compute_score(self, Interaction pair, RecordContext context) except? -1
