from streamenc.core.features cimport FeatureSink, OutputColumns
from streamenc.core.keys cimport Key
from streamenc.core.context cimport RecordContext

cdef class Operator:
    cdef readonly object name
    cdef readonly str stem, unknown
    cdef readonly tuple inputs
    cdef readonly OutputColumns outputs
    cdef public Operator parent
    cdef readonly bint always_prepares, is_strict, is_dense

    cpdef Key make_key(self)
    cpdef list bind_input_keys(self, Key key)
    cdef int read_value(self, value, Key key) except -1
    cpdef int prepare_key(self, Key key) except -1
    cdef int emit_features(self, Key key, RecordContext context, FeatureSink features) except -1
    cdef bint check_learnable(self, Key key, RecordContext context) except -1
    cdef bint learn_record(self, Key key, RecordContext context) except -1
    cpdef run_maintenance(self, RecordContext context)
    cpdef int check_learned(self, Key key, RecordContext context) except -1
    cpdef int unlearn_record(self, Key key, RecordContext context) except -1
    cdef double encode_unseen(self, Key key) except? -1
