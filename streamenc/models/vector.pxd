cimport cython
from streamenc.core.arrays cimport allocate_floats, grow_array, allocate_longs
from streamenc.core.features cimport FeatureSink, OutputColumns
from streamenc.core.labels cimport as_float

cdef long long _ID_BITS, _ID_MASK, _MULTIPLIER, _MAX_CACHED_NAMES

@cython.locals(number=cython.longlong, stem_hash=cython.longlong)
cpdef long long hash_feature_name(name) except -1

cdef class FeatureVector(FeatureSink):
    cdef Py_ssize_t size, raw_size
    cdef long long[::1] ids, raw_ids, bucket_offsets
    cdef double[::1] values, raw_values
    cdef dict id_cache
    cdef OutputColumns sequential_outputs
    cdef long long first_id

    cdef inline void clear(self) noexcept
    cdef inline int add(self, long long feature_id, double value) except -1
    cdef int put_value(self, OutputColumns outputs, Py_ssize_t column, double value) except -1
    cdef bint _use_sequential_ids(self, OutputColumns outputs) except -1
    @cython.locals(value=double)
    cdef int put_dict(self, dict features) except -1
    cdef long long _get_id(self, name) except -1
    @cython.locals(size=Py_ssize_t, index=Py_ssize_t, moved=Py_ssize_t)
    cdef int end_row(self) except -1
    @cython.locals(bucket_count=Py_ssize_t, shift=Py_ssize_t, bucket=Py_ssize_t)
    cdef void _sort_into_buckets(self) noexcept
