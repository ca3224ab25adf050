cimport cython
from streamenc.core.columns cimport ColumnCursor, ContextColumns
from streamenc.core.features cimport FeatureSink
from streamenc.core.context cimport RecordContext
from streamenc.core.record_buffer cimport Binding, RecordBuffer
from streamenc.core.stage cimport Stage

cdef int _EMIT, _LEARN, _UNLEARN

@cython.final
cdef class ColumnExecutor:
    cdef readonly Stage stage
    cdef readonly RecordBuffer buffer
    cdef readonly list cursors
    cdef readonly ContextColumns contexts
    cdef public FeatureSink features
    cdef const int[::1] row_indices
    cdef const unsigned char[:] actions
    cdef readonly Py_ssize_t row_count
    cdef readonly long long first_record_index
    cdef long long non_learning_steps
    cdef public long long[::1] row_cache

    @cython.locals(binding=Binding, cursor=ColumnCursor)
    cpdef int load_row(self, Py_ssize_t row_index) except -1
    @cython.locals(action=int)
    cpdef int run_steps(self, Py_ssize_t start, Py_ssize_t stop) except -1
    cdef bint emits_at(self, Py_ssize_t step) noexcept
    cdef bint learns_at(self, Py_ssize_t step) noexcept
    cdef int run_unlearn_step(self, Py_ssize_t step) except -1
    cpdef int validate_rows(self) except -1
    cpdef int emit_distinct_rows(self, FeatureSink features) except -1
