"""Flat typed arrays. Compiled code indexes them as C arrays, and uncompiled code as memoryviews."""

from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

# Cython rejects the `type` statement and type parameter syntax.
Floats: TypeAlias = memoryview[float]
Integers: TypeAlias = memoryview[int]
Item = TypeVar("Item", float, int)

# Floats are exact up to 2**53, so a restored count has room for 2**52 further increments.
MAX_COUNT = 2**52


def allocate_floats(size: int) -> Floats:
    return np.zeros(size).data  # type: ignore[return-value]


def allocate_longs(size: int) -> Integers:
    return np.zeros(size, np.longlong).data


def allocate_ints(size: int) -> Integers:
    return np.zeros(size, np.intc).data


def grow_array(old: memoryview[Item], size: int) -> memoryview[Item]:
    """Return a copy of `old`, padded with zeros to `size` items."""
    old_array = np.asarray(old)
    array = np.zeros(size, old_array.dtype)
    array[: len(old_array)] = old_array
    return array.data  # type: ignore[return-value]


def as_floats(values: ArrayLike) -> Floats:
    return np.ascontiguousarray(values, np.float64).data  # type: ignore[return-value]


def as_integers(values: ArrayLike, dtype: DTypeLike = np.intc) -> Integers:
    return np.ascontiguousarray(values, dtype).data


def validate_array(
    values: ArrayLike, size: int, minimum: float = -np.inf, maximum: float = np.inf
) -> NDArray[np.float64]:
    """Return a float copy of a stored array, after checking its size and range.

    Compiled code does not check bounds, so every restored array must pass through here.
    """
    array = np.array(values, dtype=np.float64)
    if array.shape != (size,):
        raise ValueError(f"a state array has shape {array.shape}; expected ({size},)")
    invalid = array[~np.isfinite(array) | (array < minimum) | (array > maximum)]
    if len(invalid):
        raise ValueError(
            f"a state array holds {invalid[0]}; expected finite values in [{minimum}, {maximum}]"
        )
    return array


def validate_count(count: float) -> int:
    """Return a stored record count or record index as an integer in `[0, MAX_COUNT]`."""
    return int(validate_array([count], 1, 0, MAX_COUNT)[0])
