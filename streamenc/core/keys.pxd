cimport cython
from libc cimport math
from streamenc.core.arrays cimport allocate_longs
from streamenc.core.categories cimport format_category, compose_unicode, format_verbatim

cdef long long _INTEGER_OFFSET, _INTEGER_LIMIT, _HASH_MULTIPLIER, _MASK_62_BITS, _SEED, _MISSING, _HASHED_TEXT_BIT
cdef object _INTEGER_LOWER_BOUND, _INTEGER_UPPER_BOUND
cdef double _NAN
cdef bint _IS_COMPILED
cdef long long[::1] _BITS
cdef double[::1] _FLOAT

cpdef bint is_integer_code(long long code) noexcept
cpdef long long encode_integer(long long integer) noexcept
cpdef long long decode_integer(long long code) noexcept
cdef long long encode_text(str text) except? 0
@cython.locals(packed=cython.longlong, bit_union=int, character=Py_UCS4)
cdef long long _encode_short_text(str text) noexcept
@cython.locals(integer=cython.longlong, character=Py_UCS4)
cdef long long _encode_integer_text(str text) noexcept
@cython.locals(bits=cython.longlong)
cpdef long long float_to_ordinal(double number) noexcept
@cython.locals(number=double)
cpdef double ordinal_to_float(long long ordinal) noexcept
cpdef number_to_key_value(double number)
cdef long long combine_codes(long long first, long long second) noexcept
cpdef long long encode_key_value(key_value) except? 0
cpdef str format_key(key_value)
@cython.locals(character=Py_UCS4)
cdef str _escape_part(str text)

@cython.final
cdef class Key:
    cdef readonly long long code
    cdef readonly double number
    cdef readonly str text
    cdef readonly bint is_date, is_verbatim
    cdef readonly Py_ssize_t max_length
    cdef public list items, parts
    cdef public Key parent, operand

    cpdef int read_value(self, value) except -1
    cdef int _read_other(self, value) except -1
    cdef Key _make_item(self, str text)
    cpdef Key clone_empty(self)
    cpdef int set_text(self, str text) except -1
    cdef void set_code(self, long long code, double number) noexcept
    @cython.locals(integer=cython.longlong)
    cdef void set_number(self, double number) noexcept
    cdef void set_numeric_key(self, double number) noexcept
    cdef void copy_from(self, Key other) noexcept
    cdef bint is_missing(self) noexcept
    cpdef int materialize_text(self) except -1
    @cython.locals(part=Key)
    cpdef int combine_parts(self) except -1
    @cython.locals(part=Key)
    cpdef get_value(self)
    cpdef list get_items(self)
