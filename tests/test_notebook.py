"""The HTML representation of encoders."""

from xml.etree import ElementTree

import pytest
from river import compose

import streamenc as se


def parse_html(encoder):
    return ElementTree.fromstring(encoder._repr_html_().replace(" open>", ">").encode())


def get_table_rows(element):
    return [[cell.text for cell in row] for row in element.iter("tr")]


def test_sorts_categories_by_descending_count():
    encoder = se.TargetEncoder("city", smoothing=0)
    for city, label in [("Rome", 5), ("Oslo", 2), ("Oslo", 4), (None, 7)]:
        encoder.learn_one({"city": city}, label)
    assert get_table_rows(parse_html(encoder).find("details")) == [
        ["category", "count", "events", "rate", "value"],
        ["Oslo", "2", "6", "3", "3"],
        ["Rome", "1", "5", "5", "5"],
        ["(missing)", "1", "7", "7", "7"],
    ]


def test_keeps_bins_in_order():
    encoder = se.CountEncoder("age", bins={"age": [25, 40]})
    for age in 20, 30, 30, 50, 50, 50:
        encoder.learn_one({"age": age})
    assert [row[1] for row in get_table_rows(parse_html(encoder).find("details"))[1:]] == [
        "1",
        "2",
        "3",
    ]


def test_renders_each_part_of_a_union():
    union = se.OneHotEncoder("a") + se.AggregateEncoder("a", on="b") + se.HashingEncoder("a")
    union += se.TableEncoder() + compose.Select("b")
    assert "nothing yet" in union._repr_html_()
    union.learn_one({"a": "x", "b": 1.5}, 1)
    titles = [title.text for title in parse_html(union).iter("b")]
    assert titles == ["OneHotEncoder", "AggregateEncoder", "HashingEncoder", "TableEncoder"]


def test_escapes_names_and_categories():
    encoder = se.CountEncoder()
    encoder.learn_one({"<i>": "<script>&\x1b\ud800"})
    details = parse_html(encoder).find("details")
    assert details.find("summary").text == "<i>"
    assert get_table_rows(details)[1][0] == r"<script>&\x1b\ud800"


@pytest.mark.parametrize(("field_count", "record_count"), [(1, 500), (100, 30)])
def test_html_size_is_bounded(field_count, record_count):
    encoder = se.CountEncoder()
    for record in range(record_count):
        encoder.learn_one({f"f{field}": f"{record:a<500}" for field in range(field_count)})
    assert len(encoder._repr_html_()) < 25_000
    assert "more rows" in encoder._repr_html_()
