cimport cython
from streamenc.core.features cimport FeatureSink, OutputColumns
from streamenc.core.keys cimport Key, format_key
from streamenc.core.context cimport RecordContext
from streamenc.core.operator cimport Operator
from streamenc.operators.hash_cache cimport HashCache

cdef class HashedColumns(OutputColumns):
    cdef readonly long long mask
    cdef object hash_function, seed
    cdef bint is_signed
    cpdef int hash_text(self, str text) except? -1
    cpdef Py_ssize_t get_column(self, long long digest) noexcept
    cdef double get_sign(self, long long digest) noexcept
    cpdef Py_ssize_t count_columns(self) except -1
    cpdef get_name(self, Py_ssize_t column)
    cpdef bint may_have_name(self, name) except -1

cdef class HashingOperator(Operator):
    cdef HashedColumns slots
    cdef str key_prefix
    cdef HashCache cache
    cpdef Key make_key(self)
    @cython.locals(digest=cython.longlong)
    cpdef int hash_key(self, Key key) except? -1
    @cython.locals(item=Key)
    cdef int emit_features(self, Key key, RecordContext context, FeatureSink features) except -1
