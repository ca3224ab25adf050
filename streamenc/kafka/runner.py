"""The public runner: starting and stopping a run, and serving its model to other threads."""

import contextlib
import gc
import signal
import threading
import time
from collections.abc import Iterator, Mapping

from streamenc.core.extras import require_extra
from streamenc.core.types import Estimator, Record, Value
from streamenc.kafka.config import RunnerConfig
from streamenc.kafka.progress import Progress
from streamenc.kafka.snapshots import Snapshot
from streamenc.kafka.state_directory import StateDirectory
lazy from streamenc.kafka.worker import Worker  # it imports the Kafka client

# At the default threshold, buffered messages trigger full collections that free nothing.
_GC_THRESHOLD = 50_000
# A loaded checkpoint is cached for at least this multiple of its load time, to bound the overhead.
_CACHE_TO_LOAD_RATIO = 10


class Runner(RunnerConfig):
    """Runs a topic through an encoder or a river pipeline, exactly once. See `docs/kafka.md`.

    Args:
        model: The initial state: an encoder, a pipeline, or a `LabelJoiner` around one. It is never
            modified.
        bootstrap: `HOST:PORT`, or several separated by commas.
        topic: The input topic.
        state: The directory of checkpoints, which `load_state` and `load_model` read.
        target: The field that holds the label.
        label_topic: For a joiner, the topic of labels. Each has the id and the target.
        id_field: For a joiner, the field that matches a label to its event.
        time_field: The field by which partitions are merged. By default, the encoder's `time`.
        output_topic: The topic for encodings or predictions.
        dead_letter_topic: The topic for rejected records. Without it, they are logged.
        start: Where a new state starts to read: `"earliest"`, `"latest"` or a time.
        group: The consumer group in which several workers share the partitions.
        decoder: Converts a message's bytes to a mapping. The default decodes JSON.
        client: Settings for kafka-python.
        checkpoint_seconds: The interval between commits.
        max_record_bytes: The size above which a message is rejected.
        skip_lost: Skip records that retention deleted before they were read.
        change_settings: Keep the stored state if the model's parameters have changed.
        report: Called periodically with a `Progress`.
        report_seconds: The interval between reports.

    Raises:
        ValueError: A parameter is invalid, or is incompatible with the model.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._stop_event = threading.Event()
        self._worker: Worker | None = None
        self._cached_pipeline: Estimator | None = None
        self._cache_expiry_time = 0.0
        self._cache_lock = threading.Lock()

    def run(self, stop_at_end: bool = False) -> Progress:
        """Process messages until `stop`, SIGTERM or Ctrl-C, and then commit.

        Args:
            stop_at_end: Also return on reaching the current end offsets of the input.

        Returns:
            The counts of the messages that this run committed.

        Raises:
            RunError: The run cannot continue without intervention. The state directory is
                consistent.
        """
        with require_extra("kafka"):
            worker_class = Worker  # resolves the lazy import
        try:
            with self._configure_process():
                self._worker = worker_class(self, stop_at_end, self._stop_event)
                return self._worker.run()
        finally:
            with self._cache_lock:
                self._worker = self._cached_pipeline = None
            self._stop_event.clear()

    def stop(self) -> None:
        """Make `run` commit and return. Any thread may call this."""
        self._stop_event.set()

    def transform_one(self, x: Mapping[str, Value]) -> Record:
        """Encode a record with the live state, without learning. Any thread may call this.

        In a group, and whenever no run is connected, it uses the latest checkpoints.

        Args:
            x: The record. Its target field is ignored.

        Returns:
            Its features. For a pipeline that ends in a model, these are the model's inputs.

        Raises:
            InputError: An encoder rejects the record.
            AttributeError: The model has no such method.
        """
        features: Record = self._call_model("transform_one", x)
        return features

    def predict_one(self, x: Mapping[str, Value]) -> Value:
        """Return the model's prediction. Threads and errors are as for `transform_one`.

        Args:
            x: The record. Its target field is ignored.
        """
        return self._call_model("predict_one", x)

    def predict_proba_one(self, x: Mapping[str, Value]) -> dict[Value, float]:
        """Return each class's probability. Threads and errors are as for `transform_one`.

        Args:
            x: The record. Its target field is ignored.
        """
        return dict(self._call_model("predict_proba_one", x))

    def _call_model(self, method_name: str, x: Mapping[str, Value]) -> Value:
        excluded_fields = self.excluded_fields
        x = {name: x[name] for name in x if name != self.target and name not in excluded_fields}
        worker = self._worker
        if processor := worker and worker.get_live_processor():
            with processor.lock:
                return getattr(processor.adapter.model, method_name)(x)
        with self._cache_lock:
            if self._cached_pipeline is None or time.monotonic() > self._cache_expiry_time:
                self._refresh_cache()
            return getattr(self._cached_pipeline, method_name)(x)

    def _refresh_cache(self) -> None:
        start_time = time.monotonic()
        self._cached_pipeline = StateDirectory(self).load_pipeline()
        if self._cached_pipeline is None:
            self._cached_pipeline = Snapshot.from_model(self.pipeline).restore()
        min_lifetime = _CACHE_TO_LOAD_RATIO * (time.monotonic() - start_time)
        self._cache_expiry_time = start_time + max(self.checkpoint_seconds, min_lifetime)

    @contextlib.contextmanager
    def _configure_process(self) -> Iterator[None]:
        """On the main thread, stop on SIGTERM and SIGINT, and raise the GC threshold."""

        def handle_signal(*_: object) -> None:
            # A second Ctrl-C raises KeyboardInterrupt immediately.
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self.stop()

        with contextlib.ExitStack() as cleanup:
            if threading.current_thread() is threading.main_thread():
                for number in signal.SIGTERM, signal.SIGINT:
                    cleanup.callback(signal.signal, number, signal.signal(number, handle_signal))
                if 0 < gc.get_threshold()[0] < _GC_THRESHOLD:
                    cleanup.callback(gc.set_threshold, *gc.get_threshold())
                    gc.set_threshold(_GC_THRESHOLD)
            yield
