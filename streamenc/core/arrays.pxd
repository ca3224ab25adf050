cpdef allocate_floats(Py_ssize_t size)
cpdef allocate_longs(Py_ssize_t size)
cpdef allocate_ints(Py_ssize_t size)
cpdef grow_array(old, Py_ssize_t size)
