"""The synthetic data behind the fixtures. Changing an existing value invalidates them."""

import dataclasses
import datetime as dt
import random

# With a half-life of 3 records or of an hour, release 0.1 rescaled its sums every 384 records:
# three times before it saved, and once more during the continuation.
TRAINING_COUNT = 1500
CONTINUATION_COUNT = 100
INTERVAL_SECONDS = 1200
START_TIME = 3700 * 384 * INTERVAL_SECONDS
LABEL_DELAY = 6  # in records

SIZES = ["small", "medium", "large"]
GRADES = ["low", "fair", "high"]
CITIES = ["Oslo", "Rome", "Zürich", "Lima"]
NOTES = ["gift card", "late delivery", "Gift wrap please", "refund", "card was late"]
LABEL_NAMES = "sold", "outcome", "grade", "spend"
HAM_WORDS = ["train", "lunch", "notes", "meeting", "late", "report", "see", "you", "now", "free"]
SPAM_WORDS = ["WINNER!", "prize", "$500", "cheap", "pills", "claim", "see", "you", "now", "free"]


def choose_item(generator, items):
    """Replace `generator.choice`: only `random()` is stable across Python versions."""
    return items[int(generator.random() * len(items))]


def make_sale(index):
    """Return a record and its labels, by label name."""
    generator = random.Random(index)
    shop = min(int((1 - generator.random()) ** -1.3), 40)
    size, city = choose_item(generator, SIZES), CITIES[shop % 4]
    time = START_TIME + INTERVAL_SECONDS * index + int(generator.random() * 600)
    x = {
        "shop": f"s{shop}",
        "city": city,
        "size": size,
        "till": choose_item(generator, [101, 102, 205]),
        "price": choose_item(generator, [0.5, 2.25, 9.95, 12.0, 149.99, -3.5]),
        "age": choose_item(generator, range(18, 70)),
        "day": dt.datetime(
            2024, *[choose_item(generator, values) for values in ([1, 2], [5, 6, 7], [9, 18])]
        ),
        "note": choose_item(generator, NOTES),
        "tags": [choose_item(generator, "abc"), choose_item(generator, "cde")],
        "t": time,
    }
    if generator.random() < 0.1:
        del x[choose_item(generator, ["size", "price", "day", "note"])]
    if generator.random() < 0.05:
        x["city"] = None
    risk = 0.15 + 0.45 * ((size == "small") == (shop % 2 == 0)) + 0.2 * (city == "Rome")
    sold = int(generator.random() < risk)
    grade = GRADES[int(1.2 * risk + 2 * generator.random())]
    labels = sold, ["won", "lost"][sold], grade, round(100 * risk + 40 * generator.random(), 2)
    return x, dict(zip(LABEL_NAMES, labels, strict=True))


def make_extra_fields(index, labels):
    """Return fields that exercise type inference, binning and distinct counts."""
    generator = random.Random(-1 - index)
    fields = {
        "amount": round(labels["spend"] * (0.5 + generator.random()), 3),
        "score": int(30 * generator.random() + 12 * labels["sold"]),
        "rating": int(4 * generator.random() + 2 * labels["sold"]),
        "account": int(600 * generator.random() + 500 * labels["sold"]),
        "visitor": f"v{int(50_000 * generator.random())}",
        "opened": f"2023-{1 + index % 3:02}-{1 + index % 5:02}",
        "closed": f"{1 + index % 4:02}/{1 + index % 3:02}/2023",
        "review": " ".join(choose_item(generator, HAM_WORDS) for _ in range(3)),
        'odd: "name"': choose_item(generator, ["a,b", "[c]", "d:e", "é"]),
    }
    # This field first occurs during the continuation.
    return fields | {"coupon": f"c{index % 3}"} if index >= TRAINING_COUNT + 20 else fields


@dataclasses.dataclass(frozen=True)
class Stream:
    """A variant of the sales stream. The attribute names are keys in the recordings.

    Attributes:
        label: One of `LABEL_NAMES`.
        columns: The fields to keep, which may include extra fields. By default, those of a sale.
        learned: The number of records that were learned before the state was saved.
        continuation_count: The number of records to learn after the state is loaded.
        time_jump: A start index, a stop index, and the seconds to add to timestamps in that range.
    """

    label: str = "sold"
    columns: list[str] | None = None
    learned: int = TRAINING_COUNT
    continuation_count: int = CONTINUATION_COUNT
    time_jump: tuple[int, int, int] = (0, 0, 0)

    @property
    def stop(self):
        return self.learned + self.continuation_count

    def make_example(self, index):
        x, labels = make_sale(index)
        jump_start, jump_stop, jump_seconds = self.time_jump
        if jump_start <= index < jump_stop:
            x["t"] += jump_seconds
        if self.columns:
            x |= make_extra_fields(index, labels)
        return self.select_columns(x), labels[self.label]

    def make_examples(self, start, stop):
        return [self.make_example(index) for index in range(start, stop)]

    def make_probes(self, start):
        """Return six records from index `start`, one of unseen categories, and an empty one."""
        records = [x for x, _ in self.make_examples(start, start + 6)]
        unseen = dict.fromkeys(["shop", "city", "size", "note"], "new") | {"price": 77.7, "till": 9}
        empty = {name: value for name, value in records[-1].items() if name == "t"}
        return [*records, self.select_columns(records[-1] | unseen), empty]

    def select_columns(self, x):
        return {name: x[name] for name in self.columns or x if name in x}


def make_rows(start, stop):
    """Return complete rows that CSV and JSON can represent, with the label as a field."""
    rows = []
    for index, (x, sold) in enumerate(Stream().make_examples(start, stop), start):
        categories = {name: x.get(name) or "none" for name in ("shop", "city", "size")}
        limit = [35000.0, 1200.0, 0.5][x["age"] % 3]
        rows.append({"id": index, **categories, "limit": limit, "t": x["t"], "sold": sold})
    return rows


def get_label_time(index):
    """Return the time at which a row's label arrives: a second before a later row."""
    return make_sale(index + LABEL_DELAY)[0]["t"] - 1


def make_messages(start, stop):
    """Return labelled texts. Indices 40 to 79 are all spam, which makes the filter retrain."""
    messages = []
    for index in range(start, stop):
        generator, is_spam = random.Random(index), 40 <= index < 80 or index % 3 == 1
        words = [choose_item(generator, SPAM_WORDS if is_spam else HAM_WORDS) for _ in range(5)]
        messages.append({"label": "spam" if is_spam else "ham", "text": " ".join(words)})
    return messages
