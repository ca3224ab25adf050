cimport cython
from streamenc.core.features cimport DictSink, FeatureSink
from streamenc.core.operator cimport Operator
from streamenc.core.record_buffer cimport RecordBuffer
from streamenc.core.stage cimport Stage

cdef bint _IS_COMPILED

@cython.final
cdef class Plan:
    cdef readonly list stages, passthrough_stages, selected
    cdef readonly object bare_name
    cdef public object lock
    cdef public list frozen_stages
    cdef DictSink dict_sink
    cdef dict dict_template
    cdef list buffers, last_buffers, checked_passthrough

    cpdef process_record(self, record, y, w, bint encode, bint learn)
    @cython.locals(x=dict, buffers=list, passthrough=dict, values=dict)
    cpdef process_without_warnings(self, record, y, w, bint encode, bint learn)
    cpdef dict as_dict(self, record)
    @cython.locals(stage=Stage, buffers=list)
    cpdef list read_record(self, dict x, y, w, bint learn)
    @cython.locals(stage=Stage, buffer=RecordBuffer)
    cpdef int process_buffers(self, dict x, y, list buffers, FeatureSink features, bint learn) except -1
    @cython.locals(stage=Stage, buffer=RecordBuffer)
    cdef int _learn_buffers(self, dict x, y, list buffers, FeatureSink features) except -1
    @cython.locals(stage=Stage, buffer=RecordBuffer)
    cpdef int update_state(self, dict x, list buffers) except -1
    @cython.locals(stage=Stage)
    cpdef Py_ssize_t get_record_count(self) except -1
    cdef dict _make_output_dict(self, list buffers)
    @cython.locals(stage=Stage)
    cpdef int flush_warnings(self) except -1
