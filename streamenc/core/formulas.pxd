cimport cython
from libc cimport math

cdef double _clip_rate(double rate, double margin) noexcept

@cython.final
cdef class Sums:
    cdef public double weight, total, field_weight, field_total, undecayed_weight
    cdef public double smoothing, variance

cdef class Smoother:
    cdef readonly double m
    cdef double compute_pseudo_count(self, Sums sums) noexcept

cdef class SigmoidSmoother(Smoother):
    cdef double k, midpoint
    cdef double compute_pseudo_count(self, Sums sums) noexcept

cdef class AutoSmoother(Smoother):
    cdef double compute_pseudo_count(self, Sums sums) noexcept

cdef class Formula:
    cdef readonly bint needs_totals, needs_smoothing, needs_variance
    cpdef double compute_prior(self, Sums sums) noexcept
    cpdef double compute_value(self, Sums sums, double fallback) noexcept

cdef class Frequency(Formula):
    cpdef double compute_value(self, Sums sums, double fallback) noexcept

cdef class Mean(Formula):
    cdef readonly Smoother smoother
    cdef bint has_prior
    cdef double fixed_prior
    cpdef double compute_prior(self, Sums sums) noexcept
    cdef inline double estimate_mean(self, Sums sums, double fallback) noexcept
    cpdef double compute_value(self, Sums sums, double fallback) noexcept

cdef class Odds(Mean):
    cpdef double compute_value(self, Sums sums, double fallback) noexcept
    cdef inline double compute_odds(self, Sums sums, double fallback) noexcept
    cdef inline double compute_margin(self, Sums sums) noexcept

cdef class LogOdds(Odds):
    cpdef double compute_value(self, Sums sums, double fallback) noexcept

cdef class WeightOfEvidence(Odds):
    cpdef double compute_value(self, Sums sums, double fallback) noexcept
    cdef inline double compute_woe(self, Sums sums, double fallback) noexcept

cdef class StandardizedEvidence(WeightOfEvidence):
    cpdef double compute_value(self, Sums sums, double fallback) noexcept
