"""The outputs of valid records, and the dead letters of invalid ones."""

import codecs
import json
import logging
import pickle

import pytest
from kafka_harness import encode_offline, get_summary, make_encoder, make_sales
from river import compose

import streamenc as se
from streamenc.encoders.base import find_encoders
from streamenc.kafka import load_state


def test_outputs_equal_an_offline_loop_and_keep_their_keys(harness):
    harness.send_sales(600)
    reports = []
    progress = harness.run_to_end(report=reports.append, report_seconds=0.001)
    assert (progress.records, progress.learned, progress.lag) == (600, 600, 0)
    assert reports[0].lag > 0
    assert max(report.per_second for report in reports) > 0
    assert harness.run_to_end().records == 0
    harness.assert_exactly_once()
    for message in harness.read_messages(harness.output_topic):
        assert int(message.key) == json.loads(message.value)["id"]


def test_passthrough_fields_keep_every_digit(harness):
    numbers = (
        b'"big":123456789012345678901234567890,"fine":[0.12345678901234567890123,1e400],"n":null'
    )
    with_surrogate = numbers + b',"unpaired":["\\ud83d"]'
    harness.send_values(
        [b'{"city":"A",%b}' % numbers, codecs.BOM_UTF8 + b'{"city":"\\ud83d",%b}' % with_surrogate]
    )
    harness.run_to_end(se.CountEncoder("city", unknown="nan"))
    outputs = [message.value for message in harness.read_messages(harness.output_topic)]
    assert outputs == [b'{%b,"city:count":null}' % fields for fields in (numbers, with_surrogate)]


def test_unlabelled_record_is_encoded_but_not_learned(harness):
    labelled = make_sales(20)
    unlabelled = [{"id": 20, "city": "A"}, {"id": 21, "city": "A", "sold": None}]
    harness.send_values(labelled + unlabelled, partition=0)
    assert harness.run_to_end().learned == 20
    offline_encoder = make_encoder()
    encode_offline(offline_encoder, labelled)
    assert get_summary(load_state(harness.state)) == get_summary(offline_encoder)
    assert harness.read_outputs()[20] == {"id": 20} | offline_encoder.transform_one({"city": "A"})


def test_unsupervised_parts_learn_unlabelled_records(harness):
    records = [{"id": index, "city": "A"} for index in range(4)]
    records[0]["sold"] = 1
    harness.send_values(records, partition=0)
    assert harness.run_to_end(se.CountEncoder("city") + se.TargetEncoder("city")).learned == 1
    assert [output["city:count"] for output in harness.read_outputs()] == [0, 1, 2, 3]
    features = load_state(harness.state).transform_one({"city": "A"})
    assert features == {"city:count": 4, "city:mean": 1}


def test_count_encoder_needs_no_label_and_does_not_encode_the_target(harness):
    harness.send_values([{"id": 0, "sold": 1}, {"id": 0}], partition=0)
    harness.run_to_end(se.CountEncoder())
    assert harness.read_outputs() == [{"sold": 1, "id:count": 0}, {"id:count": 1}]


CAUSE_BY_INVALID_VALUE = {
    b"": "not JSON",
    b'{"city": "A"': "not JSON",
    b'{"city": "\xff"}': "not JSON",
    b'{"city": "A", "sold": NaN}': "not JSON",
    pickle.dumps({"city": "A", "sold": 1}): "not JSON",
    b"[1]": "not an object",
    b"null": "not an object",
    b'{"city": "A", "sold": "yes"}': "label",
    b'{"city": {"a": 1}, "sold": 1}': "dict",
    b'{"city": "A", "sold": 1, "city:mean": 2}': "'city:mean'",
    b'{"sold": 1, "a":' + b"[" * 64 + b"]" * 64 + b"}": "too deep",
    b"[" * 200_000: "too deep",
}


def test_invalid_records_become_dead_letters_and_tombstones_are_skipped(harness):
    deepest_valid = json.loads("[" * 63 + "]" * 63)
    valid_record = {"id": 0, "city": "B", "sold": 1, "a": deepest_valid}
    harness.send_values([*CAUSE_BY_INVALID_VALUE, None, valid_record])
    progress = harness.run_to_end()
    assert progress.dead_letters == len(CAUSE_BY_INVALID_VALUE)
    assert progress.tombstones == harness.count_learned() == 1
    assert [output["a"] for output in harness.read_outputs()] == [deepest_valid]
    pairs = zip(harness.read_dead_letters(), CAUSE_BY_INVALID_VALUE, strict=True)
    for offset, (letter, value) in enumerate(pairs):
        assert CAUSE_BY_INVALID_VALUE[value] in letter["cause"]
        assert (letter["key"], letter["value"]) == (b"raw", value)
        assert (letter["topic"], letter["partition"]) == (harness.topic, "0")
        assert int(letter["offset"]) == offset


