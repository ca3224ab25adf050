"""Rank encoders by their prequential loss in predicting late arrivals of real flights.

Usage: python examples/flights.py [departure|landing]

The argument is the time at which each label becomes known.
"""

import sys

from flight_data import FIELDS, load_flights, load_times

import streamenc as se
from streamenc.cli.ranking import rank, show_ranking
from streamenc.evaluation import Delay, Task

LABEL_TIMINGS = {
    "departure": "Each delay is taken as known at departure, which flatters every encoder.\n"
    "For labels that come on landing, run: python examples/flights.py landing",
    "landing": "Each delay is known on landing, and is learned only then.",
}


def main(row_count=60_000, label_timing="departure"):
    flights = load_flights(row_count)
    encoders = {
        "one-hot": se.OneHotEncoder(),
        "hashing": se.HashingEncoder(),
        "label": se.LabelEncoder(),
        "binary": se.BinaryEncoder(),
        "Helmert, small fields": se.HelmertEncoder(["carrier", "origin", "hour"]),
        "count": se.CountEncoder(),
        "frequency": se.FrequencyEncoder(),
        "target": se.TargetEncoder(),
        "probability ratio": se.ProbabilityRatioEncoder(),
        "WoE": se.WoEEncoder(),
        "WoE, forgetting": se.WoEEncoder(half_life=1000),
        "table": se.TableEncoder(),
    }
    delay = Delay(*load_times(row_count)) if label_timing == "landing" else None
    print(f"{len(flights):,} flights out of New York in 2013: will each be 15 minutes late?")
    print(f"A logistic regression on {', '.join(FIELDS)} predicts, then learns.")
    print(f"{LABEL_TIMINGS[label_timing]}\n")
    task = Task("binary")
    show_ranking(rank(encoders, flights, task, delay=delay), task)


if __name__ == "__main__":
    choice = " ".join(sys.argv[1:]) or "departure"
    sys.exit(main(label_timing=choice) if choice in LABEL_TIMINGS else __doc__)
