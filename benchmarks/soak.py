"""Check that memory and outputs stay bounded on a drifting stream of unbounded cardinality."""

import argparse
import math
import random
import resource
import warnings

import streamenc as se

STATS = ["sum", "mean", "std", "max", "zscore", "distinct", "idle"]
# The tables are full after ten records for each category, so later growth beyond this is a leak.
MAX_GROWTH_RATIO = 1.1


def make_encoder(max_categories):
    keys, limit = ["unique", "drifting"], {"max_categories": max_categories}
    windows = {"window": ["1m", "1h"], "time": "t"} | limit
    return (
        se.WoEEncoder([*keys, "amount"], smoothing="auto", half_life=100_000, **limit)
        + se.CountEncoder(keys, **windows)
        + se.AggregateEncoder(keys, on="amount", stats=STATS, **windows)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=50_000_000)
    parser.add_argument("--max-categories", type=int, default=200_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", se.StreamWarning)
    encoder, draw_uniform, peaks = (
        make_encoder(arguments.max_categories),
        random.Random(0).random,
        [],
    )
    for row in range(1, arguments.records + 1):
        drifting = row // 10 + int(50 * draw_uniform())
        amount = round(row / 1000 + 100 * draw_uniform(), 2)
        x = {"unique": f"key{row}", "drifting": drifting, "amount": amount, "t": row / 10}
        encoded = encoder.learn_transform_one(x, draw_uniform() < (0.3 if drifting % 2 else 0.05))
        if not math.isfinite(sum(encoded.values())):
            raise SystemExit(f"record {row:,} was encoded as {encoded}")
        if row % max(arguments.records // 10, 1) == 0:
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
            print(f"{row:>12,} records: peak memory {peaks[-1]:,.0f} MB", flush=True)
    if peaks[-1] > MAX_GROWTH_RATIO * peaks[len(peaks) // 2]:
        raise SystemExit("memory still grew in the second half of the run")


if __name__ == "__main__":
    main()
