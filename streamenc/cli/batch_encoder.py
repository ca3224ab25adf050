"""Runs batches of rows through an encoder, as a frame where possible and else by record."""

import numpy as np
import pyarrow as pa

from streamenc.cli.blocks import EncodedBatch, EncodedBlock, EncodedRow, FeatureName, build_block
from streamenc.cli.input_parser import InputParser
from streamenc.cli.row_order import RowOrderChecker
from streamenc.core.errors import InputError
from streamenc.core.types import Record, Value
from streamenc.encoders.base import Encoder
from streamenc.io.formats.base import FeatureMatrix
from streamenc.io.frames.frame import Frame
from streamenc.io.record_schema import make_uniform_table
from streamenc.io.rows import RowBatch
from streamenc.joiner import LabelJoiner


class BatchEncoder:
    """Encodes each row from the preceding rows. A row that lacks a required label is not learned.

    With a `joiner` around the encoder, labels are late, and such a row gets the default label.
    `order_checker` receives the rows that are learned.
    """

    def __init__(
        self,
        encoder: Encoder,
        parser: InputParser,
        learn: bool,
        joiner: LabelJoiner | None,
        order_checker: RowOrderChecker | None,
    ) -> None:
        self.parser, self.order_checker = parser, order_checker
        self.unlabelled_count = 0
        self._encoder, self._learn, self._joiner, self._roles = encoder, learn, joiner, parser.roles
        self._needs_labels = learn and encoder.spec.needs_labels and joiner is None
        self._reads_time = parser.roles.time in (*encoder.spec.times, *encoder.spec.inputs)
        self._has_clock = bool(encoder.spec.times) or encoder.spec.fades_by_records

    def encode_batch(self, batch: RowBatch) -> EncodedBatch:
        if not len(batch):
            return []
        if isinstance(batch.data, list):
            return self._encode_uniform_records(batch, batch.data) or self.encode_records(batch)
        passthrough = batch.data.select(self._roles.select_passthrough(batch.data.column_names))
        if block := self._encode_frame(batch.data, passthrough):
            return block
        rows = self.encode_records(batch)
        passthrough = passthrough.take(pa.array([row.row_index for row in rows], pa.int64()))
        return build_block(rows, passthrough, is_sparse=not self._encoder.spec.is_dense)

    def encode_records(self, batch: RowBatch) -> list[EncodedRow]:
        rows = []
        for row_index, record, x, y in self.parser.parse_records(batch):
            is_unlabelled = self._needs_labels and y is None
            try:
                if self._learn and not is_unlabelled:
                    features = self._learn_record(x, y)
                else:
                    features = self._encoder.transform_one(x)
            except InputError as error:
                batch.reject_row(row_index, error)
                continue
            self.unlabelled_count += is_unlabelled
            names = self._roles.select_passthrough(record)
            passthrough = batch.select_verbatim(row_index, record, names)
            rows.append(EncodedRow(features, passthrough, y, row_index))
        return rows

    def _learn_record(self, x: Record, y: Value) -> Record:
        """Learn a record, and return its features as of before that."""
        if self._joiner is None:
            features = self._encoder.learn_transform_one(x, y)
        else:
            time = self._roles.time
            at, label_at = x.get(time), x.pop(self._roles.label_time or "", None)
            inputs = x if self._reads_time else {name: x[name] for name in x if name != time}
            features = self._joiner.replay_one(inputs, y, at=at, label_at=label_at).features or {}
        if self.order_checker is not None:
            self.order_checker.add_record(x, y)
        return features

    def _encode_uniform_records(
        self, batch: RowBatch, records: list[Record]
    ) -> EncodedBlock | None:
        """Apply `_encode_frame` if all records have the same fields and types. Else return None."""
        roles, names = self._roles, list(records[0])
        if not set(roles.required) <= set(names) or any(
            list(record) != names for record in records
        ):
            return None
        used_names = [name for name in names if roles.is_encoded(name) or name in roles.required]
        if (table := make_uniform_table(records, used_names)) is None:
            return None
        passthrough_names = roles.select_passthrough(names)
        passthrough = [
            batch.select_verbatim(row_index, record, passthrough_names)
            for row_index, record in enumerate(records)
        ]
        return self._encode_frame(table, passthrough)

    def _encode_frame(
        self, table: pa.Table, passthrough: pa.Table | list[Record]
    ) -> EncodedBlock | None:
        """Return the equivalent of `encode_records`, or None if that must be called instead.

        A rejected frame changes no state, so `encode_records` can then find the invalid row.
        """
        if self._joiner is not None:
            return None
        try:
            X, y = self.parser.parse_table(table)
            labels, weights, null_count = y, None, 0
            if self._needs_labels and y is not None and (null_count := y.null_count):
                if null_count == len(y) or self._has_clock:
                    return None  # a row of weight zero would still advance the clock
                labels, weights = y.fill_null(y.drop_null()[0]), y.is_valid().cast(pa.int8())
            is_sparse = self._encoder.spec.is_sparse and all(
                part.spec.settings.get("unknown", "default") == "default"
                for part in self._encoder.parts
            )
            encode = self._encode_sparse if is_sparse else self._encode_dense
            names, values = encode(X, labels, weights)
        except ValueError, OverflowError, pa.ArrowException:
            return None
        self.unlabelled_count += null_count
        if self.order_checker is not None:
            self.order_checker.add_table(X, y if self._needs_labels else None)
        return EncodedBlock(names, values, passthrough, y)

    def _encode_dense(
        self, X: pa.Table, y: pa.ChunkedArray | None, w: pa.ChunkedArray | None
    ) -> tuple[list[FeatureName], FeatureMatrix]:
        if self._learn:  # the order and the label columns are checked for the file, not per batch
            encoded = self._encoder.learn_transform_many(Frame(X), y, w, check_order=False)
        else:
            encoded = self._encoder.transform_many(X)
        values = np.array([column.to_numpy() for column in encoded.columns])
        return encoded.column_names, values.reshape(encoded.num_columns, len(X)).T

    def _encode_sparse(
        self, X: pa.Table, y: pa.ChunkedArray | None, w: pa.ChunkedArray | None
    ) -> tuple[list[FeatureName], FeatureMatrix]:
        matrix = self._encoder.encode_matrix(
            Frame(X), y, w, order=np.arange(len(X)) if self._learn else None, check_order=False
        )
        used_columns, indices = np.unique(matrix.indices, return_inverse=True)
        shape = len(X), len(used_columns)
        values = type(matrix)((matrix.data, indices, matrix.indptr), shape=shape)
        return self._encoder.feature_names(used_columns), values
