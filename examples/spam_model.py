"""The spam filter: several hashed views of a message, and a linear model with a replay buffer."""

import email.message
import io
import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from mail_reading import Message, normalize_whitespace, parse_message
from river import base

import streamenc as se


class View(NamedTuple):
    """One group of features: a `TextHasher` over one part of a message."""

    part: str  # a field of `Message`, or "length"
    max_length: int  # in characters
    weight: float
    hasher_parameters: Mapping[str, object] = frozendict()


WORD_NGRAMS = frozendict(ngram_range=(1, 2))
CHAR_NGRAMS = frozendict(ngram_range=None, char_ngram_range=(4, 4))
SHAPE_NGRAMS = frozendict(ngram_range=None, char_ngram_range=(2, 4), shapes=True)
MAX_TEXT_LENGTH = 10_000
MAX_HEADERS_LENGTH = 4000

# The names are keys in model files, and a view's position is its hash seed.
VIEWS = frozendict(
    {
        "words": View("text", MAX_TEXT_LENGTH, 1.0, WORD_NGRAMS),
        "spelling": View("text", 2000, 0.6, CHAR_NGRAMS),
        "shapes": View("text", 2000, 0.8, SHAPE_NGRAMS),
        "length": View("length", 2, 0.4),
        "header words": View("headers", MAX_HEADERS_LENGTH, 1.0, WORD_NGRAMS),
        "header spelling": View("headers", 3000, 1.0, CHAR_NGRAMS),
        "tags": View("tags", 5000, 0.5),
    }
)
IS_SPAM_BY_LABEL = frozendict({True: True, False: False, "spam": True, "ham": False})
CLASSIFIER_PARAMETERS = frozendict(rate=0.35, margin=8)
FEATURE_NORM = 6  # the L2 norm of every message's feature vector
TEMPERATURE = 2  # divides the log-odds, which the margin inflates
HAM_BIAS = 0.5  # subtracted from the log-odds: a false positive costs more than a false negative

# The element type and the limits of the replay buffers.
FEATURE_DTYPE = np.dtype([("slot", "<u4"), ("value", "<f2")])
MAX_FEATURES_PER_MESSAGE = 2000
MAX_FEATURES_PER_CLASS = 4_000_000
MAX_MESSAGES_PER_CLASS = 5000


