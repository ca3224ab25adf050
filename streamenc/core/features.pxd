cimport cython
from streamenc.core.arrays cimport allocate_floats, grow_array, allocate_ints, allocate_longs
from streamenc.core.index cimport HashIndex

cdef class OutputColumns:
    cdef readonly list names, first_record_indices
    cdef readonly bint is_integer, is_hashed
    cdef readonly str name_prefix
    cdef readonly long long serial
    cdef public long long first_record_index
    cpdef Py_ssize_t count_columns(self) except -1
    cpdef get_name(self, Py_ssize_t column)
    cpdef bint may_have_name(self, name) except -1

cdef class FeatureSink:
    cdef readonly bint skips_zeros
    cdef int put_value(self, OutputColumns outputs, Py_ssize_t column, double value) except -1
    cdef int end_row(self) except -1

cdef class DictSink(FeatureSink):
    cdef dict values
    @cython.locals(name=object, number=object, integer=cython.longlong)
    cdef int put_value(self, OutputColumns outputs, Py_ssize_t column, double value) except -1

cdef class DenseSink(FeatureSink):
    cdef double[:, ::1] values
    cdef Py_ssize_t column, row
    cdef int put_value(self, OutputColumns outputs, Py_ssize_t column, double value) except -1
    cdef int end_row(self) except -1

cdef class SparseSink(FeatureSink):
    cdef readonly HashIndex owners
    cdef int[::1] owner_rows, columns
    cdef double[::1] values
    cdef long long[::1] row_offsets
    cdef readonly Py_ssize_t size, row_count
    @cython.locals(owner=Py_ssize_t)
    cdef int put_value(self, OutputColumns outputs, Py_ssize_t column, double value) except -1
    cdef int end_row(self) except -1
