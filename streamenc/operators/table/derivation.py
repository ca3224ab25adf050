"""Splits one raw value into the parts that `TableEncoder` learns: levels, a number and words."""

import datetime as dt
import functools
import math

from streamenc.core.errors import InputError, format_value
from streamenc.core.inputs import Input, InputType
from streamenc.core.keys import Key, encode_integer, format_key
from streamenc.core.names import InputName
from streamenc.core.operator import Operator
from streamenc.core.times import parse_datetime, to_epoch_seconds
from streamenc.operators.binning.discretizer import Discretizer
from streamenc.operators.binning.inference import parse_key_number
from streamenc.operators.table.fields import FieldProfile
from streamenc.operators.table.parts import BAND, EXACT, HOUR, LEVEL, PART_SUFFIXES, WEEKDAY, WORDS
from streamenc.operators.tokens import tokenize

MAX_LEVEL_LENGTH = 100

_MAX_TEXT_LENGTH = 20_000
_EPOCH = dt.datetime(1970, 1, 1)
_NAN = float("nan")


def format_magnitude(number: float) -> str:
    """Return the name of a logarithmic bin. Each spans a factor of √2, so none needs fitting."""
    magnitude = int(math.floor(2 * math.log2(abs(number)))) if number else 0
    return f"+{magnitude}" if number > 0 else f"-{magnitude}" if number else "0"


def compute_band(z_score: float) -> int:
    """Return the index of an equal-width bin, a third of a standard deviation wide."""
    return int(math.floor(3 * z_score + 0.5))


