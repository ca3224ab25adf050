cimport cython
from streamenc.core.arrays cimport allocate_longs
from streamenc.core.features cimport FeatureSink, OutputColumns
from streamenc.core.index cimport HashIndex
from streamenc.core.keys cimport Key, format_key
from streamenc.core.column_executor cimport ColumnExecutor
from streamenc.core.context cimport RecordContext
from streamenc.core.operator cimport Operator
from streamenc.operators.codings cimport Coding

cdef class LevelOperator(Operator):
    cdef readonly HashIndex index
    cdef readonly list declared
    cdef Py_ssize_t max_categories
    cdef bint has_warned, has_overflowed
    cdef Py_ssize_t count_columns(self) except -1
    @cython.locals(item=Key)
    cdef bint check_learnable(self, Key key, RecordContext context) except -1
    @cython.locals(item=Key)
    cdef bint learn_record(self, Key key, RecordContext context) except -1
    cdef inline int _insert_level(self, long long code, key_value, long long record_index) except -1
    cdef inline int _learn_distinct_rows(self, ColumnExecutor executor, Py_ssize_t start, Py_ssize_t stop) except -1
    cdef inline int _merge_levels(self, LevelOperator other, long long record_offset) except -1
    cpdef run_maintenance(self, RecordContext context)

cdef class CodeOperator(LevelOperator):
    cdef Coding coding
    cdef Py_ssize_t count_columns(self) except -1
    cdef int read_value(self, value, Key key) except -1
    cdef int emit_features(self, Key key, RecordContext context, FeatureSink features) except -1

cdef class NumberedOutputs(OutputColumns):
    cpdef get_name(self, Py_ssize_t column)

cdef class LevelOutputs(OutputColumns):
    cdef public HashIndex index
    cdef Py_ssize_t first_row
    cdef object naming
    cdef set used_names
    @cython.locals(text=str)
    cpdef get_name(self, Py_ssize_t column)
    cpdef bint may_have_name(self, name) except -1

cdef class OneHotOperator(LevelOperator):
    cdef Py_ssize_t first_row
    cdef bint emits_zeros
    cdef Py_ssize_t count_columns(self) except -1
    cdef int emit_features(self, Key key, RecordContext context, FeatureSink features) except -1
    @cython.locals(item=Key)
    cdef Key _find_unseen(self, Key key)
    @cython.locals(item=Key, column=Py_ssize_t)
    cdef inline int _emit_ones(self, Key key, FeatureSink features) except -1
    cdef inline int _fill_columns(self, FeatureSink features, double value) except -1
