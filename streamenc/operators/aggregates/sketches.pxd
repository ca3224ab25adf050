cimport cython
from streamenc.core.keys cimport Key, is_integer_code
from streamenc.core.retention cimport RetentionPolicy

cdef Py_ssize_t _SAMPLE_SIZE
cdef double _NEGLIGIBLE_DECAY

@cython.locals(code=object, bits=cython.longlong)
cpdef double hash_key(Key key) except -1

@cython.final
cdef class Sketch:
    cdef public dict exact, sampled
    cdef public list pending
    cdef public Py_ssize_t capacity
    cdef list list_entries(self, double shift)
    @cython.locals(values=list, age=double)
    cdef int resample_entries(self, list entries, RetentionPolicy longest_policy) except -1
