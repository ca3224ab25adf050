"""The parameters of a runner."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field

from river import base

from streamenc.core.errors import InputError, format_value
from streamenc.core.names import InputName
from streamenc.core.times import to_epoch_seconds
from streamenc.core.types import Estimator, Value
from streamenc.joiner import LabelJoiner
from streamenc.kafka.models import find_named_fields, find_time_field
from streamenc.kafka.progress import Progress, log_progress
from streamenc.kafka.snapshots import Snapshot, is_untrained
from streamenc.kafka.validation import check_fields, check_mergeable
from streamenc.state.files import PathLike

_NAME_PARAMETERS = "bootstrap", "topic", "label_topic", "output_topic", "dead_letter_topic", "group"
_POSITIVE_PARAMETERS = "checkpoint_seconds", "max_record_bytes", "report_seconds"


@dataclass(eq=False)
class RunnerConfig:
    """The parameters that `Runner` documents, validated as far as possible without a broker.

    Attributes:
        joiner: `model` if it is a `LabelJoiner`, or else None.
        pipeline: The encoder or pipeline, without any joiner around it.
        start_time: `start` in epoch seconds, or None for "earliest" and "latest".
        excluded_fields: The id and time fields of a joiner's events, unless an encoder names them.
            As in `replay`, they are not encoded.
        initial_snapshot: The model that a new state starts from.
    """

    model: Estimator | LabelJoiner
    _: KW_ONLY
    bootstrap: str
    topic: str
    state: PathLike
    target: str | None = None
    label_topic: str | None = None
    id_field: str | None = None
    time_field: InputName | None = None
    output_topic: str | None = None
    dead_letter_topic: str | None = None
    start: Value = "earliest"
    group: str | None = None
    decoder: Callable[[bytes], Mapping[str, Value]] | None = None
    client: Mapping[str, object] = field(default_factory=dict, repr=False)
    checkpoint_seconds: float = 1.0
    max_record_bytes: int = 2**20
    skip_lost: bool = False
    change_settings: bool = False
    report: Callable[[Progress], object] = log_progress
    report_seconds: float = 5.0

    def __post_init__(self) -> None:
        self.joiner = self.model if isinstance(self.model, LabelJoiner) else None
        self.pipeline: Estimator = self.model if self.joiner is None else self.joiner.encoder
        self._check_values()
        self.start_time = self._parse_start()
        self._check_joiner_parameters()
        check_fields(self.pipeline, self.target)
        if self.time_field is None:
            self.time_field = find_time_field(self.pipeline)
        ordering_fields = set() if self.joiner is None else {self.id_field, self.time_field}
        self.excluded_fields = ordering_fields - find_named_fields(self.pipeline)
        if self.group:
            self._check_group_model()
        self.initial_snapshot = Snapshot.from_model(self.model)

    @property
    def input_topics(self) -> list[str]:
        """The topics to read. In a group, partitions with the same number feed the same state."""
        return [self.topic, self.label_topic] if self.label_topic else [self.topic]

    @property
    def output_topics(self) -> list[str]:
        return [topic for topic in (self.output_topic, self.dead_letter_topic) if topic]

    @property
    def needs_pickle(self) -> bool:
        return self.initial_snapshot.pickle_bytes is not None

    def _check_values(self) -> None:
        if not isinstance(self.pipeline, base.Estimator):
            raise ValueError(
                f"model must be an encoder or a river model; got {format_value(self.model)}"
            )
        for name in _NAME_PARAMETERS:
            if getattr(self, name) == "":
                raise ValueError(f"{name} must not be empty")
        for name in _POSITIVE_PARAMETERS:
            if not (value := getattr(self, name)) > 0:
                raise ValueError(f"{name} must be positive; got {format_value(value)}")
        topics = self.input_topics + self.output_topics
        if len(set(topics)) < len(topics):
            raise ValueError(
                "topic, label_topic, output_topic and dead_letter_topic must all differ; "
                f"got {format_value(topics)}"
            )

    def _parse_start(self) -> float | None:
        try:
            return None if self.start in ("earliest", "latest") else to_epoch_seconds(self.start)
        except InputError as error:
            raise ValueError(f"start must be 'earliest', 'latest' or a time: {error}") from None

    def _check_joiner_parameters(self) -> None:
        if self.joiner is None:
            if self.label_topic is not None or self.id_field is not None:
                raise ValueError(
                    "label_topic and id_field require a LabelJoiner as the model, "
                    "whose timeout sets how long an event waits for its label"
                )
        elif None in (self.label_topic, self.id_field, self.target):
            raise ValueError("a LabelJoiner requires label_topic, id_field and target")
        elif self.id_field == self.target:
            raise ValueError(f"id_field and target must differ; both are {self.target!r}")

    def _check_group_model(self) -> None:
        check_mergeable(self.pipeline)
        if not is_untrained(self.pipeline) or (self.joiner is not None and len(self.joiner)):
            raise ValueError(
                "a group must start from an untrained encoder, or its records would be counted "
                "once per partition. Merge the earlier state with the group's afterwards"
            )
