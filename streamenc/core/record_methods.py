"""The three per-record methods of encoders. Compiled, they avoid a Python frame per call."""

from streamenc.core.plan import Plan
from streamenc.core.types import Record, Value


class RecordMethods:
    def _set_plan(self, plan: Plan) -> None:
        self._plan = plan

    def learn_one(self, x: Value, y: Value = None, w: float = 1.0) -> None:
        """Learn a record.

        Args:
            x: A mapping from field names to values.
            y: The label, if the encoder needs one.
            w: The sample weight. A weight of 2 is equivalent to two copies of the record.

        Raises:
            InputError: A value, the label, the weight or the time is invalid.
                Nothing is learned.
        """
        self._plan.process_record(x, y, w, False, True)

    def transform_one(self, x: Value) -> Record:
        """Encode a record. Changes neither the encoder nor the record.

        Args:
            x: A mapping from field names to values.

        Returns:
            A dict from output names to numbers.

        Raises:
            InputError: A value or the time is invalid, or a category is unseen under
                `unknown="error"`.
        """
        return self._plan.process_record(x, None, None, True, False)  # type: ignore[no-any-return]

    def learn_transform_one(self, x: Value, y: Value = None, w: float = 1.0) -> Record:
        """Learn and encode without target leakage: statistics encode first, codes learn first.

        Args:
            x: A mapping from field names to values.
            y: The label, if the encoder needs one.
            w: The sample weight. A weight of 2 is equivalent to two copies of the record.

        Returns:
            A dict from output names to numbers, none of which includes the record's own label.

        Raises:
            InputError: `learn_one` or `transform_one` would reject the record. Nothing is learned.
        """
        return self._plan.process_record(x, y, w, True, True)  # type: ignore[no-any-return]
