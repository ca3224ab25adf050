cimport cython
from streamenc.core.accumulators cimport AccumulatorArray
from streamenc.operators.aggregates.aggregator cimport Accumulator, Aggregator, Observation

@cython.final
cdef class SlotLayout:
    cdef readonly list updaters
    cdef readonly Py_ssize_t width
    cdef bint is_additive
    cdef Observation record
    cdef double time_shift
    cdef object error
    cdef AccumulatorArray scratch
    cdef Accumulator target, source

    @cython.locals(aggregator=Aggregator, updater=Aggregator)
    cdef int _assign_columns(self, list aggregators) except -1
    @cython.locals(start=Py_ssize_t, target=Accumulator, updater=Aggregator)
    cdef void add_record(self, AccumulatorArray array, Py_ssize_t slot, double weight) noexcept
    @cython.locals(start=Py_ssize_t, source_slot=Py_ssize_t, source_start=Py_ssize_t, target=Accumulator, source=Accumulator, updater=Aggregator)
    cdef void merge_slots(self, AccumulatorArray array, Py_ssize_t slot, AccumulatorArray other, Py_ssize_t first, Py_ssize_t end, double decay) noexcept
    cdef int raise_deferred_error(self) except -1

cdef class AggregatorArray(AccumulatorArray):
    cdef SlotLayout layout
    cdef void add_record(self, Py_ssize_t slot, double weight, double decay, Py_ssize_t column, double value) noexcept
    cdef void merge_slot(self, Py_ssize_t slot, AccumulatorArray other, Py_ssize_t source, double decay) noexcept
    cdef void merge_range(self, Py_ssize_t slot, Py_ssize_t start, Py_ssize_t end) noexcept
    @cython.locals(start=Py_ssize_t, column=Py_ssize_t, scratch=AccumulatorArray)
    cdef void scale_slot(self, Py_ssize_t slot, double decay) noexcept
