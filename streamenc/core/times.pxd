cimport cython
from streamenc.core.categories cimport format_category

cdef double _EARLIEST, _LATEST, _EARLIEST_SCALED, _LATEST_SCALED

@cython.locals(seconds=double)
cpdef double to_epoch_seconds(value) except? -1
@cython.locals(text=str)
cdef double _convert_to_seconds(value) except? -1
@cython.locals(seconds=double)
cpdef double scale_epoch_time(double number) except? -1
@cython.locals(index=Py_ssize_t)
cdef void _scale_array(double[::1] numbers) except *
cpdef double validate_seconds(double seconds, value) except? -1
cpdef bint is_missing(value) except -1
