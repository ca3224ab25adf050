cimport cython

cdef int _SEPARATOR, _LETTER, _SYMBOL, _SYLLABLE, _IDEOGRAPH
cdef unsigned char[::1] _class_cache

cpdef str normalize_text(str text)
cdef str _normalize_unicode(str text)
@cython.locals(shapes=list, previous=Py_UCS4, character=Py_UCS4, shape=Py_UCS4)
cpdef str to_word_shapes(str text)
cdef Py_UCS4 _get_shape(Py_UCS4 character) except? 0
cdef int _get_class(Py_UCS4 character) except -1
cdef int _cache_class(Py_UCS4 character) except -1

@cython.final
cdef class Scanner:
    cdef str text
    cdef Py_ssize_t start, end, next_start
    cdef bint pair_is_next
    cpdef str get_token(self)
    @cython.locals(text=str, size=Py_ssize_t, start=Py_ssize_t, end=Py_ssize_t, character_class=int, starts_pair=bint)
    cpdef bint advance(self) except -1
