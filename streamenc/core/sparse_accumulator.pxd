cimport cython
from libc cimport math
from streamenc.core.arrays cimport allocate_floats, allocate_ints

cdef Py_ssize_t _DEFAULT_CAPACITY

@cython.final
cdef class SparseAccumulator:
    cdef Py_ssize_t size
    cdef int[::1] columns, index, positions
    cdef double[::1] values
    @cython.locals(entry=Py_ssize_t)
    cdef int clear(self) except -1
    @cython.locals(mask=Py_ssize_t, bucket=Py_ssize_t, entry=Py_ssize_t)
    cdef int add(self, Py_ssize_t column, double amount, bint overwrite) except -1
    cdef int _append_entry(self, Py_ssize_t bucket, Py_ssize_t column, double amount) except -1
    @cython.locals(columns="int[::1]", values="double[::1]", entry=Py_ssize_t)
    cdef void _grow_arrays(self)
    @cython.locals(squares=double, norm=double, entry=Py_ssize_t)
    cdef void normalize_l2(self) noexcept
