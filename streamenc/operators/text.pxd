cimport cython
from streamenc.core.sparse_accumulator cimport SparseAccumulator
from streamenc.core.categories cimport format_verbatim
from streamenc.core.features cimport FeatureSink
from streamenc.core.keys cimport Key
from streamenc.core.context cimport RecordContext
from streamenc.core.operator cimport Operator
from streamenc.operators.hash_cache cimport HashCache, pack_text
from streamenc.operators.hashing cimport HashedColumns
from streamenc.operators.tokens cimport Scanner, normalize_text, to_word_shapes

cdef str _format_text(value)

@cython.final
cdef class Namespace:
    cdef HashedColumns slots
    cdef str prefix
    cdef HashCache cache
    cpdef int hash_token(self, str token) except? -1
    @cython.locals(packed=cython.longlong, digest=cython.longlong)
    cdef int hash_span(self, str text, Py_ssize_t start, Py_ssize_t end) except? -1

cdef class TextOperator(Operator):
    cdef HashedColumns slots
    cdef readonly Namespace words
    cdef Namespace characters
    cdef object tokenizer
    cdef Py_ssize_t min_words, max_words, min_characters, max_characters
    cdef bint shapes, binary, l2
    cdef SparseAccumulator counts
    cpdef Key make_key(self)
    cdef int read_value(self, value, Key key) except -1
    cdef int emit_features(self, Key key, RecordContext context, FeatureSink features) except -1
    cdef int count_tokens(self, Key key) except -1
    @cython.locals(tokens=list, scanner=Scanner)
    cdef void _count_words(self, str raw_text, str text)
    @cython.locals(size=Py_ssize_t, start=Py_ssize_t)
    cdef void _count_word_ngrams(self, list tokens, Py_ssize_t min_size)
    @cython.locals(size=Py_ssize_t, start=Py_ssize_t)
    cdef void _count_character_ngrams(self, str text)
    cdef int _count_hash(self, long long digest) except -1
