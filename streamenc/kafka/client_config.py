"""Validates the `client` parameter, merges it with the defaults, and redacts its secrets."""

import difflib
import logging
from collections.abc import Iterable, Mapping
from typing import cast

from kafka import KafkaConsumer, KafkaProducer

from streamenc.core.errors import format_value

_RUNNER_DEFAULTS: Mapping[str, object] = frozendict(
    client_id="streamenc",
    bootstrap_timeout_ms=5000,
    retry_backoff_ms=20,
    reconnect_backoff_max_ms=1000,
    metadata_max_age_ms=30_000,
    metrics_enabled=False,
    fetch_max_wait_ms=100,
    batch_size=2**18,
    linger_ms=50,
    transaction_timeout_ms=60_000,
)
# Exactly-once processing depends on these values.
_REQUIRED_VALUES: Mapping[str, object] = frozendict(
    enable_auto_commit=False,
    auto_offset_reset="none",
    isolation_level="read_committed",
    allow_auto_create_topics=False,
    enable_idempotence=True,
    acks=-1,
    key_serializer=None,
    value_serializer=None,
    key_deserializer=None,
    value_deserializer=None,
)
_PER_CLIENT_NAMES = ("bootstrap_servers", "group_id", "transactional_id", "kafka_client")
_SECRET_NAMES = ("sasl_plain_password", "ssl_password", "proxy_url", "socks5_proxy")
_LIBRARY_DEFAULTS = KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG


class ClientConfig:
    """The configuration of all kafka-python clients of a run, with the user's `overrides`."""

    def __init__(self, overrides: Mapping[str, object]) -> None:
        for name, value in overrides.items():
            _validate_override(name, value)
        self._values = {**_RUNNER_DEFAULTS, **overrides, **_REQUIRED_VALUES}
        if "session_timeout_ms" in overrides:
            max_interval = self.get_number("session_timeout_ms") // 3
            interval = min(_LIBRARY_DEFAULTS["heartbeat_interval_ms"], max_interval)
            self._values.setdefault("heartbeat_interval_ms", interval)
        self._secrets = [str(overrides[name]) for name in _SECRET_NAMES if overrides.get(name)]
        self.uses_sasl = bool(overrides.get("sasl_mechanism"))
        self.has_custom_partitioner = "partitioner" in overrides
        if self._secrets or self.uses_sasl:
            self._install_log_filters()

    def get_number(self, name: str) -> float:
        """Return the effective value of a numeric setting."""
        return cast(float, self._values.get(name, _LIBRARY_DEFAULTS[name]))

    def select_values(self, names: Iterable[str]) -> dict[str, object]:
        """Return the settings among `names` that the runner or the user has set."""
        return {name: self._values[name] for name in names if name in self._values}

    def redact_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text

    def _install_log_filters(self) -> None:
        for name in list(logging.root.manager.loggerDict):
            if name.startswith("kafka."):
                logging.getLogger(name).addFilter(self._filter_log_record)

    def _filter_log_record(self, record: logging.LogRecord) -> bool:
        # At DEBUG, kafka-python logs its configuration and every byte that it sends.
        if record.levelno <= logging.DEBUG:
            return False
        record.msg, record.args = self.redact_secrets(record.getMessage()), None
        return True


def _validate_override(name: str, value: object) -> None:
    """Raise `ValueError` without quoting `value`, which may be a secret under a mistyped name."""
    if name not in _LIBRARY_DEFAULTS:
        suggestions = difflib.get_close_matches(str(name), _LIBRARY_DEFAULTS)
        hint = f"; did you mean {' or '.join(suggestions)}?" if suggestions else ""
        raise ValueError(f"kafka-python has no setting {format_value(name)}{hint}")
    if name in _PER_CLIENT_NAMES or _REQUIRED_VALUES.get(name, value) != value:
        raise ValueError(f"the client setting {name} is set by the runner, and cannot be changed")
    default = _LIBRARY_DEFAULTS[name]
    if isinstance(default, (int, float)) and not isinstance(value, (int, float)):
        expected = "true or false" if isinstance(default, bool) else "a number"
        raise ValueError(f"the client setting {name} must be {expected}")
