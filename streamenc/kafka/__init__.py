"""Learn from a Kafka topic, and produce encodings or predictions, exactly once.

The Kafka client is first imported by `Runner.run`, so a state directory can be loaded without it.
"""

from streamenc.kafka.errors import RunError
from streamenc.kafka.loading import load_model, load_state
from streamenc.kafka.progress import Progress
from streamenc.kafka.runner import Runner

__all__ = ["Progress", "RunError", "Runner", "load_model", "load_state"]
