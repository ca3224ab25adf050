"""Distributed learning: each partition is learned separately, and the states are merged.

That is exact for sums and for codes, but not for retention measured in records, eviction,
learned bins or `TableEncoder`, so those are rejected.
"""

import copy

import dask.dataframe as dd
from dask.base import compute
from dask.delayed import Delayed, delayed

from streamenc.core.errors import InputError
from streamenc.core.types import Data
from streamenc.dask import partitions
from streamenc.dask.partitions import Batch
from streamenc.encoders.base import Encoder
from streamenc.io.frames.frame import Frame

_FAN_IN = 8


def learn[E: Encoder](encoder: E, frame: Data, y: Data = None, w: Data = None) -> E:
    """Learn a Dask dataframe.

    Args:
        encoder: An encoder or a union. It is not modified.
        frame: The records.
        y: The labels, as a column's name or a Dask series. The column of that name is not encoded.
        w: The weights, in the same way.

    Returns:
        A copy of `encoder` that has also learned the frame.

    Raises:
        ValueError: A row is invalid, or the result could differ from that of a single process.
    """
    batches, _ = _split_batches(encoder, frame, y, w)
    return _merge_encoders(encoder, *compute(*_learn_partitions(encoder, batches)))  # type: ignore[no-untyped-call]


def transform(encoder: Encoder, frame: Data) -> Data:
    """Return `transform_many` of each partition, as a lazy Dask dataframe.

    Args:
        encoder: An encoder or a union, whose current state is copied.
        frame: A Dask dataframe.

    Raises:
        ValueError: A named column is missing, or a hasher has too many slots for a frame.
    """
    encoder = copy.copy(encoder)  # the result is lazy, and the caller may continue training
    meta = _make_meta(encoder, frame._meta)
    shared = delayed(encoder, traverse=False)
    parts = partitions.list_partitions(encoder.spec, frame, [])
    return _assemble_frame(
        [delayed(_transform_partition)(shared, part, meta) for part in parts], meta, frame
    )


def learn_transform[E: Encoder](
    encoder: E, frame: Data, y: Data = None, w: Data = None, *, check_order: bool = True
) -> tuple[Data, E]:
    """Run `learn_transform_many` over all rows in order.

    Each partition starts from the merge of those before it. The frame is read twice.

    Args:
        encoder: An encoder or a union. It is not modified.
        frame: The records.
        y: The labels, as for `learn`.
        w: The weights, as for `learn`.
        check_order: As for `learn_transform_many`.

    Returns:
        The features as a lazy Dask dataframe, and the encoder that has learned all the rows.

    Raises:
        ValueError: As for `learn` and `transform`, or the row order would bias the features.
    """
    spec = encoder.spec
    batches, empty = _split_batches(encoder, frame, y, w)
    is_checked = check_order and (spec.needs_labels or spec.times)
    samples = partitions.sample_batches(batches) if is_checked else []
    states, samples = compute(_learn_partitions(encoder, batches), samples)  # type: ignore[no-untyped-call]
    if samples:
        partitions.check_order(spec, samples)
    final = _merge_encoders(encoder, *states)
    meta = _make_meta(final, empty)
    prefix_encoder = delayed(copy.copy(encoder), traverse=False)
    parts = []
    for part in batches:
        parts.append(delayed(_learn_transform_batch)(prefix_encoder, part, meta))
        prefix_encoder = delayed(_merge_encoders)(
            prefix_encoder, delayed(_learn_batch)(encoder.clone(), part)
        )
    return _assemble_frame(parts, meta, frame), final


def _split_batches(encoder: Encoder, frame: Data, y: Data, w: Data) -> tuple[list[Delayed], Data]:
    if encoder.spec.fades_by_records:
        raise ValueError(
            f"this {type(encoder).__name__} measures half_life or window in records, which "
            "partitions cannot count independently; use a duration with time="
        )
    return partitions.split_batches(encoder.spec, frame, y, w)


def _learn_partitions(encoder: Encoder, batches: list[Delayed]) -> list[Delayed]:
    """Return at most `_FAN_IN` delayed encoders that together have learned `batches`, in order."""
    states = [delayed(_learn_batch)(encoder.clone(), part) for part in batches]
    while len(states) > _FAN_IN:
        groups = [states[start : start + _FAN_IN] for start in range(0, len(states), _FAN_IN)]
        states = [delayed(_merge_encoders)(encoder.clone(), *group) for group in groups]
    return states


def _learn_batch[E: Encoder](template: E, batch: Batch) -> E:
    # Dask may run a task twice, or share its input with another, so no task modifies its input.
    encoder = template.clone()
    X, y, w = batch
    encoder.learn_many(Frame(X), y, w)  # as a `Frame`, it is not searched for label columns again
    return _check_exactness(encoder, 0)


def _merge_encoders[E: Encoder](first: E, *others: E) -> E:
    eviction_count = sum(map(_count_evictions, [first, *others]))
    merged = copy.copy(first)
    for other in others:
        merged.absorb(other)
    return _check_exactness(merged, eviction_count)


def _count_evictions(encoder: Encoder) -> int:
    return sum(field["evicted"] for field in encoder.usage())


def _check_exactness[E: Encoder](encoder: E, previous_eviction_count: int) -> E:
    for name in encoder.spec.has_learned_bins:
        raise InputError(
            f"field {name!r} is numeric, and its learned bins would depend on the partitioning; "
            f"give fixed edges, as in bins={{{name!r}: [...]}}, or list it in categorical="
        )
    if _count_evictions(encoder) > previous_eviction_count:
        limits = [part.spec.settings.get("max_categories") for part in encoder.parts]
        raise InputError(
            f"a field has more than max_categories={min(filter(None, limits)):,}, "
            "and eviction cannot be exact across partitions; raise it, or set it to None"
        )
    return encoder


def _make_meta(encoder: Encoder, empty: Data) -> Data:
    """Return an empty frame with the output columns, which every partition must share."""
    if encoder.spec.slots > 2**12:
        raise ValueError(
            "a Dask dataframe needs a column for every slot: use bits=12 or fewer, "
            "or transform_sparse on each partition"
        )
    encoder.spec.check_columns(empty.columns)
    meta = encoder.transform_many(empty)
    names = encoder.feature_names() if encoder.spec.slots else []
    return meta.reindex(columns=list(dict.fromkeys([*names, *meta.columns])))


def _transform_partition(encoder: Encoder, part: Data, meta: Data) -> Data:
    return _conform_to_meta(encoder.transform_many(part), meta)


def _learn_transform_batch(prefix_encoder: Encoder, batch: Batch, meta: Data) -> Data:
    X, y, w = batch
    return _conform_to_meta(
        copy.copy(prefix_encoder).learn_transform_many(Frame(X), y, w, check_order=False), meta
    )


def _conform_to_meta(encoded: Data, meta: Data) -> Data:
    """Add the columns of categories that first occur in later partitions, filled with zeros."""
    if encoded.columns.equals(meta.columns):
        return encoded
    return encoded.reindex(columns=meta.columns, fill_value=0).astype(meta.dtypes)


def _assemble_frame(parts: list[Delayed], meta: Data, source: Data) -> Data:
    return dd.from_delayed(parts, meta, source.divisions if source.known_divisions else None)
