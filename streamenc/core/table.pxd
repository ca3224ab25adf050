cimport cython
from libc cimport math
from streamenc.core.arrays cimport allocate_floats, allocate_ints
from streamenc.core.retention cimport RetentionPolicy, RowStore
from streamenc.core.index cimport HashIndex
from streamenc.core.keys cimport Key
from streamenc.core.context cimport RecordContext
from streamenc.core.anova cimport RunningAnova

cdef double _NEGLIGIBLE_WEIGHT

@cython.final
cdef class CategoryTable:
    cdef readonly HashIndex index
    cdef readonly list stores, policies, anovas
    cdef readonly RetentionPolicy longest_policy
    cdef readonly Py_ssize_t max_categories
    cdef readonly long long evicted_count, generation
    cdef readonly double undecayed_weight
    cdef readonly bint drops_decayed, is_plain
    cdef double error, error_time
    cdef double[::1] survivor_errors

    cpdef double get_weight(self, Py_ssize_t row, double time, RecordContext context) noexcept
    cdef Py_ssize_t get_or_insert(self, Key key, RecordContext context) except -1
    @cython.locals(store=RowStore)
    cpdef Py_ssize_t append_key(self, long long code, key_value) except -1
    cdef int add_record(self, Py_ssize_t row, RecordContext context) except -1
    @cython.locals(policy=RetentionPolicy, anova=RunningAnova)
    cdef int _add_to_all_policies(self, Py_ssize_t row, RecordContext context) except -1
    @cython.locals(policy=RetentionPolicy, anova=RunningAnova)
    cdef int subtract_record(self, Py_ssize_t row, RecordContext context, Py_ssize_t event_sums) except -1
    @cython.locals(anova=RunningAnova)
    cdef int _update_anovas(self, Py_ssize_t row, double sign, RecordContext context) except -1
    cpdef double get_max_error(self, double time) noexcept
    @cython.locals(survived=bint)
    cdef double get_row_error(self, Py_ssize_t row, double time) noexcept
    cdef double _compute_error_decay(self, double time) noexcept
    @cython.locals(retained_rows="int[::1]")
    cpdef int drop_light_rows(self, double weight, RecordContext context) except -1
    @cython.locals(weight=double, scores="double[::1]", retained_rows="int[::1]", threshold=double, tie_quota=Py_ssize_t)
    cpdef int evict_rows(self, Py_ssize_t survivor_count, RecordContext context) except -1
    @cython.locals(store=RowStore, errors="double[::1]")
    cdef int _retain_rows(self, int[::1] retained_rows, double time) except -1
    @cython.locals(rows="int[::1]")
    cpdef int merge_state(self, CategoryTable other, double shift, RecordContext context) except -1
    @cython.locals(store=RowStore, anova=RunningAnova, source_anova=RunningAnova, errors="double[::1]")
    cpdef int merge_rows(self, int[::1] rows, CategoryTable other, double shift, RecordContext context) except -1
