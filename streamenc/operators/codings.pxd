cimport cython

cdef class Coding:
    cpdef Py_ssize_t width(self, Py_ssize_t levels) except -1
    cpdef double value(self, Py_ssize_t code, Py_ssize_t column, Py_ssize_t levels) except? -2

cdef class LookupCoding(Coding):
    cdef list rows
    cpdef Py_ssize_t width(self, Py_ssize_t levels) except -1
    cpdef double value(self, Py_ssize_t code, Py_ssize_t column, Py_ssize_t levels) except? -2

cdef class Digits(Coding):
    cdef Py_ssize_t base
    @cython.locals(digit_count=Py_ssize_t)
    cpdef Py_ssize_t width(self, Py_ssize_t levels) except -1
    @cython.locals(_=Py_ssize_t)
    cpdef double value(self, Py_ssize_t code, Py_ssize_t column, Py_ssize_t levels) except? -2

cdef class Bits(Digits):
    cpdef double value(self, Py_ssize_t code, Py_ssize_t column, Py_ssize_t levels) except? -2

cdef class Gray(Digits):
    cpdef double value(self, Py_ssize_t code, Py_ssize_t column, Py_ssize_t levels) except? -2

cdef class Thermometer(Coding):
    cpdef Py_ssize_t width(self, Py_ssize_t levels) except -1
    cpdef double value(self, Py_ssize_t code, Py_ssize_t column, Py_ssize_t levels) except? -2

cdef class Contrast(Coding):
    cpdef Py_ssize_t width(self, Py_ssize_t levels) except -1

cdef class Helmert(Contrast):
    cpdef double value(self, Py_ssize_t code, Py_ssize_t column, Py_ssize_t levels) except? -2

cdef class Deviation(Contrast):
    cpdef double value(self, Py_ssize_t code, Py_ssize_t column, Py_ssize_t levels) except? -2

cdef class BackwardDifference(Contrast):
    cpdef double value(self, Py_ssize_t code, Py_ssize_t column, Py_ssize_t levels) except? -2
