cimport cython
from libc cimport math
from streamenc.core.arrays cimport grow_array, allocate_ints
from streamenc.core.accumulators cimport AccumulatorArray
from streamenc.core.context cimport RecordContext

cdef Py_ssize_t _TOTALS_RESULT_SLOT, _ROW_RESULT_SLOT, _DISCARD_SLOT, _FIRST_SLOT, _MAX_PANES
cdef double _PANES_PER_WINDOW, _MAX_TOTALS_HALF_LIVES

cdef Py_ssize_t _grow_capacity(Py_ssize_t count) noexcept

cdef class RowStore:
    cdef int append_row(self, Py_ssize_t row) except -1
    cdef int merge_row(self, Py_ssize_t row, RowStore other, Py_ssize_t source, double shift, RecordContext context) except -1
    cdef int retain_rows(self, int[::1] retained_rows) except -1

cdef class RetentionPolicy(RowStore):
    cdef readonly AccumulatorArray accumulators
    cdef readonly double length
    cdef int append_row(self, Py_ssize_t row) except -1
    cdef void clear_row(self, Py_ssize_t row) noexcept
    cdef void clear_sums(self, Py_ssize_t row) noexcept
    cpdef Py_ssize_t read_row(self, Py_ssize_t row, double time, RecordContext context) noexcept
    cdef double get_read_time(self, Py_ssize_t row, double time, RecordContext context) noexcept
    cdef double compute_decay_factor(self, double age) noexcept
    cdef Py_ssize_t add_record(self, Py_ssize_t row, RecordContext context, double weight) except -1
    cdef int merge_slot(self, Py_ssize_t row, AccumulatorArray accumulators, Py_ssize_t slot, double time, RecordContext context) except -1
    @cython.locals(source_policy=RetentionPolicy)
    cdef int merge_row(self, Py_ssize_t row, RowStore other, Py_ssize_t source, double shift, RecordContext context) except -1
    cdef int retain_rows(self, int[::1] retained_rows) except -1

cdef class TimedRetention(RetentionPolicy):
    cdef int[::1] spans
    cdef Py_ssize_t used_slot_count
    cdef int append_row(self, Py_ssize_t row) except -1
    cdef void clear_row(self, Py_ssize_t row) noexcept
    cdef void clear_sums(self, Py_ssize_t row) noexcept
    cdef inline double get_pane_time(self, Py_ssize_t slot) noexcept
    cdef inline void _set_pane_time(self, Py_ssize_t slot, double time) noexcept
    @cython.locals(is_beyond_gap=bint)
    cdef inline Py_ssize_t find_visible_end(self, Py_ssize_t row, RecordContext context) noexcept
    cdef double get_read_time(self, Py_ssize_t row, double time, RecordContext context) noexcept
    cpdef Py_ssize_t read_row(self, Py_ssize_t row, double time, RecordContext context) noexcept
    cdef Py_ssize_t add_record(self, Py_ssize_t row, RecordContext context, double weight) except -1
    cdef int merge_slot(self, Py_ssize_t row, AccumulatorArray accumulators, Py_ssize_t slot, double time, RecordContext context) except -1
    @cython.locals(source_policy=TimedRetention)
    cdef int merge_row(self, Py_ssize_t row, RowStore other, Py_ssize_t source, double shift, RecordContext context) except -1
    cdef Py_ssize_t find_or_insert_pane(self, Py_ssize_t row, double time, double watermark) except -1
    @cython.locals(start=Py_ssize_t, count=Py_ssize_t)
    cdef inline Py_ssize_t insert_pane(self, Py_ssize_t row, Py_ssize_t index, double time, double watermark) except -1
    cdef bint can_share_pane(self, double earlier, double later) noexcept
    @cython.locals(closest=Py_ssize_t, slot=Py_ssize_t, min_distance=double)
    cdef inline Py_ssize_t _find_closest_panes(self, Py_ssize_t row, double watermark) except -1
    cdef inline void merge_with_next_pane(self, Py_ssize_t row, Py_ssize_t slot) noexcept
    @cython.locals(end=Py_ssize_t, offset=Py_ssize_t)
    cdef inline void remove_panes(self, Py_ssize_t row, Py_ssize_t first, Py_ssize_t count) noexcept
    cdef int retain_rows(self, int[::1] retained_rows) except -1

cdef class ExponentialDecay(TimedRetention):
    cdef double compute_decay_factor(self, double age) noexcept
    cpdef Py_ssize_t read_row(self, Py_ssize_t row, double time, RecordContext context) noexcept
    @cython.locals(start=Py_ssize_t, slot=Py_ssize_t)
    cdef Py_ssize_t find_or_insert_pane(self, Py_ssize_t row, double time, double watermark) except -1

cdef class SlidingWindow(TimedRetention):
    cdef double rate
    cdef double compute_decay_factor(self, double age) noexcept
    @cython.locals(start=Py_ssize_t, end=Py_ssize_t)
    cpdef Py_ssize_t read_row(self, Py_ssize_t row, double time, RecordContext context) noexcept
    cdef inline double _get_pane_number(self, double time) noexcept
    cdef bint can_share_pane(self, double earlier, double later) noexcept
    @cython.locals(start=Py_ssize_t, end=Py_ssize_t, slot=Py_ssize_t, first_live=Py_ssize_t)
    cdef Py_ssize_t find_or_insert_pane(self, Py_ssize_t row, double time, double watermark) except -1
    cdef inline Py_ssize_t _extend_pane(self, Py_ssize_t row, Py_ssize_t slot, double time) noexcept
