cimport cython
from libc cimport math
from streamenc.core.arrays cimport allocate_floats
from streamenc.core.retention cimport RetentionPolicy
from streamenc.core.keys cimport Key, is_integer_code, decode_integer
from streamenc.core.context cimport RecordContext
from streamenc.core.table cimport CategoryTable

cdef double _NAN, _MAX_NUMBER, _PI, _MIN_EVENTS, _MIN_EXPLAINED_SHARE
cdef Py_ssize_t _BASIS_SIZE, _SAMPLE_SIZE

cpdef double parse_key_number(Key key) except? -1
@cython.locals(number=double, character=Py_UCS4)
cpdef double parse_number(str text) except? -1
cpdef double parse_value_number(key_value) except? -1
cdef _get_part(key_value, Py_ssize_t part)

@cython.final
cdef class NumericProfile:
    cdef readonly Py_ssize_t size, fraction_count, non_numeric_count, class_count
    cdef readonly double[::1] numbers, weights, totals
    @cython.locals(numbers="double[::1]", order="long long[::1]", keys=list, number=double)
    cdef int _read_table(self, CategoryTable table, Py_ssize_t part, RecordContext context) except -1
    @cython.locals(projections="double[::1]", squares="double[::1]", factors="double[::1]", total=double, residual=double, noise=double, min_excess=double)
    cdef double _compute_trend_score(self, Py_ssize_t column, double variance) except? -1
