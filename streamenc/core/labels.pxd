cimport cython
from streamenc.core.categories cimport format_category
from streamenc.core.context cimport RecordContext

cdef double _MAX_LABEL, _MAX_WEIGHT
cdef object _ZERO, _ONE

@cython.locals(weight=double)
cpdef double validate_weight(w) except -1
cpdef double as_float(value) except? -1

cdef class LabelParser:
    cdef readonly Py_ssize_t sum_count
    cdef readonly bint is_binary
    cdef public bint is_monitoring
    cpdef int parse_label(self, y, RecordContext context) except -1
    cpdef monitor_label(self, y, RecordContext context)

cdef class NumericLabelParser(LabelParser):
    @cython.locals(value=double)
    cpdef int parse_label(self, y, RecordContext context) except -1

cdef class ClassLabelParser(LabelParser):
    cdef list names
    cdef dict columns, column_cache, unmatched_labels
    cdef bint exhaustive
    cdef Py_ssize_t label_count
