cimport cython
from streamenc.core.arrays cimport allocate_floats, allocate_ints
from streamenc.core.context cimport RecordContext
from streamenc.core.keys cimport Key, encode_integer, encode_key_value, number_to_key_value
from streamenc.core.moments cimport Moments
from streamenc.core.table cimport CategoryTable
from streamenc.operators.binning.discretizer cimport Discretizer
from streamenc.operators.binning.inference cimport NumericProfile, parse_key_number, parse_value_number

cdef double _NAN
cdef object _CATEGORY_OR_FLOAT

@cython.final
cdef class Binner:
    cdef readonly list discretizers
    cdef readonly Discretizer single_discretizer
    cdef readonly CategoryTable bin_table
    cdef readonly bint is_monitoring, is_refit_due
    cdef readonly Moments label_moments
    cdef readonly long long record_count
    cdef object config
    cdef Key scratch_key
    cdef list scratch_parts
    cdef bint needs_variance
    cdef double[::1] capacities
    cdef long long min_refit_record, max_refit_record, max_keys, max_bins

    @cython.locals(discretizer=Discretizer, part=Key)
    cpdef Key discretize_key(self, Key key, bint to_bin, Py_ssize_t extra_bits=*)
    @cython.locals(number=double, dropped_bits=Py_ssize_t)
    cdef Key _discretize_part(self, Discretizer discretizer, Key key, Key target, bint to_bin, Py_ssize_t extra_bits)
    cpdef Py_ssize_t find_bin_row(self, Key key) except -1
    @cython.locals(row=Py_ssize_t)
    cdef bint learn_record(self, CategoryTable table, Key key, RecordContext context) except -1
    @cython.locals(discretizer=Discretizer, part=Key, is_candidate=bint)
    cdef void count_floats(self, Key key) noexcept
    cdef bint count_record(self, CategoryTable table, double weight, double label) noexcept
    cdef int _schedule_refit(self, CategoryTable table, RecordContext context) except -1
    @cython.locals(rows="int[::1]")
    cpdef CategoryTable rekey_table(self, CategoryTable source, CategoryTable target, bint to_bin, double shift, RecordContext context)
    cdef _convert_key_value(self, key_value, bint to_bin)

cdef _convert_part(Discretizer discretizer, key_value, bint to_bin)
