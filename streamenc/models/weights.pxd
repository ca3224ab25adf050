cimport cython
from libc cimport math
from streamenc.core.arrays cimport allocate_floats, allocate_longs
from streamenc.models.vector cimport FeatureVector

cdef Py_ssize_t _WEIGHT, _SQUARED_GRADIENTS, _SCALE_EXCESS, _TOTAL_WEIGHT, _ROW_SIZE
cdef double _EPSILON, _MAGNITUDE_GAIN, _SCALE_GAIN, _MAX_SCALE_RATIO, _MAX_SQUARED_GRADIENT, _MAX_INPUT, _MAX_INITIAL_SCALE

@cython.final
cdef class Weights:
    cdef Py_ssize_t mask, intercept_row, size
    cdef double rate
    cdef double[::1] table, inputs, steps
    cdef long long[::1] offsets

    cdef int _allocate_buffers(self, Py_ssize_t capacity) except -1
    cdef int load_features(self, FeatureVector vector, double weight) except -1
    @cython.locals(limit=double)
    cdef void _update_scale(self, Py_ssize_t offset, double magnitude, double weight) noexcept
    cdef double _scale_value(self, Py_ssize_t offset, double value) noexcept
    cdef double compute_score(self, Py_ssize_t output) noexcept
    cpdef double compute_contribution(self, long long feature_id, double value, Py_ssize_t output) noexcept
    @cython.locals(gain=double)
    cdef void apply_gradient(self, Py_ssize_t output, double error, double curvature, double weight) noexcept
    cdef int assign_weights(self, FeatureVector weights, double intercept) except -1
