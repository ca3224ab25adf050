cimport cython
from libc cimport math
from streamenc.core.features cimport FeatureSink
from streamenc.core.keys cimport Key
from streamenc.core.context cimport RecordContext
from streamenc.operators.text cimport TextOperator

cdef class IdfTextOperator(TextOperator):
    cdef readonly double document_count
    cdef readonly double[::1] frequencies
    cpdef int prepare_key(self, Key key) except -1
    @cython.locals(entry=Py_ssize_t, norm=double)
    cdef int emit_features(self, Key key, RecordContext context, FeatureSink features) except -1
    cdef double _compute_tf_idf(self, Py_ssize_t entry) noexcept
    cdef bint learn_record(self, Key key, RecordContext context) except -1
    cpdef int check_learned(self, Key key, RecordContext context) except -1
    cpdef int unlearn_record(self, Key key, RecordContext context) except -1
    cdef void _add_document(self, double weight) noexcept
