"""The main loop of a run: when to commit, report, retry and stop."""

import contextlib
import dataclasses
import statistics
import threading
import time
from collections import Counter

from kafka import TopicPartition, errors

from streamenc.kafka.client_config import ClientConfig
from streamenc.kafka.cluster import Cluster
from streamenc.kafka.config import RunnerConfig
from streamenc.kafka.errors import BrokerUnavailableError, RetriableError, RunError
from streamenc.kafka.membership import GroupMembership
from streamenc.kafka.processor import RecordProcessor
from streamenc.kafka.progress import Progress, UnseenSampler, log
from streamenc.kafka.session import Session
from streamenc.kafka.source import MessageSource
from streamenc.kafka.state_directory import StateDirectory
from streamenc.kafka.types import Assignment, PartitionId, StartPosition

# The checkpoint interval is at least this multiple of the last save time, to bound its overhead.
_INTERVAL_TO_SAVE_RATIO = 10
# A live stream may begin with unlabelled records, but this many suggest a mistyped target.
_MAX_RECORDS_WITHOUT_TARGET = 1000
_MAX_ATTEMPTS = 10
_RETRY_DELAY_SECONDS = 1.0

_OUTAGE_ERRORS = (BrokerUnavailableError, errors.RetriableError)
_PERMANENT_ERRORS = (
    errors.KafkaConfigurationError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
)
# The new owner of a partition may delete a file that this worker is about to use.
_SESSION_ERRORS = (RetriableError, errors.KafkaError, FileNotFoundError)


