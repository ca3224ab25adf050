"""The input data of the benchmarks."""

import csv
import gzip
import json
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "examples"))

import flight_data


def read_rows(path):
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def load_flights(row_count=60_000):
    return flight_data.load_flights(row_count)


def load_amazon(data_directory):
    """Return records of nine integer fields, with their labels."""
    rows = [
        {name: int(value) for name, value in row.items()}
        for row in read_rows(data_directory / "amazon_access.csv.gz")
    ]
    return [(row, row.pop("ACTION")) for row in rows]


def load_criteo(data_directory):
    """Return records of 26 string fields, some of them empty, with their labels."""
    rows = read_rows(data_directory / "criteo_10k.csv.gz")
    return [
        ({name: value for name, value in row.items() if name[0] == "C"}, int(row["label"]))
        for row in rows
    ]


def sample_zipf_codes(row_count, category_count, rng):
    probabilities = 1 / np.arange(1, category_count + 1) ** 1.1
    return rng.choice(category_count, row_count, p=probabilities / probabilities.sum())


def make_synthetic_columns(row_count, field_count, category_count, value_type="strings"):
    """Return Zipf-distributed columns, and labels. The type "nulls" is strings with 20% None."""
    rng = np.random.default_rng(0)
    columns = {}
    for field in range(field_count):
        codes = (sample_zipf_codes(row_count, category_count, rng) * 7919 + 1000).tolist()
        values = codes if value_type == "integers" else [f"v{code}" for code in codes]
        if value_type == "nulls":
            null_mask = rng.random(row_count) < 0.2
            values = [
                None if is_null else value for value, is_null in zip(values, null_mask, strict=True)
            ]
        columns[f"f{field}"] = values
    return columns, (rng.random(row_count) < 0.2).astype(int)


def make_synthetic_stream(row_count, field_count, category_count, value_type="strings"):
    columns, labels = make_synthetic_columns(row_count, field_count, category_count, value_type)
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return list(zip(records, labels.tolist(), strict=True))


def copy_via_json(stream):
    """Return a copy whose strings have no cached hashes, like those that a consumer decodes."""
    return json.loads(json.dumps(stream))


def make_texts(data_directory):
    """Return lists of texts of several lengths and scripts, by name."""
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = ["".join(rng.choice(letters, rng.integers(2, 11))) for _ in range(50_000)]
    characters = [chr(0x4E00 + code) for code in range(3000)]
    chinese = ["".join(rng.choice(characters, 2)) for _ in range(20_000)]

    def generate_texts(vocabulary, word_count, text_count, separator=" "):
        codes = sample_zipf_codes(word_count * text_count, len(vocabulary), rng).reshape(
            text_count, word_count
        )
        return [separator.join([vocabulary[code] for code in row]) for row in codes]

    corpora = {
        "250 characters": generate_texts(words, 36, 5000),
        "a megabyte": generate_texts(words, 150_000, 3),
        "Chinese, spaced": generate_texts(chinese, 40, 3000),
    }
    if data_directory:
        corpora["SMS"] = [row["text"] for row in read_rows(data_directory / "sms_spam.csv.gz")]
    return corpora
