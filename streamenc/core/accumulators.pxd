from streamenc.core.arrays cimport allocate_floats, grow_array

cdef class AccumulatorArray:
    cdef readonly Py_ssize_t width, stride
    cdef readonly bint has_squared_decay
    cdef public double[::1] data

    cdef inline int reserve_slots(self, Py_ssize_t slot_count) except -1
    cdef inline double get_value(self, Py_ssize_t slot, Py_ssize_t column) noexcept
    cdef inline void clear_slot(self, Py_ssize_t slot) noexcept
    cdef inline void copy_slot(self, Py_ssize_t slot, Py_ssize_t source) noexcept
    cdef void add_record(self, Py_ssize_t slot, double weight, double decay, Py_ssize_t column, double value) noexcept
    cdef void merge_slot(self, Py_ssize_t slot, AccumulatorArray other, Py_ssize_t source, double decay) noexcept
    cdef void merge_range(self, Py_ssize_t slot, Py_ssize_t start, Py_ssize_t end) noexcept
    cdef void scale_slot(self, Py_ssize_t slot, double decay) noexcept
    cdef void clamp_slot(self, Py_ssize_t slot, double tolerance, Py_ssize_t event_sums) noexcept
