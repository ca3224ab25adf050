cimport cython
from streamenc.core.arrays cimport allocate_floats, allocate_ints
from streamenc.core.context cimport RecordContext
from streamenc.core.formulas cimport Formula, Sums
from streamenc.core.retention cimport RetentionPolicy

@cython.final
cdef class IsotonicRegression:
    cdef double[::1] weights, totals, values
    cdef int[::1] last_bins
    cdef readonly Py_ssize_t last_bin
    @cython.locals(has_labels=bint, offset=double, top=Py_ssize_t)
    cdef int fit_pools(self, RetentionPolicy policy, Py_ssize_t bin_count, Py_ssize_t column, Formula mean, Sums sums, double prior, RecordContext context) except -1
    cdef void _update_value(self, Py_ssize_t index, Formula mean, Sums sums, double prior) noexcept
    @cython.locals(pool=Py_ssize_t)
    cdef void load_pool(self, Py_ssize_t bin_index, Sums sums) noexcept
