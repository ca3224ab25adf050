cimport cython
from libc cimport math
from streamenc.core.moments cimport Moments
from streamenc.operators.aggregates.aggregator cimport Accumulator, Aggregator, Observation

cdef Py_ssize_t _MEAN, _SQUARED_DEVIATIONS, _MIN, _MAX
cdef double _ROUNDING

cdef class Sum(Aggregator):
    cpdef add(self, Accumulator state, Observation record)
    cpdef retract(self, Accumulator state, Observation record)
    cpdef double get_result(self, Accumulator state, Observation record) except? -1e300

cdef class Mean(Sum):
    cpdef double get_result(self, Accumulator state, Observation record) except? -1e300

cdef class StandardDeviation(Sum):
    cdef Moments scratch
    cpdef add(self, Accumulator state, Observation record)
    @cython.locals(weight=double)
    cpdef retract(self, Accumulator state, Observation record)
    cpdef merge(self, Accumulator state, Accumulator other, double decay)
    @cython.locals(start=Py_ssize_t)
    cdef inline void _update_moments(self, Accumulator state, double total, double weight, double mean, double deviations) noexcept
    cpdef double get_result(self, Accumulator state, Observation record) except? -1e300

cdef class Minimum(StandardDeviation):
    cpdef add(self, Accumulator state, Observation record)
    cpdef merge(self, Accumulator state, Accumulator other, double decay)
    cpdef double get_result(self, Accumulator state, Observation record) except? -1e300
    cpdef double get_default(self, Accumulator totals, Observation record) except? -1e300

cdef class Maximum(Minimum):
    cpdef double get_result(self, Accumulator state, Observation record) except? -1e300

cdef class ZScore(StandardDeviation):
    @cython.locals(value=double, deviation=double)
    cpdef double get_result(self, Accumulator state, Observation record) except? -1e300

cdef double _compute_mean(Accumulator state) noexcept
@cython.locals(squared_deviations=double, deviation=double)
cdef double _compute_standard_deviation(Accumulator state) noexcept
cdef void _widen_range(Accumulator state, double low, double high) noexcept
