cimport cython
from streamenc.core.context cimport RecordContext
from streamenc.core.keys cimport Key
from streamenc.core.record_buffer cimport Binding, RecordBuffer
from streamenc.core.stage cimport Stage
from streamenc.core.table cimport CategoryTable
from streamenc.operators.table.derivation cimport FieldDeriver, as_deriver
from streamenc.operators.table.fields cimport DerivedField, FieldProfile
from streamenc.operators.table.state cimport TableState

cdef Py_ssize_t LEVEL, WORDS

@cython.final
cdef class DerivedRecord:
    cdef list fields, keys, full_keys, candidates

cdef class TableStage(Stage):
    cdef readonly object config, inferrer
    cdef readonly TableState state

    @cython.locals(record=DerivedRecord, binding=Binding, field=DerivedField, key=Key, part=Py_ssize_t)
    cdef int prepare_buffer(self, RecordBuffer buffer) except -1
    @cython.locals(profile=FieldProfile, key=Key, field=DerivedField, is_text_level=bint)
    cdef inline int _append_part(self, DerivedRecord record, Binding binding, Py_ssize_t part) except -1
    @cython.locals(record=DerivedRecord, state=TableState, binding=Binding, field=DerivedField, deriver=FieldDeriver, profile=FieldProfile, level=Key)
    cdef int learn_record(self, RecordBuffer buffer) except -1
    @cython.final
    @cython.locals(table=CategoryTable)
    cdef int _schedule_inference(self, FieldProfile profile, DerivedField level_field) except -1
