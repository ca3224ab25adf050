cimport cython
from streamenc.core.accumulators cimport AccumulatorArray
from streamenc.core.context cimport RecordContext
from streamenc.core.keys cimport Key
from streamenc.core.retention cimport RetentionPolicy, RowStore
from streamenc.operators.aggregates.aggregator cimport Accumulator, Observation, RowAggregator
from streamenc.operators.aggregates.sketches cimport Sketch, hash_key

cdef double _NEVER
cdef Py_ssize_t _MAX_PENDING, _SCRATCH_ROW

cdef class DistinctCount(RowAggregator):
    cdef SketchStore store
    cdef Py_ssize_t selected_row
    @cython.locals(item=Key)
    cpdef add_to_row(self, Py_ssize_t row, Key value, RecordContext context)
    cpdef select_row(self, Py_ssize_t row, RecordContext context)
    cpdef double get_result(self, Accumulator state, Observation record) except? -1e300

cdef class SketchStore(RowStore):
    cdef list counts, sketches
    cdef RetentionPolicy longest_policy
    cdef AccumulatorArray delta
    cdef RecordContext default_context
    cdef bint has_horizon, keeps_pane_times

    @cython.locals(count=RetentionPolicy)
    cdef int append_row(self, Py_ssize_t row) except -1
    @cython.locals(sketch=Sketch, time=double)
    cdef int add_value(self, Py_ssize_t row, double value_hash, RecordContext context) except -1
    cdef int _flush_pending(self, Py_ssize_t row, Sketch sketch, double watermark) except -1
    @cython.locals(previous_time=double, sample_time=double, weight=double)
    cdef int _update_value(self, Py_ssize_t row, Sketch sketch, dict exact, value_hash, double time) except -1
    @cython.locals(count=RetentionPolicy)
    cdef int _move_weight(self, Py_ssize_t row, double previous_time, double time, double weight) except -1
    @cython.locals(count=RetentionPolicy)
    cdef int _rebuild_row(self, Py_ssize_t row, Sketch sketch, list entries) except -1
    @cython.locals(count=RetentionPolicy)
    cdef int _clear_counts(self, Py_ssize_t row) except -1
    @cython.locals(sketch=Sketch, count=RetentionPolicy)
    cdef Py_ssize_t resolve_row(self, Py_ssize_t row, RecordContext context) except -1
    @cython.locals(count=RetentionPolicy)
    cdef double estimate_count(self, Py_ssize_t horizon_index, Py_ssize_t row, RecordContext context) except -1
    @cython.locals(source_store=SketchStore, sketch=Sketch, source_sketch=Sketch, count=RetentionPolicy)
    cdef int merge_row(self, Py_ssize_t row, RowStore other, Py_ssize_t source, double shift, RecordContext context) except -1
    @cython.locals(count=RetentionPolicy)
    cdef int retain_rows(self, int[::1] retained_rows) except -1
