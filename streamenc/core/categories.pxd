cimport cython

cpdef str format_category(value)
cpdef str compose_unicode(str text)
@cython.locals(number=double)
cpdef str format_verbatim(value)
