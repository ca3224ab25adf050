"""Codings: the formulas that map a level's code to output values.

Codes count from 1 in order of arrival or declaration, and `levels` is the number of levels. A
coding never receives an unseen category, which is encoded as all zeros.
"""

import functools

import numpy as np


class Coding:
    """The formula of a code encoder. The base class is ordinal coding: the code itself.

    Attributes:
        is_whole: Whether all values are integers.
    """

    is_whole = True

    def width(self, levels: int) -> int:
        """Return the number of output columns."""
        return 1

    def value(self, code: int, column: int, levels: int) -> float:
        """Return the value of output `column` for the level with this `code`."""
        return code


class LookupCoding(Coding):
    """An explicit coding matrix, with one row per level."""

    is_whole = False

    def __init__(self, rows: list[list[float]]) -> None:
        self.rows = rows

    def width(self, levels: int) -> int:
        return len(self.rows[0])

    def value(self, code: int, column: int, levels: int) -> float:
        return self.rows[code - 1][column]


class Digits(Coding):
    """Base-N coding, least significant digit first."""

    def __init__(self, base: int) -> None:
        self.base = base

    def width(self, levels: int) -> int:
        digit_count = 1
        while levels >= self.base:
            levels //= self.base
            digit_count += 1
        return digit_count

    def value(self, code: int, column: int, levels: int) -> float:
        for _ in range(column):
            code //= self.base
        return code % self.base


class Bits(Digits):
    """Binary coding: `Digits` for base 2, without divisions."""

    def value(self, code: int, column: int, levels: int) -> float:
        return code >> column & 1


class Gray(Digits):
    """Reflected binary (Gray) coding, in which consecutive codes differ in one bit."""

    def value(self, code: int, column: int, levels: int) -> float:
        return (code ^ code >> 1) >> column & 1


class Thermometer(Coding):
    """Thermometer (unary) coding: the first `code` columns are 1."""

    def width(self, levels: int) -> int:
        return levels

    def value(self, code: int, column: int, levels: int) -> float:
        return 1 if column < code else 0


class Contrast(Coding):
    """A contrast coding, which has one column fewer than there are levels."""

    def width(self, levels: int) -> int:
        return max(levels - 1, 0)


class Helmert(Contrast):
    """Helmert contrasts: each level against the mean of the preceding levels."""

    def value(self, code: int, column: int, levels: int) -> float:
        if code <= column + 1:
            return -1
        return column + 1 if code == column + 2 else 0


class Deviation(Contrast):
    """Deviation (sum) contrasts: each level against the grand mean."""

    def value(self, code: int, column: int, levels: int) -> float:
        if code == levels:
            return -1
        return 1 if code == column + 1 else 0


class BackwardDifference(Contrast):
    """Backward difference contrasts: each level against the preceding level."""

    is_whole = False

    def value(self, code: int, column: int, levels: int) -> float:
        return float(column + 1 - (levels if code <= column + 1 else 0)) / levels


@functools.lru_cache(maxsize=16)
def make_polynomial_coding(levels: int) -> Coding:
    """Return orthogonal polynomial contrasts of unit norm, over evenly spaced levels."""
    points = np.linspace(-1, 1, levels)
    basis = np.full((levels, levels), levels**-0.5)
    # The Stieltjes procedure stays accurate where a Vandermonde matrix is ill-conditioned.
    for degree in range(1, levels):
        lower_degrees = basis[:degree]
        polynomial = points * basis[degree - 1]
        polynomial -= lower_degrees.T @ (lower_degrees @ polynomial)
        basis[degree] = polynomial / np.linalg.norm(polynomial)
    return LookupCoding(basis[1:].T.tolist())
