from streamenc.core.plan cimport Plan

cdef class RecordMethods:
    cdef public Plan _plan
