cimport cython
from streamenc.core.arrays cimport allocate_floats, allocate_longs
from streamenc.core.accumulators cimport AccumulatorArray
from streamenc.core.features cimport DenseSink, FeatureSink
from streamenc.core.formulas cimport Formula, Sums
from streamenc.core.retention cimport RetentionPolicy
from streamenc.core.keys cimport Key
from streamenc.core.column_executor cimport ColumnExecutor
from streamenc.core.context cimport RecordContext
from streamenc.core.record_buffer cimport Binding
from streamenc.core.table cimport CategoryTable
from streamenc.core.anova cimport RunningAnova
from streamenc.operators.binning.binner cimport Binner
from streamenc.operators.keyed cimport KeyedOperator
from streamenc.operators.binning.inference cimport parse_key_number
from streamenc.operators.binning.isotonic cimport IsotonicRegression
from streamenc.operators.binning.discretizer cimport Discretizer

cdef double _NEGLIGIBLE_WEIGHT, _NAN
cdef object _NUMBER

cdef DenseSink _get_dense_sink(ColumnExecutor executor)

cdef class StatisticOperator(KeyedOperator):
    cdef readonly object config
    cdef readonly Formula formula, mean
    cdef readonly Py_ssize_t class_count, horizon_count, bin_count
    cdef readonly Sums sums
    cdef readonly Binner binner
    cdef readonly CategoryTable output_table
    cdef readonly IsotonicRegression isotonic
    cdef bint is_plain, is_binned, has_horizon
    cdef double[::1] results

    @cython.locals(number=double)
    cpdef int prepare_key(self, Key key) except -1
    @cython.locals(discretizer=Discretizer, part=Key, item=Key, number=double)
    cdef inline int _validate_numbers(self, Key key) except -1
    cdef inline Py_ssize_t find_row(self, Key key) except -1
    cdef int emit_features(self, Key key, RecordContext context, FeatureSink features) except -1
    cdef inline double _compute_plain_value(self, Py_ssize_t row, Py_ssize_t column) noexcept
    @cython.locals(parent=StatisticOperator, item=Key)
    cdef inline int compute_results(self, Formula formula, Key key, RecordContext context, bint is_strict) except -1
    @cython.locals(policy=RetentionPolicy, parent=StatisticOperator, slot=Py_ssize_t, totals_slot=Py_ssize_t)
    cdef inline int _add_results(self, Formula formula, Key key, RecordContext context, bint is_strict) except -1
    cpdef bint is_row_seen(self, Py_ssize_t row) noexcept
    @cython.locals(anovas=list, anova=RunningAnova)
    cdef inline int _load_field_sums(self, Formula formula, Py_ssize_t horizon_index, RecordContext context) except -1
    cdef inline void _load_row_sums(self, AccumulatorArray accumulators, Py_ssize_t slot, Py_ssize_t totals_slot, Py_ssize_t column) noexcept
    cdef inline int _load_pool_sums(self, RetentionPolicy policy, Py_ssize_t row, Py_ssize_t column, double prior, RecordContext context) except -1
    @cython.locals(policy=RetentionPolicy)
    cpdef Sums load_sums(self, Py_ssize_t row, Py_ssize_t horizon_index, Py_ssize_t column, RecordContext context)
    @cython.locals(item=Key)
    cdef bint learn_record(self, Key key, RecordContext context) except -1
    cpdef run_maintenance(self, RecordContext context)
    cpdef Py_ssize_t find_learned_row(self, Key key) except -1
    @cython.locals(item=Key)
    cpdef int unlearn_record(self, Key key, RecordContext context) except -1
    @cython.locals(binding=Binding)
    cdef inline Py_ssize_t _sweep_numbers(self, ColumnExecutor executor, Py_ssize_t start, Py_ssize_t stop) except -1
    @cython.locals(binding=Binding, monitor=Binner, row=Py_ssize_t, generation_offset=cython.longlong)
    cdef inline Py_ssize_t _sweep_categories(self, ColumnExecutor executor, Py_ssize_t start, Py_ssize_t stop) except -1
    cdef inline void _write_outputs(self, DenseSink features, Py_ssize_t row) noexcept