class SpamFilter(base.Classifier):
    """A river classifier of messages, whose label is `True` or "spam", or `False` or "ham".

    A message is a string, a mail as bytes or an `email` object, or a record with one of these.
    A linear model that learns only spam for a while classifies everything as spam. So the filter
    buffers the hashed features of earlier messages, and replays those of the other class.

    Args:
        bits: The hashers and the model have 2**bits slots.
        field: The record's field that holds the message.
        weights: Overrides for the weights of `VIEWS`, by name.
    """

    def __init__(self, bits=20, field="text", weights=None):
        # The attribute names are keys in model files, pickles and Kafka checkpoints.
        self.bits, self.field, self.weights = bits, field, weights
        self.model = se.LinearClassifier(bits, **CLASSIFIER_PARAMETERS)
        # With a seed per view, a word has different slots in a header and in the body.
        self.hashers = {
            name: se.TextHasher("text", bits, idf=True, seed=seed, **view.hasher_parameters)
            for seed, (name, view) in enumerate(VIEWS.items())
        }
        self.kept = [[], []]  # the replay buffers, indexed by `is_spam`
        self.seen = [0, 0]  # the message counts, indexed by `is_spam`
        self.run = 0  # the length of the current run of spam or, if negative, of ham
        self.may_relearn = True  # whether `_retrain_model` is allowed

    def score(self, x):
        """Return the probability that the message `x` is spam."""
        features = make_feature_dict(*self._extract_features(self._get_message(x)))
        probabilities = self.model.predict_proba_one(features)
        spam, ham = (probabilities[label] ** (1 / TEMPERATURE) for label in (True, False))
        return spam / (spam + ham * math.exp(HAM_BIAS))

    def predict_proba_one(self, x):
        score = self.score(x)
        return {False: 1 - score, True: score}

    def learn_one(self, x, y):
        if y not in list(IS_SPAM_BY_LABEL):  # a list, since `y` may be unhashable
            raise se.InputError(f"the label is {y!r:.80}; expected 'spam', 'ham' or a boolean")
        is_spam = IS_SPAM_BY_LABEL[y]
        slots, values = self._extract_features(self._get_message(x), learn=True)
        self.model.learn_one(make_feature_dict(slots, values), is_spam)
        self.seen[is_spam] += 1
        rng = np.random.default_rng(self.seen)
        self._buffer_example(slots, values, is_spam, rng)
        self._replay_examples(is_spam, rng)

    def explain(self, x):
        """Return each word and header with its contribution to the log-odds, in descending order.

        A slot's contribution is divided among the words and headers that hash to it in isolation.
        """
        message = self._get_message(x)
        features = make_feature_dict(*self._extract_features(message))
        log_odds = self.model.explain_one(features, True)
        words = message.text[:MAX_TEXT_LENGTH].split()
        headers = message.headers[:MAX_HEADERS_LENGTH].splitlines()
        fragments = {word: Message(word) for word in words}
        fragments |= {header: Message("", header) for header in headers}
        slots_by_text = {
            text: self._extract_features(fragment)[0].tolist()
            for text, fragment in fragments.items()
        }
        slot_counts = Counter(slot for slots in slots_by_text.values() for slot in slots)
        contributions = {
            text: sum(log_odds.get(slot, 0) / slot_counts[slot] for slot in slots) / TEMPERATURE
            for text, slots in slots_by_text.items()
        }
        return sorted(contributions.items(), key=lambda item: -item[1])

    def _get_message(self, x):
        if isinstance(x, dict) and self.field not in x:
            raise se.InputError(f"the record has no field {self.field!r}, only {list(x)!r:.200}")
        x = x[self.field] if isinstance(x, dict) else x
        if isinstance(x, email.message.Message):
            x = x.as_bytes()
        if isinstance(x, bytes):
            return parse_message(io.BytesIO(x))
        if isinstance(x, str):
            return Message(normalize_whitespace(x))
        if not isinstance(x, Message):
            raise se.InputError(f"the message is {x!r:.80}; expected str, bytes or an email object")
        return x

    def _extract_features(self, message, learn=False):
        """Return the sorted slots and their values. `learn` updates the document frequencies."""
        length = min(len(message.text), MAX_TEXT_LENGTH)
        parts = message._asdict() | {"length": str(int(2 * math.log2(length))) if length else ""}
        slots, values = [], []
        for name, hasher in self.hashers.items():
            view = VIEWS[name]
            encode = hasher.learn_transform_one if learn else hasher.transform_one
            features = encode(parts[view.part][: view.max_length])
            weight = (self.weights or {}).get(name, view.weight) / math.sqrt(len(features) or 1)
            slots.append(np.fromiter(features, int))
            values.append(weight * np.fromiter(features.values(), float))
        unique_slots, inverse = np.unique(np.concatenate(slots), return_inverse=True)
        sums = np.bincount(inverse, np.concatenate(values))
        return unique_slots, FEATURE_NORM * sums / (math.hypot(*sums.tolist()) or 1)

    def _buffer_example(self, slots, values, is_spam, rng):
        """Buffer a sample of the features. When full, evict the easiest of four random examples."""
        sampling_rate = min(MAX_FEATURES_PER_MESSAGE / max(len(slots), 1), 1)
        mask = rng.random(len(slots)) < sampling_rate
        buffer = self.kept[is_spam]
        buffer.append(pack_features(slots[mask], values[mask] / sampling_rate))

        def compute_error(index):
            return self.model.predict_proba_one(unpack_features(buffer[index]))[not is_spam]

        while (
            len(buffer) > MAX_MESSAGES_PER_CLASS or sum(map(len, buffer)) > MAX_FEATURES_PER_CLASS
        ):
            del buffer[min(rng.integers(len(buffer), size=4), key=compute_error)]

    def _replay_examples(self, is_spam, rng):
        """Learn buffered examples of the other class, or retrain after a long run of one class."""
        other_buffer = self.kept[not is_spam]
        self.run = max(self.run, 0) + 1 if is_spam else min(self.run, 0) - 1
        is_long_run = abs(self.run) > max(30, 0.15 * sum(map(len, self.kept)))
        if other_buffer and is_long_run and self.may_relearn:
            self._retrain_model(rng)
        elif other_buffer:
            # A minority example replays several majority examples, or most would never be sampled.
            replay_count = min(math.ceil(self.seen[not is_spam] / self.seen[is_spam]), 4)
            for index in rng.integers(len(other_buffer), size=replay_count):
                self.model.learn_one(unpack_features(other_buffer[index]), not is_spam)

    def _retrain_model(self, rng):
        """Train a new model for two shuffled epochs over both replay buffers."""
        examples = [(features, label) for label in (False, True) for features in self.kept[label]]
        model = self.model.clone()
        for index in [*rng.permutation(len(examples)), *rng.permutation(len(examples))]:
            features, label = examples[index]
            model.learn_one(unpack_features(features), label)
        self.model, self.run = model, 0


def make_feature_dict(slots, values):
    return dict(zip(slots.tolist(), values.tolist(), strict=True))


def pack_features(slots, values):
    features = np.empty(len(slots), FEATURE_DTYPE)
    features["slot"], features["value"] = slots, values
    return features


def unpack_features(features):
    return make_feature_dict(features["slot"], features["value"])
