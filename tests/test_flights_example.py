import flights
import numpy as np

import streamenc as se


def test_demo_ranks_encoders_above_base_rate(capsys):
    flights.main(row_count=4000)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    ranked = [row for row in rows if row and row[0].isdigit()]
    losses = [float(next(cell for cell in row if cell.startswith("0."))) for row in ranked]
    assert losses == sorted(losses)
    assert len(ranked) == 13
    assert ranked[0][1] != "(base"


def test_demo_reports_label_timing(capsys):
    flights.main(row_count=300, label_timing="landing")
    assert "known on landing" in capsys.readouterr().out
    scheduled, arrived = flights.load_times(300)
    # The year's first flight was scheduled for 5:15 in New York, and reached Houston at 8:30 there.
    assert (scheduled[0], arrived[0] - scheduled[0]) == (1357035300, (4 * 60 + 15) * 60)


def test_label_is_learned_only_after_arrival():
    delay = flights.Delay(np.array([0.0, 1, 5, 9]), np.array([9.0, 5, 20, 30]))
    stream = [({"a": 1}, y) for y in (1, 3, 5, 7)]
    outputs = delay.iter_features(se.TargetEncoder(), stream)
    assert [features["a:mean"] for features in outputs] == [0, 0, 3, 2]
    assert [list(array) for array in delay.order_labels(np.array([1, 3, 5, 7]))] == [
        [3, 1, 5, 7],
        [0, 0, 1, 2],
    ]
