cimport cython
from streamenc.core.arrays cimport grow_array, allocate_ints, allocate_longs
from streamenc.core.keys cimport encode_key_value, format_key

cdef long long _FIBONACCI_MULTIPLIER, _SEED

@cython.final
cdef class HashIndex:
    cdef readonly list keys
    cdef long long[::1] codes
    cdef int[::1] rows
    cdef Py_ssize_t mask, shift

    cpdef Py_ssize_t find_row(self, long long code) noexcept
    cdef Py_ssize_t _find_bucket(self, long long code) noexcept
    cpdef Py_ssize_t append_key(self, long long code, key_value) except -1
    cdef int retain_rows(self, int[::1] retained_rows) except -1
    @cython.locals(bits=Py_ssize_t)
    cdef int _rebuild_buckets(self, Py_ssize_t capacity) except -1
    cpdef list format_keys(self)
