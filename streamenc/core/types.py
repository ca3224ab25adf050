"""Type aliases for the values that the package cannot type: users' data and deserialized state."""

from typing import Any

type Value = Any
"""A field value, label, weight, timestamp or id from a user, before validation."""

type Record = dict[Any, Value]
"""A user's record, or the features of one, by name."""

type Data = Any
"""A user's dataframe, series, array, matrix or list, from any supported library."""

type Estimator = Any
"""A user's encoder, river transformer, model, pipeline or union."""

type Parameters = dict[str, Any]
"""Constructor arguments by name."""

type State = dict[str, Any]
"""Exported state: JSON values and float arrays. It is validated when it is restored."""

type Row = dict[str, Any]
"""A row of a report such as `summary()`, by column name."""
