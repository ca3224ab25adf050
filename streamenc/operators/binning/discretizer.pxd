cimport cython
from streamenc.core.keys cimport float_to_ordinal, ordinal_to_float

cdef double _LOWEST_CELL

@cython.final
cdef class Discretizer:
    cdef public object input_type
    cdef public bint is_numeric, is_final
    cdef readonly bint is_fixed
    cdef public Py_ssize_t dropped_bits
    cdef public long long float_count
    cdef readonly Py_ssize_t max_bins
    cdef readonly double[::1] edges
    @cython.locals(ordinal=cython.longlong)
    cpdef double find_cell(self, double number, Py_ssize_t dropped_bits) noexcept
    @cython.locals(low=Py_ssize_t, size=Py_ssize_t, half=Py_ssize_t, count=Py_ssize_t, index=Py_ssize_t)
    cpdef Py_ssize_t find_bin(self, double number) noexcept
    @cython.locals(count=Py_ssize_t, cell=double, previous_cell=double)
    cdef Py_ssize_t _count_cells(self, double[::1] numbers, Py_ssize_t dropped_bits) noexcept
    @cython.locals(starts=list, sizes=list, light_bins=Py_ssize_t)
    cpdef int fit_edges(self, double[::1] numbers, double[::1] weights) except -1
