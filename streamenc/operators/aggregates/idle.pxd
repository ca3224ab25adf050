cimport cython
from streamenc.core.context cimport RecordContext
from streamenc.core.keys cimport Key
from streamenc.core.retention cimport RetentionPolicy
from streamenc.operators.aggregates.aggregator cimport Accumulator, Observation, RowAggregator

cdef double _NEVER, _SECONDS_PER_WEEK
cdef Py_ssize_t _EARLIEST_TIME_COUNT

cdef class IdleTime(RowAggregator):
    cdef RetentionPolicy counts
    cdef readonly list earliest_times
    cdef bint counts_records
    cdef double start_time, earliest_time_limit, result
    cpdef add_to_row(self, Py_ssize_t row, Key value, RecordContext context)
    cdef int _set_earliest_times(self, list times) except -1
    @cython.locals(latest=double)
    cpdef select_row(self, Py_ssize_t row, RecordContext context)
    cpdef double get_result(self, Accumulator state, Observation record) except? -1e300
    cpdef double get_default(self, Accumulator totals, Observation record) except? -1e300
