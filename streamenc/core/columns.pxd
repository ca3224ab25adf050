cimport cython
from streamenc.core.arrays cimport allocate_floats, allocate_ints, allocate_longs
from streamenc.core.keys cimport Key, encode_integer
from streamenc.core.labels cimport validate_weight
from streamenc.core.context cimport RecordContext
from streamenc.core.operator cimport Operator

cdef double _NAN

@cython.locals(distinct=list, index_by_identity=dict, indices="int[::1]")
cpdef factorize_values(list values)

@cython.final
cdef class ColumnCursor:
    cdef const int[::1] indices
    cdef const long long[::1] integers
    cdef const double[::1] numbers
    cdef long long[::1] codes
    cdef list texts
    cdef bint has_integers
    cdef readonly bint has_collections, has_fractions
    @cython.locals(copy=Key)
    cdef int _parse_values(self, list values, Operator operator, Key key) except -1
    cdef int load_key(self, Key key, Py_ssize_t row) except -1

@cython.final
cdef class ContextColumns:
    cdef const int[:] label_columns
    cdef const double[:] label_values, weights, times
    cdef void load_context(self, RecordContext context, Py_ssize_t row) noexcept
