cimport cython
from streamenc.core.accumulators cimport AccumulatorArray
from streamenc.core.retention cimport RetentionPolicy
from streamenc.core.context cimport RecordContext

cdef Py_ssize_t _SQUARED_LABELS, _EXPLAINED, _DEGREES_OF_FREEDOM, _SQUARED_WEIGHTS
cdef double _PRIOR_CORRELATION, _PRIOR_STRENGTH, _MIN_SMOOTHING, _MAX_SMOOTHING, _NEVER

@cython.final
cdef class RunningAnova:
    cdef readonly RetentionPolicy policy
    cdef RetentionPolicy sums
    cdef AccumulatorArray delta
    cdef double origin

    cdef int add_label(self, RecordContext context, double weight, bint is_first) except -1
    cdef int add_row_terms(self, RetentionPolicy policy, Py_ssize_t row, double sign, double shift, RecordContext context) except -1
    cdef double _compute_explained_squares(self, AccumulatorArray accumulators, Py_ssize_t slot) noexcept
    cdef double _compute_centered_sum(self, AccumulatorArray accumulators, Py_ssize_t slot, Py_ssize_t column) noexcept
    cdef double compute_label_variance(self, RecordContext context) noexcept
    cdef bint has_binary_labels(self, RecordContext context) noexcept
    cdef double compute_intraclass_correlation(self, RecordContext context, double prior) noexcept
    cdef double compute_smoothing(self, RecordContext context) noexcept
    cdef int merge_state(self, RunningAnova other, double shift, bint is_first, RecordContext context) except -1
