cimport cython
from streamenc.core.retention cimport RetentionPolicy
from streamenc.core.keys cimport Key
from streamenc.core.context cimport RecordContext
from streamenc.core.operator cimport Operator
from streamenc.core.table cimport CategoryTable

cdef class KeyedOperator(Operator):
    cdef public CategoryTable table
    cdef Py_ssize_t event_sums
    cdef bint has_warned
    cpdef Key make_key(self)
    @cython.locals(item=Key)
    cdef bint learn_record(self, Key key, RecordContext context) except -1
    cpdef run_maintenance(self, RecordContext context)
    cpdef Py_ssize_t find_learned_row(self, Key key) except -1
    @cython.locals(item=Key)
    cpdef int check_learned(self, Key key, RecordContext context) except -1
    @cython.locals(item=Key)
    cpdef int unlearn_record(self, Key key, RecordContext context) except -1
    cdef inline int retract_record(self, CategoryTable table, Py_ssize_t row, RecordContext context) except -1
    cdef double get_retracted_value(self, CategoryTable table, Py_ssize_t row, double value, RecordContext context) noexcept
