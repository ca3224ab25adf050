cimport cython
from libc cimport math
from streamenc.core.keys cimport Key, encode_integer, format_key
from streamenc.core.operator cimport Operator
from streamenc.operators.binning.inference cimport parse_key_number
from streamenc.operators.binning.discretizer cimport Discretizer
from streamenc.operators.table.fields cimport FieldProfile

cdef double _NAN
cdef Py_ssize_t LEVEL, WEEKDAY, HOUR, BAND, EXACT, WORDS

@cython.locals(magnitude=cython.longlong)
cpdef str format_magnitude(double number)
cpdef long long compute_band(double z_score) noexcept
@cython.locals(text=str)
cdef bint _has_date_shape(Key key) except -1
cdef bint _is_iso_date(Key key) except -1

cdef class FieldDeriver(Operator):
    cdef public FieldProfile profile
    cdef readonly str declared_type
    cdef Discretizer discretizer
    cpdef Key make_key(self)
    @cython.locals(part=Key)
    cpdef int prepare_key(self, Key key) except -1
    @cython.locals(weekday=Key)
    cdef int count_dates(self, Key key) except -1
    @cython.locals(field_type=str)
    cdef int _prepare_undeclared(self, Key key) except -1
    cdef int _prepare_declared(self, Key key, str field_type) except -1
    @cython.locals(level=Key)
    cdef int _derive_category(self, Key key, Py_ssize_t part_index) except -1
    @cython.locals(words=Key)
    cdef int _derive_words(self, Key key) except -1
    @cython.locals(level=Key)
    cdef int _derive_number(self, Key key, double number) except -1
    @cython.locals(level=Key, band=Key)
    cdef int _derive_band(self, Key key, double number) except -1

cpdef FieldDeriver as_deriver(Operator operator)
