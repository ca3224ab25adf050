cimport cython

@cython.final
cdef class RecordContext:
    cdef public double weight, label_value, time, now, visible_until, watermark
    cdef public Py_ssize_t label_column
    cdef public long long record_index
