"""Creates clients, reads topic metadata, and puts a timeout on every call to a broker."""

import contextlib
import difflib
import logging
import logging.handlers
import math
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from dataclasses import dataclass
from typing import ClassVar, Protocol

from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.net.compat import KafkaNetClient

from streamenc.core.errors import format_value
from streamenc.kafka.client_config import ClientConfig
from streamenc.kafka.errors import BrokerUnavailableError, RetriableError, RunError

_SHUTDOWN_TIMEOUT_SECONDS = 5
_DEFAULT_MAX_MESSAGE_BYTES = 1_000_000
_BOOTSTRAP_FAILURE_PATTERN = re.compile(r"Bootstrap .* failed: (.*) \(backoff .*")


class _Client(Protocol):
    """A consumer, producer or admin client of kafka-python."""

    DEFAULT_CONFIG: ClassVar[Mapping[str, object]]

    def __init__(self, **config: object) -> None: ...


@dataclass(frozen=True)
class TopicLimits:
    """The messages that a topic accepts. A compacted topic rejects those without a key."""

    max_bytes: int
    is_compacted: bool
    max_timestamp_before_ms: float
    max_timestamp_after_ms: float


class Cluster:
    """The brokers at `bootstrap`. Once `stop_event` is set, calls time out sooner."""

    def __init__(
        self, bootstrap: str, client_config: ClientConfig, stop_event: threading.Event
    ) -> None:
        self.bootstrap = bootstrap
        self.client_config = client_config
        self.stop_event = stop_event
        self.request_timeout_seconds = client_config.get_number("request_timeout_ms") / 1000

    def create_client[C: _Client](self, client_class: type[C], **overrides: object) -> C:
        """Return a connected instance of `client_class`."""
        with contextlib.ExitStack() as on_failure, _capture_connection_logs() as log_records:

            def create_network_client(**config: object) -> KafkaNetClient:
                # A constructor that fails would leak this client's thread and sockets.
                network_client = KafkaNetClient(**config)
                on_failure.callback(network_client.close)
                return network_client

            config = self.client_config.select_values(client_class.DEFAULT_CONFIG) | overrides
            try:
                client = client_class(
                    bootstrap_servers=self.bootstrap, kafka_client=create_network_client, **config
                )
            except errors.KafkaTimeoutError:
                raise BrokerUnavailableError(self._format_bootstrap_error(log_records)) from None
            except RuntimeError as error:  # such as a codec that is not installed
                raise RunError(self.client_config.redact_secrets(str(error))) from None
            on_failure.pop_all()
            return client

    def _format_bootstrap_error(self, log_records: list[logging.LogRecord]) -> str:
        matches = [_BOOTSTRAP_FAILURE_PATTERN.fullmatch(log.getMessage()) for log in log_records]
        causes = "; ".join(dict.fromkeys(match[1] for match in matches if match)) or "no response"
        # A broker may close the connection on a wrong password without sending an error.
        password_hint = ", and the password" if self.client_config.uses_sasl else ""
        return (
            f"cannot reach a Kafka broker at {self.bootstrap} ({causes}). "
            f"Check the address and the security protocol{password_hint}"
        )

    def call_with_timeout[T](self, function: Callable[[], T], seconds: float | None = None) -> T:
        """Call a blocking client function on another thread, and return its result.

        Raises:
            BrokerUnavailableError: The call took longer than `seconds`, by default the request
                timeout. It is not cancelled, and may still take effect.
        """
        future: futures.Future[T] = futures.Future()

        def run_function() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run_function, daemon=True).start()
        deadline = time.monotonic() + (seconds or self.request_timeout_seconds)
        while not futures.wait([future], timeout=0.1).done:
            if self.stop_event.is_set():
                deadline = min(deadline, time.monotonic() + _SHUTDOWN_TIMEOUT_SECONDS)
            if time.monotonic() > deadline:
                raise BrokerUnavailableError(
                    f"the Kafka broker at {self.bootstrap} does not respond"
                )
        return future.result()

    def describe_topics(self, inputs: list[str], destinations: list[str]) -> dict[str, TopicLimits]:
        """Check that all the topics exist, and return the limits of the `destinations`."""
        with self.create_client(KafkaAdminClient) as admin:
            existing_topics = self.call_with_timeout(admin.list_topics)
            for topic in inputs + destinations:
                if topic not in existing_topics:
                    matches = difflib.get_close_matches(topic, existing_topics, 3)
                    suggestions = " or ".join(map(format_value, matches))
                    hint = f" Did you mean {suggestions}?" if suggestions else ""
                    # Retriable, because a broker that is starting may not list its topics yet.
                    raise RetriableError(
                        f"the topic {format_value(topic)} does not exist at {self.bootstrap}, "
                        f"or this client is not authorized to describe it.{hint}"
                    )
            return {topic: self._fetch_limits(admin, topic) for topic in destinations}

    def _fetch_limits(self, admin: KafkaAdminClient, topic: str) -> TopicLimits:
        resources = [ConfigResource(ConfigResourceType.TOPIC, topic)]
        try:
            response = self.call_with_timeout(
                lambda: admin.describe_configs(resources, config_filter="all")
            )
            config = {name: entry["value"] for name, entry in response["topic"][topic].items()}
        except KeyError, errors.TopicAuthorizationFailedError:
            config = {}

        def get_timestamp_limit(direction: str) -> float:
            names = (f"message.timestamp.{name}.max.ms" for name in (direction, "difference"))
            limit = min(float(config.get(name, math.inf)) for name in names)
            # Delivery can take as long as a transaction.
            return limit - self.client_config.get_number("transaction_timeout_ms")

        max_bytes = int(config.get("max.message.bytes", _DEFAULT_MAX_MESSAGE_BYTES))
        return TopicLimits(
            min(max_bytes, int(self.client_config.get_number("max_request_size"))),
            "compact" in config.get("cleanup.policy", ""),
            get_timestamp_limit("before"),
            get_timestamp_limit("after"),
        )


@contextlib.contextmanager
def _capture_connection_logs() -> Iterator[list[logging.LogRecord]]:
    """Collect log records. The client logs why a connection failed, but raises only a timeout."""
    handler = logging.handlers.BufferingHandler(sys.maxsize)
    logger = logging.getLogger("kafka.net.manager")
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
