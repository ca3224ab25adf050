cimport cython
from streamenc.core.operator cimport Operator
from streamenc.core.record_buffer cimport RecordBuffer

@cython.final
cdef class FieldSet:
    cdef readonly object make_operator
    cdef readonly list declared, unobserved, possible_typos
    cdef readonly dict registered, sources
    cdef readonly bint is_open, stores_operators
    cdef dict stems, unregistered
    cdef set excluded
    cdef Py_ssize_t read_count
    cdef list last_names
    cdef RecordBuffer buffer
    cdef bint has_new_fields
    cpdef RecordBuffer select_buffer(self, dict x)
    cdef RecordBuffer read_record(self, dict x)
    @cython.locals(operator=Operator)
    cpdef int register_fields(self, dict x, list operators, long long record_index) except -1
    @cython.locals(index=Py_ssize_t)
    cdef bint _has_last_names(self, dict x) except -1
