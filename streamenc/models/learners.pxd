cimport cython
from libc cimport math
from streamenc.core.arrays cimport allocate_floats
from streamenc.core.labels cimport as_float, validate_weight
from streamenc.core.moments cimport Moments
from streamenc.models.vector cimport FeatureVector
from streamenc.models.weights cimport Weights

cdef bint _IS_COMPILED
cdef double _MAX_SCORE

cdef class Learner:
    cdef readonly Weights weights
    cdef readonly object lock
    cdef FeatureVector vector

    cpdef parse_label(self, y)
    cdef compute_prediction(self)
    cdef int update_weights(self, label, double weight) except -1
    cdef predict(self, FeatureVector vector)
    cpdef int learn(self, FeatureVector vector, label, double weight) except -1
    cpdef process_record(self, x, y, w, bint learn)
    @cython.locals(
        row_offsets="const long long[::1]", ids="const long long[::1]", values="const double[::1]",
        row_weights="const double[::1]", predictions=list,
    )
    cpdef list process_rows(self, rows, list labels, weights, bint predicts)

cdef class SoftmaxLearner(Learner):
    cdef readonly list labels, classes
    cdef dict label_indices
    cdef double[::1] probabilities
    cdef bint is_boolean
    cdef double margin
    cpdef parse_label(self, y)
    @cython.locals(class_count=Py_ssize_t, index=Py_ssize_t, max_score=double)
    cdef Py_ssize_t compute_probabilities(self, Py_ssize_t true_index) noexcept
    @cython.locals(false_index=Py_ssize_t)
    cdef compute_prediction(self)
    @cython.locals(true_index=Py_ssize_t, index=Py_ssize_t)
    cdef int update_weights(self, label, double weight) except -1

cdef class SquaredLossLearner(Learner):
    cdef readonly double total_weight, mean, deviation
    cdef Moments scratch
    @cython.locals(total=double, old_share=double, moments=Moments)
    cdef void _update_moments(self, double value, double weight) noexcept
    cpdef parse_label(self, y)
    cdef compute_prediction(self)
    @cython.locals(value=double)
    cdef int update_weights(self, label, double weight) except -1
