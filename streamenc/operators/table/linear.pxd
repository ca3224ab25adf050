cimport cython
from libc cimport math
from streamenc.core.sparse_accumulator cimport SparseAccumulator
from streamenc.core.arrays cimport allocate_floats
from streamenc.core.features cimport FeatureSink, OutputColumns
from streamenc.core.formulas cimport Formula
from streamenc.core.keys cimport Key
from streamenc.core.context cimport RecordContext
from streamenc.core.record_buffer cimport Binding, RecordBuffer
from streamenc.core.anova cimport RunningAnova
from streamenc.operators.table.interactions cimport CandidatePair
from streamenc.operators.table.derivation cimport as_deriver
from streamenc.operators.table.fields cimport DerivedField, FieldProfile
from streamenc.operators.hashing cimport HashedColumns
from streamenc.operators.binning.inference cimport parse_key_number
from streamenc.operators.table.stage cimport DerivedRecord, TableStage
from streamenc.operators.statistics cimport StatisticOperator

cdef double _MAX_FIELDS_AT_FULL_SCALE, _INTERACTION_SCALE, _NOVELTY_SCALE, _LEVEL_SCALE, _WORD_SCALE
cdef double _TREND_SCALE, _ZERO_NOVELTY_WEIGHT, _MIN_EVIDENCE
cdef Py_ssize_t BAND

cdef int _put_results(FeatureSink features, StatisticOperator statistic, double scale, double score) except -1

cdef class LinearFeatureStage(TableStage):
    cdef HashedColumns slots
    cdef Formula overall_formula
    cdef OutputColumns overall, trend
    cdef double[::1] totals
    cdef SparseAccumulator slot_values

    @cython.locals(record=DerivedRecord, binding=Binding, profile=FieldProfile, band=Key)
    cdef int emit_features(self, RecordBuffer buffer, FeatureSink features) except -1
    @cython.locals(field=DerivedField, key=Key)
    cdef int _emit_cumulative(self, FeatureSink features, DerivedRecord record, RecordContext context, double scale) except -1
    @cython.locals(field=DerivedField, anova=RunningAnova)
    cdef int _emit_recent(self, FeatureSink features, DerivedRecord record, RecordContext context, double scale) except -1
    @cython.locals(candidate=CandidatePair)
    cdef int _emit_interactions(self, FeatureSink features, DerivedRecord record, RecordContext context, double scale) except -1
    @cython.locals(field=DerivedField, key=Key, item=Key)
    cdef int _emit_levels(self, FeatureSink features, DerivedRecord record, double scale) except -1
