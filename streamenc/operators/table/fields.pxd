cimport cython
from libc cimport math
from streamenc.core.features cimport OutputColumns
from streamenc.core.moments cimport Moments
from streamenc.operators.hashing cimport HashingOperator
from streamenc.operators.statistics cimport StatisticOperator

@cython.final
cdef class DerivedField:
    cdef readonly str name
    cdef readonly StatisticOperator cumulative, recent
    cdef readonly HashingOperator hasher
    cdef readonly OutputColumns novelty
    cdef readonly bint is_words, is_registered

@cython.final
cdef class FieldProfile:
    cdef readonly str name
    cdef public str inferred_type
    cdef readonly object source
    cdef public double next_inference_weight
    cdef public long long max_key_count, date_lead
    cdef public Moments moments
    cdef readonly OutputColumns outputs
    cdef readonly list derived_fields
    cdef public bint is_registered, is_ordered
    cpdef double compute_z_score(self, double value) noexcept
