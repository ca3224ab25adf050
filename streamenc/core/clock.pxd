cimport cython
from streamenc.core.context cimport RecordContext
from streamenc.core.times cimport to_epoch_seconds, is_missing

cdef double _NEVER, _DAY, _RECORDS_PER_WEAK_VOTE
cdef Py_ssize_t _HISTORY_SIZE, _QUORUM

cdef class Clock:
    cdef readonly object field
    cdef readonly double watermark
    cpdef double parse_time(self, value, bint required) except? -1
    cpdef int set_context_times(self, RecordContext context, double time) except -1
    cpdef int advance_time(self, RecordContext context) except -1
    cpdef double merge_state(self, Clock other) except? -1

cdef class EventClock(Clock):
    cdef double[::1] recent_times
    cdef long long record_count
    cdef bint has_unconfirmed
    cdef double now, stable_time, gap_threshold, vote_distance, min_gap_threshold, min_vote_distance
    cpdef double parse_time(self, value, bint required) except? -1
    cpdef int set_context_times(self, RecordContext context, double time) except -1
    cpdef int advance_time(self, RecordContext context) except -1
    @cython.locals(first=cython.longlong, index=cython.longlong)
    cdef list _get_recent_times(self)
    @cython.locals(times=list, size=Py_ssize_t, quarter=Py_ssize_t, interquartile_range=double, time=double, now=double, stable_time=double)
    cdef int _update_watermark(self) except -1
    @cython.locals(time=double)
    cdef double _advance_to_gap(self, double start, list times) except? -1
    @cython.locals(voter=double)
    cdef double _count_votes(self, double time, list voters) except? -1
    @cython.locals(source=EventClock)
    cpdef double merge_state(self, Clock other) except? -1
