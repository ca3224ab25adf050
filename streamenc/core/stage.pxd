cimport cython
from streamenc.core.clock cimport Clock
from streamenc.core.features cimport FeatureSink
from streamenc.core.fields cimport FieldSet
from streamenc.core.labels cimport LabelParser, validate_weight
from streamenc.core.context cimport RecordContext
from streamenc.core.operator cimport Operator
from streamenc.core.record_buffer cimport Binding, RecordBuffer

cdef class Stage:
    cdef readonly FieldSet fields
    cdef readonly LabelParser labels
    cdef readonly Clock clock
    cdef readonly bint learns_first, is_stateless, is_separable
    cdef public long long record_count, version
    cdef readonly list pending_maintenance, pending_warnings

    cpdef RecordBuffer read_record(self, dict x, y, w, bint learn)
    cdef inline int read_label_and_weight(self, RecordBuffer buffer, y, w) except -1
    cdef int prepare_buffer(self, RecordBuffer buffer) except -1
    @cython.locals(binding=Binding)
    cdef int emit_features(self, RecordBuffer buffer, FeatureSink features) except -1
    @cython.locals(binding=Binding)
    cdef inline Operator check_learnable(self, RecordBuffer buffer)
    @cython.locals(binding=Binding)
    cdef int learn_record(self, RecordBuffer buffer) except -1
    cpdef int run_maintenance(self, RecordContext context) except -1
    @cython.locals(binding=Binding)
    cpdef int unlearn_record(self, RecordBuffer buffer) except -1
