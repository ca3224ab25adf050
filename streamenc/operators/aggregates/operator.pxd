cimport cython
from streamenc.core.context cimport RecordContext
from streamenc.core.features cimport FeatureSink
from streamenc.core.keys cimport Key, format_key
from streamenc.core.retention cimport RetentionPolicy
from streamenc.core.stage cimport Stage
from streamenc.operators.aggregates.aggregator cimport Accumulator, Aggregator, Observation, RowAggregator
from streamenc.operators.aggregates.slots cimport SlotLayout
from streamenc.operators.binning.inference cimport parse_key_number
from streamenc.operators.keyed cimport KeyedOperator

cdef double _NEGLIGIBLE_WEIGHT, _NAN

cdef class AggregateOperator(KeyedOperator):
    cdef object config, irreversible_statistic
    cdef list aggregators, persistent_aggregators, policies
    cdef readonly list row_aggregators
    cdef SlotLayout layout
    cdef Observation record
    cdef Accumulator state
    cdef bint is_numeric, needs_value, reads_categories
    cdef double[::1] results

    cpdef list bind_input_keys(self, Key key)
    cpdef int prepare_key(self, Key key) except -1
    @cython.locals(operand=Key, number=double)
    cdef inline double _parse_value(self, Key key) except? -1e300
    cdef inline bint _load_record(self, Key key, RecordContext context) except -1
    @cython.locals(item=Key)
    cdef int emit_features(self, Key key, RecordContext context, FeatureSink features) except -1
    @cython.locals(row_aggregator=RowAggregator, aggregator=Aggregator, policy=RetentionPolicy, state=Accumulator, start=Py_ssize_t, output=Py_ssize_t, is_seen=bint, has_totals=bint)
    cdef inline int _compute_results(self, Py_ssize_t row, RecordContext context) except -1
    @cython.locals(item=Key)
    cdef bint learn_record(self, Key key, RecordContext context) except -1
    @cython.locals(aggregator=RowAggregator, policy=RetentionPolicy, needs_row=bint, row=Py_ssize_t)
    cdef inline int _add_record(self, Key key, Key operand, bint has_value, RecordContext context) except -1
    cpdef int check_learned(self, Key key, RecordContext context) except -1
    @cython.locals(item=Key)
    cpdef int unlearn_record(self, Key key, RecordContext context) except -1
    @cython.locals(policy=RetentionPolicy)
    cpdef list get_summary(self, RecordContext context)

cdef class AggregateStage(Stage):
    pass

cdef Key _get_operand(Key key)
