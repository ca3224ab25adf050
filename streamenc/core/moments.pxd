cimport cython

cdef double _ROUNDING

@cython.final
cdef class Moments:
    cdef readonly double weight, mean, squared_deviations

    cpdef void set_values(self, double weight, double mean, double squared_deviations) noexcept
    cpdef void add(self, double weight, double mean, double squared_deviations) noexcept
