cimport cython
from streamenc.core.keys cimport Key
from streamenc.core.context cimport RecordContext
from streamenc.core.operator cimport Operator

@cython.final
cdef class Binding:
    cdef readonly Operator operator
    cdef readonly Key key, field_key
    cdef object source
    cdef int finish_key(self) except -1

@cython.final
cdef class RecordBuffer:
    cdef readonly list operators, bindings, inputs
    cdef readonly RecordContext context
    cdef public object derived
    @cython.locals(binding=Binding)
    cdef int read_record(self, dict x) except -1
    @cython.locals(binding=Binding, index=Py_ssize_t)
    cdef bint read_in_order(self, dict x) except -1
