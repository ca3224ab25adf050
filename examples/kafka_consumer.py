"""Predicts each flight's delay, and learns its label on arrival. It is safe to kill and restart.

usage: kafka_consumer.py STATE_DIRECTORY [--stop-at-end]
"""

import os
import sys

import streamenc as se
from streamenc.kafka import Runner, load_model

encoder = se.WoEEncoder(["carrier", "flight", "tailnum", "origin", "dest", "hour"])
Runner(
    se.LabelJoiner(encoder | se.LinearClassifier(bits=10), timeout="12h", default=False),
    bootstrap=os.environ["STREAMENC_KAFKA"],
    topic="flights",
    label_topic="flights-landed",
    id_field="id",
    time_field="t",
    target="late",
    output_topic="flights-scored",
    dead_letter_topic="flights-bad",
    state=sys.argv[1],
    report=print,
    report_seconds=2,
).run(stop_at_end="--stop-at-end" in sys.argv)

model = load_model(sys.argv[1]).encoder
for hour in 6, 19:
    probability = model.predict_proba_one({"carrier": "EV", "origin": "EWR", "hour": hour})[True]
    print(f"ExpressJet from Newark at {hour}:00 is late with probability {probability:.0%}.")