class Worker:
    """One call of `Runner.run`. After a retriable error, it opens a new `Session`."""

    def __init__(
        self, config: RunnerConfig, stop_at_end: bool, stop_event: threading.Event
    ) -> None:
        client_config = ClientConfig(config.client)
        self._config = config
        self._stop_at_end = stop_at_end
        self._stop_event = stop_event
        self._cluster = Cluster(config.bootstrap, client_config, stop_event)
        self._directory = StateDirectory(config)
        self._max_checkpoint_seconds = client_config.get_number("transaction_timeout_ms") / 3000
        if config.checkpoint_seconds > self._max_checkpoint_seconds:
            raise ValueError(
                f"checkpoint_seconds must be at most {self._max_checkpoint_seconds:g}, a third of "
                f"the client setting transaction_timeout_ms; got {config.checkpoint_seconds:g}"
            )
        self._membership: GroupMembership | None = None
        self._stop_offsets: dict[PartitionId, int] | None = None
        self._session: Session | None = None
        self._counts: Counter[str] = Counter()
        self._gauges = Progress()  # the attributes that `_update_gauges` measures
        self._failure_counts: Counter[int] = Counter()  # by the number of committed records
        self._start_time = self._last_report_time = time.monotonic()
        self._messages_since_report = 0

    def run(self) -> Progress:
        with self._directory.acquire_lock(self._resolve_start()), contextlib.ExitStack() as cleanup:
            cleanup.callback(self._leave_group)
            while not self._stop_event.is_set():
                try:
                    session = Session(self._config, self._cluster, self._directory, self._counts)
                    with session:
                        self._session = session
                        session.connect_clients()
                        self._run_session(session)
                    break
                except _SESSION_ERRORS as error:
                    self._session = None
                    self._handle_retriable_error(error)
        return self._report_progress(self._counts["records"], self._start_time)

    def get_live_processor(self) -> RecordProcessor | None:
        """Return the processor of a connected single consumer. Any thread may call this."""
        session = self._session
        return session.single_processor if session else None

    def _resolve_start(self) -> StartPosition | None:
        """Check the topics, and resolve `start` for a new state.

        This runs before the state directory is created, so that a mistyped topic creates none.
        """
        config, is_new = self._config, self._directory.validate_manifest() is None
        try:
            self._cluster.describe_topics(config.input_topics, config.output_topics)
            if not is_new or (config.start == "earliest" and not config.label_topic):
                return None
            with contextlib.closing(MessageSource(self._cluster, config)) as source:
                self._check_partition_counts(source.fetch_partitions())
                return source.resolve_start()
        except (RetriableError, errors.KafkaError) as error:
            raise RunError(self._format_error(error)) from None

    def _run_session(self, session: Session) -> None:
        partitions = session.source.fetch_partitions()
        if self._stop_at_end and self._stop_offsets is None:
            self._stop_offsets = session.source.fetch_end_offsets(partitions)
        next_checkpoint_time = time.monotonic() + self._config.checkpoint_seconds
        while not self._stop_event.is_set():
            session.update_assignments(self._poll_assignments(partitions))
            self._messages_since_report += session.process_batch()
            if self._stop_offsets and session.has_reached(self._stop_offsets):
                self._directory.check_target_seen(min_record_count=1)
                break
            if time.monotonic() >= next_checkpoint_time:
                next_checkpoint_time = self._commit_checkpoints(session)
            if time.monotonic() >= self._last_report_time + self._config.report_seconds:
                partitions = session.source.fetch_partitions()
                self._update_gauges(session, partitions)
                self._report_progress(self._messages_since_report, self._last_report_time)
        self._commit_checkpoints(session)
        with contextlib.suppress(*_OUTAGE_ERRORS):
            self._update_gauges(session, partitions)

    def _poll_assignments(self, partitions: frozenset[PartitionId]) -> set[Assignment]:
        """Return all `partitions` as one assignment or, in a group, one per assigned number."""
        config = self._config
        if not config.group:
            return {partitions}
        self._check_partition_counts(partitions)
        if not self._membership:
            self._membership = GroupMembership(self._cluster, config.topic, config.group)
        try:
            numbers = self._membership.poll_assignment()
        except errors.KafkaError:
            self._leave_group()
            raise
        return {
            frozenset(TopicPartition(topic, number) for topic in config.input_topics)
            for number in numbers
        }

    def _check_partition_counts(self, partitions: frozenset[PartitionId]) -> None:
        counts = Counter(topic for topic, _ in partitions)
        if self._config.group and len(set(counts.values())) > 1:
            actual = " and ".join(f"{topic!r} has {counts[topic]}" for topic in sorted(counts))
            raise RunError(
                "a group requires topic and label_topic to be co-partitioned by id, "
                f"but {actual} partitions. Use a single consumer"
            )

    def _leave_group(self) -> None:
        if self._membership:
            self._membership.close()
            self._membership = None

    def _commit_checkpoints(self, session: Session) -> float:
        """Commit, and return the monotonic time of the next checkpoint."""
        self._directory.check_target_seen(_MAX_RECORDS_WITHOUT_TARGET)
        save_seconds = session.commit_checkpoints()
        interval = max(self._config.checkpoint_seconds, _INTERVAL_TO_SAVE_RATIO * save_seconds)
        return time.monotonic() + min(interval, self._max_checkpoint_seconds)

    def _update_gauges(self, session: Session, partitions: frozenset[PartitionId]) -> None:
        """Measure the lag and the model. `loss` and `unseen` keep their values without new data."""
        lag, now = session.compute_lag(session.source.fetch_end_offsets(partitions)), time.time()
        event_times = [decoded.effective_time for decoded in session.recent_messages]
        event_time = statistics.median_high(event_times or [now])  # robust to one wrong timestamp
        losses = session.single_processor.losses if session.single_processor else ()
        joiner_counts: Counter[str] = Counter()
        for joiner in session.get_joiners().values():
            joiner_counts.update({"waiting": len(joiner)} | joiner.counts)
        self._gauges = Progress(
            lag=lag,
            lag_seconds=max(now - event_time, 0.0) if lag else 0.0,
            loss=statistics.fmean(losses) if losses else self._gauges.loss,
            unseen=_collect_unseen_rates(session) or self._gauges.unseen,
            joiner=dict(joiner_counts),
        )

    def _report_progress(self, message_count: int, start_time: float) -> Progress:
        self._last_report_time, self._messages_since_report = time.monotonic(), 0
        progress = dataclasses.replace(
            self._gauges,
            records=self._counts["records"],
            learned=self._counts["learned"],
            dead_letters=self._counts["dead_letters"],
            tombstones=self._counts["tombstones"],
            per_second=message_count / (self._last_report_time - start_time),
        )
        self._config.report(progress)
        return progress

    def _handle_retriable_error(self, error: Exception) -> None:
        """Retry outages without limit, and other errors until `_MAX_ATTEMPTS` commit nothing."""
        committed_count = self._counts["records"]
        self._failure_counts[committed_count] += not isinstance(error, _OUTAGE_ERRORS)
        is_permanent = isinstance(error, _PERMANENT_ERRORS) or _is_authorization_error(error)
        if is_permanent or self._failure_counts[committed_count] >= _MAX_ATTEMPTS:
            raise RunError(self._format_error(error)) from None
        log.warning("%s; retrying from the last checkpoint", self._format_error(error))
        self._stop_event.wait(_RETRY_DELAY_SECONDS)

    def _format_error(self, error: Exception) -> str:
        config, text = self._config, str(error)
        if isinstance(error, errors.KafkaTimeoutError):
            text = f"the Kafka broker at {config.bootstrap} does not respond ({text})"
        if _is_authorization_error(error):
            permissions = [
                *(f"Read on the topic {topic!r}" for topic in config.input_topics),
                *(f"Write on the topic {topic!r}" for topic in config.output_topics),
                f"Read on the group {config.group or 'streamenc-*'!r}",
                "Write on the transactional ids 'streamenc-*'",
            ]
            text = f"Kafka denies access ({text}). The runner needs {', '.join(permissions)}"
        return self._cluster.client_config.redact_secrets(text)


def _collect_unseen_rates(session: Session) -> dict[str, float]:
    """Return each field's rate of unseen categories over all shards, and reset their samplers."""
    unseen_counts, total_counts = Counter[str](), Counter[str]()
    for shard in session.shards.values():
        sampler, shard.processor.unseen_sampler = shard.processor.unseen_sampler, UnseenSampler()
        unseen_counts.update(sampler.unseen_counts)
        total_counts.update(sampler.total_counts)
    return {name: unseen_counts[name] / total_counts[name] for name in total_counts}


def _is_authorization_error(error: Exception) -> bool:
    # The client often wraps one in a plain `KafkaError`, which keeps only the class name.
    return isinstance(error, errors.AuthorizationError) or "AuthorizationFailed" in str(error)
