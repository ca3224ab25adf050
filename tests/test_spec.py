"""`Spec.describe_inputs` for each family of encoder."""

import pytest

import streamenc as se
from streamenc.core.inputs import Input, InputType

EVENT_TIME = Input("t", InputType.EVENT_TIME, is_encoded=False)
CASES = {
    "codes": (se.OneHotEncoder("a"), [Input("a", InputType.CATEGORY)]),
    "contrasts": (se.SumEncoder(categories={"a": [1, 2]}), [Input("a", InputType.CATEGORY)]),
    "hashed cross": (
        se.HashingEncoder([("a", "b")]),
        [Input("a", InputType.CATEGORY), Input("b", InputType.CATEGORY)],
    ),
    "text": (se.TextHasher("a"), [Input("a", InputType.TEXT)]),
    "counts": (
        se.CountEncoder("a", half_life="1d", time="t"),
        [Input("a", InputType.CATEGORY_OR_FLOAT), EVENT_TIME],
    ),
    "targets": (
        se.WoEEncoder(["a", "b"], numeric="a", categorical="b"),
        [Input("a", InputType.NUMBER), Input("b", InputType.CATEGORY)],
    ),
    "aggregates": (
        se.AggregateEncoder("a", on="b", stats="sum", time="t"),
        [Input("a", InputType.CATEGORY), Input("b", InputType.NUMBER, False), EVENT_TIME],
    ),
    "table": (
        se.TableEncoder(dates={"a": "%d/%m/%Y"}, texts="b", numeric="c"),
        [
            Input("a", InputType.DATE, date_format="%d/%m/%Y"),
            Input("b", InputType.TEXT),
            Input("c", InputType.NUMBER),
        ],
    ),
    "union": (
        se.OneHotEncoder("a") + se.LabelEncoder("a") + se.CountEncoder("a", numeric="a"),
        [Input("a", InputType.CATEGORY), Input("a", InputType.NUMBER)],
    ),
}


@pytest.mark.parametrize(("encoder", "expected"), CASES.values(), ids=CASES)
def test_describes_each_named_input_once_per_type(encoder, expected):
    inputs = encoder.spec.describe_inputs()
    assert set(inputs) == set(expected)
    assert len(inputs) == len(expected)


@pytest.mark.parametrize(
    ("encoder_type", "input_type"),
    [
        (se.OneHotEncoder, InputType.CATEGORY),
        (se.HashingEncoder, InputType.CATEGORY),
        (se.TargetEncoder, InputType.INFERRED),
        (se.TableEncoder, InputType.INFERRED),
    ],
)
def test_describes_further_names_only_without_fields(encoder_type, input_type):
    assert encoder_type().spec.describe_inputs(["z"]) == [Input("z", input_type)]
    assert [item.name for item in encoder_type("a").spec.describe_inputs(["z"])] == ["a"]


def test_event_time_is_not_described_as_encoded():
    assert se.CountEncoder(time="t").spec.describe_inputs(["t"]) == [EVENT_TIME]
