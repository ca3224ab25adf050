cimport cython
from libc cimport math
from streamenc.core.arrays cimport allocate_floats
from streamenc.core.features cimport FeatureSink
from streamenc.core.keys cimport Key
from streamenc.core.context cimport RecordContext
from streamenc.core.record_buffer cimport Binding, RecordBuffer
from streamenc.core.anova cimport RunningAnova
from streamenc.operators.table.interactions cimport CandidatePair
from streamenc.operators.table.derivation cimport FieldDeriver, as_deriver
from streamenc.operators.table.fields cimport DerivedField
from streamenc.operators.binning.inference cimport parse_key_number, parse_value_number
from streamenc.operators.table.stage cimport DerivedRecord, TableStage
from streamenc.operators.statistics cimport StatisticOperator

cdef double _NAN, _SIGNIFICANCE_SIGMAS
cdef Py_ssize_t _SAMPLE_KEY_COUNT, _NUMBER, _SHARE, _EVIDENCE, LEVEL, BAND

cdef class TreeFeatureStage(TableStage):
    cdef Py_ssize_t class_count
    cdef double[::1] field_values, interaction_sums

    @cython.locals(record=DerivedRecord, binding=Binding, deriver=FieldDeriver, key=Key, field=DerivedField, index=Py_ssize_t)
    cdef int emit_features(self, RecordBuffer buffer, FeatureSink features) except -1
    @cython.locals(candidate=CandidatePair, first=Py_ssize_t, second=Py_ssize_t)
    cdef int _sum_interactions(self, DerivedRecord record, RecordContext context) except -1
    @cython.locals(first_column=Py_ssize_t)
    cdef int _add_interactions(self, Py_ssize_t index) except -1
    @cython.locals(level=Key, is_numeric_type=bint, holds_numbers=bint, is_significant=bint)
    cdef int _add_level(self, FieldDeriver deriver, Key raw_key, DerivedField field, RecordContext context) except -1
    cdef int _add_evidence(self, DerivedField field, Key key, RecordContext context, Py_ssize_t first_column) except -1
    @cython.locals(anova=RunningAnova)
    cdef bint _is_significant(self, DerivedField field, Key key, RecordContext context) except -1
    @cython.locals(level=Key)
    cdef double _compute_number(self, FieldDeriver deriver, Key raw_key, DerivedField field, bint holds_numbers) except? -1

@cython.locals(number_lead=Py_ssize_t)
cdef bint _starts_with_numbers(list keys) except -1
