"""Decodes a Kafka message into a record and its sort key, or into the cause of its rejection."""

from collections.abc import Mapping

from streamenc.core.errors import InputError, format_value
from streamenc.core.times import is_missing, to_epoch_seconds
from streamenc.core.types import Record
from streamenc.joiner import LabelJoiner
from streamenc.kafka.client_internals import InvalidHeaderName
from streamenc.kafka.config import RunnerConfig
from streamenc.kafka.errors import FATAL_ERRORS, format_cause
from streamenc.kafka.json_codec import decode_json
from streamenc.kafka.merging import NO_TIME, DecodedMessage
from streamenc.kafka.types import Message


class MessageDecoder:
    """Applies the runner's `decoder`, or decodes JSON."""

    def __init__(self, config: RunnerConfig) -> None:
        self._custom_decoder = config.decoder
        self._max_bytes = config.max_record_bytes
        self._time_field = config.time_field
        self._label_topic = config.label_topic
        self._id_field = config.id_field

    def decode_message(self, message: Message) -> DecodedMessage:
        """Decode `message`. Its rank is the joiner's, or else its Kafka timestamp."""
        if message.value is None:
            return DecodedMessage(message)
        try:
            headers = message.headers
            if headers and any(type(name) is InvalidHeaderName for name, _ in headers):
                raise InputError("the name of a header is not UTF-8")
            record = self.decode_payload(message.value)
            if self._label_topic:
                return self._make_joiner_message(message, record)
        except FATAL_ERRORS:
            raise
        except Exception as error:
            return DecodedMessage(message, error=format_cause(error))
        time_field = self._time_field
        try:
            time = NO_TIME if time_field is None else to_epoch_seconds(record[time_field])
        except KeyError, InputError:  # the model decides whether to reject such a record
            time = NO_TIME
        return DecodedMessage(message, time, (message.timestamp,), record)

    def _make_joiner_message(self, message: Message, record: Record) -> DecodedMessage:
        if self._id_field not in record:
            raise InputError(
                f"id_field {format_value(self._id_field)} is missing from the record, "
                f"whose fields are {format_value(list(record))}"
            )
        timestamp = record.get(self._time_field)
        time = message.timestamp / 1000 if is_missing(timestamp) else to_epoch_seconds(timestamp)
        rank = LabelJoiner.rank(record[self._id_field], message.topic == self._label_topic)
        return DecodedMessage(message, time, rank, record)

    def decode_payload(self, payload: bytes) -> Record:
        """Return the record in a message's value, as a new dict."""
        if len(payload) > self._max_bytes:
            raise InputError(
                f"too large: {len(payload):,} bytes; max_record_bytes is {self._max_bytes:,}"
            )
        if self._custom_decoder:
            return _copy_mapping(self._custom_decoder(payload))
        value = decode_json(payload)
        return value if type(value) is dict else _copy_mapping(value)


def _copy_mapping(value: object) -> Record:
    if not isinstance(value, Mapping):
        raise InputError(f"not an object: {format_value(value)}")
    return dict(value)