class FieldDeriver(Operator):
    """Fills `key.parts` with one key per derived field. A part that does not apply has code 0.

    For a number or a date, the level's `number` is the value and the band's is its z-score.

    Args:
        name: The raw field's name.
        profile: The raw field's learned state.
        declared_type: "number", "category", "text", "date", a `strptime` format, or None to infer.
        edges: Fixed bin edges. With them, a number's level is its bin and not its magnitude.
    """

    def __init__(
        self,
        name: InputName,
        profile: FieldProfile,
        declared_type: str | None,
        edges: list[float] | None,
    ) -> None:
        super().__init__(name, profile.outputs)
        self.profile, self.declared_type = profile, declared_type
        self.discretizer = Discretizer(InputType.NUMBER, len(edges) + 1, edges) if edges else None
        self.always_prepares = True

    def make_key(self) -> Key:
        key = Key()
        key.parts = [Key(MAX_LEVEL_LENGTH) for _ in PART_SUFFIXES]
        return key

    def describe_inputs(self) -> list[Input]:
        if self.declared_type is None:
            return [Input(self.inputs[0], InputType.INFERRED)]
        if self.declared_type in ("number", "category", "text", "date"):
            return [Input(self.inputs[0], InputType(self.declared_type))]
        return [Input(self.inputs[0], InputType.DATE, date_format=self.declared_type)]

    def may_reject(self) -> bool:
        return self.declared_type not in (None, "category")

    def prepare_key(self, key: Key) -> None:
        for part in key.parts:
            part.set_code(0, _NAN)
        if self.declared_type is None:
            self._prepare_undeclared(key)
        elif self.declared_type == "category":
            self._derive_category(key, LEVEL)
        else:
            self._prepare_declared(key, self.declared_type)

    def count_dates(self, key: Key) -> None:
        """Update `date_lead`. While it is negative, text is not parsed, so its shape is used."""
        weekday = key.parts[WEEKDAY]
        if weekday.code or (self.profile.date_lead < 0 and _has_date_shape(key)):
            self.profile.date_lead += 1
        elif not key.is_missing():
            self.profile.date_lead -= 1

    def _prepare_undeclared(self, key: Key) -> None:
        field_type = self.profile.inferred_type
        parses_dates = field_type is None and self.profile.date_lead >= 0
        if field_type == "number" and (number := parse_key_number(key)) == number:
            self._derive_number(key, number)
            if self.profile.is_ordered:
                self._derive_category(key, EXACT)
        elif (key.is_date and field_type != "number") or (parses_dates and _is_iso_date(key)):
            self._derive_date(key, "date")
        else:
            self._derive_category(key, LEVEL)
            if field_type == "phrase":
                self._derive_words(key)

    def _prepare_declared(self, key: Key, field_type: str) -> None:
        if key.items is not None:
            raise InputError(f"expected a single {field_type} value, not a collection")
        if field_type == "text":
            self._derive_words(key)
        elif key.text is not None and not key.text.strip():
            key.parts[LEVEL].set_text("")
        elif field_type != "number":
            self._derive_date(key, field_type)
        elif (number := parse_key_number(key)) == number:
            self._derive_number(key, number)
        elif key.text == "True" or key.text == "False":
            self._derive_number(key, key.text == "True")
        else:
            raise InputError(f"{format_value(key.get_value())} is not a finite number")

    def _derive_category(self, key: Key, part_index: int) -> None:
        key.materialize_text()
        level = key.parts[part_index]
        level.copy_from(key)
        if key.text is not None and len(key.text) > level.max_length:
            level.set_text(key.text)
        level.number = _NAN

    def _derive_words(self, key: Key) -> None:
        key.materialize_text()
        words = key.parts[WORDS]
        words.items = key.items or _make_word_keys(format_key(key.get_value())[:_MAX_TEXT_LENGTH])

    def _derive_number(self, key: Key, number: float) -> None:
        level = key.parts[LEVEL]
        if self.discretizer is None:
            level.set_text(format_magnitude(number))
        else:
            level.set_code(encode_integer(self.discretizer.find_bin(number)), _NAN)
        self._derive_band(key, number)

    def _derive_date(self, key: Key, date_format: str) -> None:
        key.materialize_text()
        local_time = _parse_local_time(
            format_key(key.get_value()).strip(), "date" if key.is_date else date_format
        )
        key.parts[LEVEL].set_text(f"{local_time.year}-{local_time.month:02}")
        key.parts[WEEKDAY].read_value(local_time.weekday())
        key.parts[HOUR].read_value(local_time.hour)
        self._derive_band(key, (local_time - _EPOCH).total_seconds())

    def _derive_band(self, key: Key, number: float) -> None:
        level, band, z_score = (
            key.parts[LEVEL],
            key.parts[BAND],
            self.profile.compute_z_score(number),
        )
        band.set_code(encode_integer(compute_band(z_score)), z_score)
        level.number = number


def as_deriver(operator: Operator) -> FieldDeriver:
    """Narrow the type of a `TableStage`'s operator."""
    assert isinstance(operator, FieldDeriver)
    return operator


def _has_date_shape(key: Key) -> bool:
    text = key.text
    return text is not None and len(text) >= 10 and text[4] == "-" and text[7] == "-"


def _is_iso_date(key: Key) -> bool:
    if key.text is None or not _has_date_shape(key):
        return False
    try:
        dt.datetime.fromisoformat(key.text.strip())
    except ValueError:
        return False
    return True


@functools.lru_cache(maxsize=1024)
def _make_word_keys(text: str) -> list[Key]:
    key = Key(MAX_LEVEL_LENGTH)
    key.read_value(tokenize(text))
    return key.get_items()


def _parse_local_time(text: str, date_format: str) -> dt.datetime:
    """Parse a date and ignore its UTC offset, to keep the local weekday and hour."""
    try:
        if date_format != "date":
            return parse_datetime(text, date_format).replace(tzinfo=None)
        if text[4:5] == "-" or "T" in text:
            return dt.datetime.fromisoformat(text).replace(tzinfo=None)
        return _EPOCH + dt.timedelta(seconds=to_epoch_seconds(float(text)))
    except InputError:
        raise
    except ValueError:
        expected = repr(date_format)
        if date_format == "date":
            expected = "ISO 8601; give its format, as in dates={name: '%m/%d/%Y'}"
        raise InputError(f"the date {format_value(text)} is not {expected}") from None
