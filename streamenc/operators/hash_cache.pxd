cimport cython
from streamenc.core.arrays cimport allocate_longs

@cython.locals(packed=cython.longlong, combined_bits=cython.longlong, offset=Py_ssize_t)
cpdef long long pack_text(str text, Py_ssize_t start, Py_ssize_t end) noexcept

@cython.final
cdef class HashCache:
    cdef Py_ssize_t capacity, max_capacity
    cdef long long put_count
    cdef long long[::1] entries
    @cython.locals(offset=Py_ssize_t)
    cdef long long get(self, long long key) noexcept
    @cython.locals(offset=Py_ssize_t)
    cdef int put(self, long long key, long long value) except -1
    @cython.locals(folded=cython.longlong)
    cdef Py_ssize_t _find_offset(self, long long key) noexcept
