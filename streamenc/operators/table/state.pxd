cimport cython
from streamenc.operators.table.fields cimport DerivedField, FieldProfile
from streamenc.operators.table.interactions cimport InteractionSelector

@cython.final
cdef class TableState:
    cdef readonly object config
    cdef readonly bint has_fixed_columns
    cdef readonly Py_ssize_t max_bins
    cdef readonly dict derived_fields, profiles
    cdef readonly list numeric_profiles
    cdef readonly InteractionSelector selector

    cpdef int register_field(self, DerivedField field, long long record_index) except -1
    cpdef int register_profile(self, FieldProfile profile, long long record_index) except -1
    cpdef int add_moments(self, FieldProfile profile, long long record_index, double weight, double mean, double squared_deviations) except -1