def test_oversized_inputs_and_outputs_are_not_learned(harness):
    harness.topic = harness.create_topic(3, max_message_bytes=2**22)
    harness.output_topic = harness.create_topic(max_message_bytes=5000)
    records = make_sales(300)
    oversized = [{"id": 0, "city": "A", "sold": 1, "pad": "x" * size} for size in (4950, 2**21)]
    harness.send_values(records[:150] + oversized + records[150:], partition=0)
    harness.run_to_end()
    offline_encoder = make_encoder()
    assert harness.read_outputs() == encode_offline(offline_encoder, records)
    assert get_summary(load_state(harness.state)) == get_summary(offline_encoder)
    for letter, record in zip(harness.read_dead_letters(), oversized, strict=True):
        assert "too large" in letter["cause"]
        assert int(letter["size"]) == len(json.dumps(record))
        assert json.dumps(record).encode().startswith(letter["value"])


def test_logs_an_escaped_cause_without_a_dead_letter_topic(harness, caplog):
    def reject_value(value):
        raise ValueError(value.decode())

    harness.send_values([b"\x1b[31m\n%s"])
    with caplog.at_level(logging.WARNING):
        assert harness.run_to_end(decoder=reject_value, dead_letter_topic=None).dead_letters == 1
    expected = rf"bad record at {harness.topic} partition 0 offset 0: ValueError: \x1b[31m\n%s"
    assert expected in caplog.messages


def test_connection_error_in_the_decoder_loses_no_record(harness):
    def raise_connection_error(value):
        raise ConnectionError("the schema registry is down")

    harness.send_sales(30)
    with pytest.raises(ConnectionError):
        harness.run_to_end(decoder=raise_connection_error)
    harness.run_to_end(decoder=json.loads)
    harness.assert_exactly_once()


def test_skips_aborted_input(harness):
    with harness.create_producer(transactional_id=harness.topic) as producer:
        producer.init_transactions()
        for end_transaction in producer.commit_transaction, producer.abort_transaction:
            producer.begin_transaction()
            producer.send(harness.topic, b'{"city": "A", "sold": 1}', partition=0).get()
            end_transaction()
    harness.read_messages(harness.topic)  # waits until the broker has completed both transactions
    harness.run_to_end()
    assert harness.count_learned() == 1


def test_union_encodes_each_member_in_its_own_order_and_rejects_atomically(harness):
    parts = se.LabelEncoder("shop"), se.WoEEncoder("city"), se.CountEncoder("shop")
    records, invalid_record = make_sales(60), {"id": 0, "shop": "new", "sold": 7}
    harness.send_values([*records[:30], invalid_record, *records[30:]], partition=0)
    union = compose.TransformerUnion(*parts, compose.Select("id"))
    assert harness.run_to_end(union).dead_letters == 1
    part_outputs = zip(*[encode_offline(part, records) for part in parts], strict=True)
    assert harness.read_outputs() == [codes | woe | counts for codes, woe, counts in part_outputs]
    loaded_parts = find_encoders(load_state(harness.state))
    assert list(map(get_summary, loaded_parts)) == list(map(get_summary, parts))


def test_new_state_starts_from_a_copy_of_a_trained_encoder(harness):
    encoder = make_encoder()
    encode_offline(encoder, make_sales(40, first_id=1000))
    initial_bytes = se.dumps(encoder)
    harness.send_sales(30)
    harness.run_to_end(encoder)
    harness.run_to_end(encoder)
    assert harness.count_learned() == 70
    assert se.dumps(encoder) == initial_bytes


@pytest.mark.parametrize(
    "encoder",
    [
        se.HashingEncoder(["shop", "city"]),
        se.OneHotEncoder(["shop", "city"]),
        se.TableEncoder(["shop", "city"]),
        se.CountEncoder(["shop", "city"], half_life=10, time="id"),
    ],
    ids=["hashing", "one-hot", "table", "event time"],
)
def test_each_encoder_family_resumes_from_its_checkpoint(harness, encoder):
    for first_id in 0, 20:
        harness.send_values(make_sales(20, first_id), partition=0)
        harness.run_to_end(encoder.clone())
    expected = encode_offline(encoder.clone(), harness.sent_records)
    assert harness.read_outputs() == json.loads(json.dumps(expected))
