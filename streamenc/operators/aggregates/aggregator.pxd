cimport cython
from streamenc.core.accumulators cimport AccumulatorArray
from streamenc.core.context cimport RecordContext
from streamenc.core.keys cimport Key

@cython.final
cdef class Observation:
    cdef readonly double value, weight
    cdef readonly RecordContext context

@cython.final
cdef class Accumulator:
    cdef AccumulatorArray array
    cdef Py_ssize_t start, width
    cdef readonly Py_ssize_t horizon_index
    cdef readonly double weight, time_shift
    cdef Py_ssize_t _locate_column(self, Py_ssize_t index) except -1

# The update methods return an object, because an override in Python returns None.
cdef class Aggregator:
    cdef readonly str statistic_name
    cdef readonly Py_ssize_t column_count
    cdef Py_ssize_t offset
    cdef bint reads_totals
    cpdef add(self, Accumulator state, Observation record)
    @cython.locals(index=Py_ssize_t)
    cpdef merge(self, Accumulator state, Accumulator other, double decay)
    cpdef retract(self, Accumulator state, Observation record)
    cpdef double get_result(self, Accumulator state, Observation record) except? -1e300
    cpdef double get_default(self, Accumulator totals, Observation record) except? -1e300

cdef class RowAggregator(Aggregator):
    cpdef add_to_row(self, Py_ssize_t row, Key value, RecordContext context)
    cpdef select_row(self, Py_ssize_t row, RecordContext context)
