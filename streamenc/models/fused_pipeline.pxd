cimport cython
from streamenc.core.labels cimport validate_weight
from streamenc.core.plan cimport Plan
from streamenc.core.stage cimport Stage
from streamenc.models.learners cimport Learner
from streamenc.models.vector cimport FeatureVector

cdef bint _IS_COMPILED

@cython.final
cdef class FusedPipeline:
    cdef Plan plan
    cdef Learner learner
    cdef FeatureVector vector
    cdef bint learns_first
    cdef list buffers, cached_items
    cdef long long cached_version

    @cython.locals(x=dict)
    cpdef process_record(self, record, y, w, bint learn)
    cdef _predict_record(self, dict x)
    cpdef int learn_record(self, dict x, y, w) except -1
    @cython.locals(stage=Stage)
    cdef int _read_label_and_weight(self, dict x, y, w) except -1
    @cython.locals(stage=Stage)
    cdef int _check_codes(self) except -1
    cdef int _encode_record(self, dict x, y, bint learn) except -1
    @cython.locals(index=Py_ssize_t, is_immutable=bint)
    cdef int _cache_record(self, dict x) except -1
    @cython.locals(index=Py_ssize_t)
    cdef bint _is_cached(self, dict x) except -1
    @cython.locals(stage=Stage, total=cython.longlong)
    cdef Py_ssize_t _sum_versions(self) except -1
