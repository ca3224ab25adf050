"""Sends flights, and their later arrivals, to two topics of the broker at STREAMENC_KAFKA.

usage: kafka_producer.py [FLIGHT_COUNT]
"""

import json
import os
import sys

from flight_data import load_flights, load_times
from kafka import KafkaAdminClient, KafkaProducer

TOPICS = {"flights", "flights-landed", "flights-scored", "flights-bad"}

broker = os.environ["STREAMENC_KAFKA"]
flight_count = int(sys.argv[1]) if sys.argv[1:] else 100_000
departures, arrivals = [], []
for flight_id, ((flight, is_late), departure_time, arrival_time) in enumerate(
    zip(load_flights(flight_count), *load_times(flight_count), strict=True)
):
    departures.append(flight | {"id": flight_id, "t": departure_time})
    arrivals.append({"id": flight_id, "t": arrival_time, "late": is_late})
arrivals.sort(key=lambda arrival: arrival["t"])

with KafkaAdminClient(bootstrap_servers=broker) as admin:
    for topic in TOPICS.difference(admin.list_topics()):
        topic_config = {"num_partitions": 1, "replication_factor": 1}
        admin.create_topics({topic: topic_config}, wait_for_metadata=True)

with KafkaProducer(bootstrap_servers=broker, linger_ms=20) as producer:
    futures = [producer.send("flights", b"a record that is not JSON")]
    for topic, records in ("flights", departures), ("flights-landed", arrivals):
        futures += [producer.send(topic, json.dumps(record).encode()) for record in records]
    for future in futures:
        future.get()

print(f"Sent {len(departures):,} flights, their arrivals, and one invalid record.")
