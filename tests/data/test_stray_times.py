"""A wrong clock decides no cut, and real logs have no stray time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysbr.data.dataset import DAY, MICROSECONDS
from raysbr.data.options import DataOptions
from raysbr.data.prepare import inspect_data
from raysbr.data.protocol.stray_times import HOUR, is_stray

YEAR_2099, YEAR_1980, SECONDS_A_DAY = 4_070_908_800, 315_532_800, 86_400


@pytest.mark.parametrize("wrong", [YEAR_2099, YEAR_1980, 1_700_000_000 + 30 * SECONDS_A_DAY])
@pytest.mark.parametrize("row", [40, 42, 43])
def test_a_stray_click_keeps_its_place_in_its_session(wrong, row, clicks, load, sequences):
    clean = load(clicks, test_days=1)
    clicks.loc[row, "timestamp"] = wrong
    found = load(clicks, test_days=1)
    assert sequences(found) == sequences(clean)
    assert found.summary["periods"] == clean.summary["periods"]
    assert sum("1 event lies far from the rest" in note for note in found.notes) == 1


@pytest.mark.parametrize("wrong", [YEAR_2099, YEAR_1980])
def test_a_stray_session_is_left_out_unless_times_are_trusted(wrong, clicks, load):
    session = clicks[:4].assign(session_id="late", timestamp=wrong + np.arange(4))
    found = load(pd.concat([clicks, session]), test_days=1)
    assert found.fingerprint == load(clicks, test_days=1).fingerprint
    assert {"filter": "stray times (--trust-times)", "events": 4} in found.summary["dropped"]
    trusted = load(pd.concat([clicks, session]), trust_times=True)
    assert len(trusted.log.item) == len(clicks) + 4


def test_a_small_test_file_from_much_later_is_not_stray(clicks, load):
    later = clicks[:4].assign(timestamp=clicks.timestamp[:4] + 100 * SECONDS_A_DAY)
    assert load(clicks, test=later).summary["periods"]["test"]["events"] == 4


def hourly(hours, each=50):
    return (19_700 * DAY + np.asarray(hours) * HOUR).repeat(each)


@pytest.mark.parametrize(
    "time",
    [
        hourly([h for h in range(22 * 24) if h // 24 % 7 < 5 and h % 24 < 8 and h <= 21 * 24]),
        hourly([*range(1400), *range(1440, 1470)]),
        np.r_[hourly(range(24), 5000), hourly(range(24, 9000, 30), 1)],
        np.r_[hourly(range(-9000, 0, 700), 1), hourly(range(500))],
        hourly([0]),
    ],
    ids=["closed at weekends", "an outage", "a launch and a trickle", "a slow start", "one hour"],
)
def test_the_pauses_of_a_real_log_make_nothing_stray(time):
    assert not is_stray(time).any()


@given(st.lists(st.integers(2, 70) | st.integers(-50, -3), max_size=9), st.integers(1, 300))
def test_exactly_the_times_that_are_years_away_are_stray(years, days):
    real = 1_700_000_000 * MICROSECONDS + np.random.default_rng(0).integers(days * DAY, size=2000)
    time = np.r_[real, real[: len(years)] + np.array(years, np.int64) * 365 * DAY]
    assert is_stray(time).tolist() == [False] * len(real) + [True] * len(years)


def test_a_session_from_a_clock_that_is_ahead(real_data):
    def periods(name):
        options = DataOptions(data=(str(real_data / "exports" / name),), test_days=3)
        return inspect_data(options).summary["periods"]

    assert periods("clock-ahead.csv")["test"]["end"] == periods("clean.csv")["test"]["end"]
    assert periods("clock-ahead.csv")["test"]["sessions"] > 10
