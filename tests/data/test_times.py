import numpy as np
import pandas as pd
import pytest

from raysbr.data.options import DataOptions
from raysbr.data.prepare import inspect_data
from raysbr.errors import InputError


def written(pattern, zone="UTC"):
    return lambda s: pd.to_datetime(s, unit="s", utc=True).dt.tz_convert(zone).dt.strftime(pattern)


SPELLINGS = {
    "fraction": lambda s: s.astype(str) + ".000",
    "decimal comma": lambda s: s.astype(str) + ",0",
    "thousands": lambda s: s.map("{:,}".format),
    "numpy": lambda s: s.map("{:.18e}".format),
    "ms": lambda s: s * 10**3,
    "us": lambda s: s * 10**6,
    "ns": lambda s: s * 10**9,
    "iso": written("%Y-%m-%dT%H:%M:%SZ"),
    "iso ns": written("%Y-%m-%dT%H:%M:%S.000000000Z"),
    "offset": written("%Y-%m-%dT%H:%M:%S%z", "Asia/Kolkata"),
    "naive": written("%Y-%m-%d %H:%M:%S"),
    "named zone": written("%Y-%m-%d %H:%M:%S UTC"),
    "gmt offset": written("%a %b %d %Y %H:%M:%S GMT%z", "Europe/Berlin"),
    "digits": written("%Y%m%d%H%M%S"),
    "day first": written("%d.%m.%Y %H:%M:%S"),
    "month first": written("%m/%d/%Y %I:%M:%S %p"),
    "month name": written("%d %b %Y %H:%M:%S"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_times(spelling, clicks, load):
    dataset = load(clicks.assign(timestamp=SPELLINGS[spelling](clicks.timestamp)))
    assert sorted(dataset.log.time) == (clicks.timestamp * 10**6).tolist()


def test_date_and_clock_columns_are_joined(clicks, load):
    parts = {"date": written("%Y-%m-%d"), "time": written("%H:%M:%S")}
    frame = clicks.assign(**{name: part(clicks.timestamp) for name, part in parts.items()})
    assert load(frame.drop(columns="timestamp")).fingerprint == load(clicks).fingerprint


@pytest.mark.parametrize(
    ("moment", "step"),
    [
        (lambda n: 1_700_000_000 + n, 10**6),
        (lambda n: 1_700_000_000_000 + n, 1000),
        (lambda n: f"1700000000.{n:03}", 1000),
    ],
)
def test_close_clicks_keep_their_true_order_in_shuffled_rows(moment, step, load, sequences):
    rows = [(n // 10, "jihgfedcba"[n % 10], moment(n)) for n in range(400)]
    dataset = load(
        pd.DataFrame(rows, columns=["session", "item", "ts"]).sample(frac=1, random_state=0)
    )
    assert sequences(dataset) == [list("jihgfedcba")] * 40
    assert (np.diff(dataset.log.time.reshape(40, 10)) == step).all()


def test_an_ambiguous_date_needs_a_format(clicks, load):
    frame = clicks.assign(timestamp=np.repeat([f"0{day}/02/2024" for day in range(1, 5)], 100))
    with pytest.raises(
        InputError, match=r"line 2: .*'01/02/2024' could be day-first or month-first"
    ):
        load(frame)
    periods = load(frame, time_format="%d/%m/%Y").summary["periods"]
    assert periods["test"]["start"] == "2024-02-04T00:00:00+00:00"


def test_spreadsheet_day_numbers_need_a_format(clicks, load):
    frame = clicks.assign(timestamp=clicks.timestamp / 86_400 + 25_569)
    with pytest.raises(InputError, match="spreadsheet's day number"):
        load(frame)
    assert load(frame, time_format="excel").fingerprint == load(clicks).fingerprint


@pytest.mark.parametrize(
    ("usual", "odd", "cause"),
    [
        ("1700000000", "1700000000000", "other times, which are seconds"),
        ("1700000000000", "1700000000", "other times, which are milliseconds"),
        ("1700000000", "0", "other times"),
        ("1700000000", "1.7E+09", "rounded by a spreadsheet"),
        ("1700000000", "9" * 400, "too large"),
        ("20240131", "20240231", "does not fit the pattern"),
        ("2024-01-31T10:00:00Z", "2024-01-31T10:00:00", "with and without a UTC offset"),
        ("2024-01-31", "2024-13-01", "no valid month"),
        ("2024-01-31", "2024-02-30", "not a valid time"),
        ("2024-01-31", "10:30", "full date"),
        ("31/01/2024", "01/31/2024", "another order"),
    ],
)
def test_an_odd_time_is_named_with_its_line(usual, odd, cause, clicks, load):
    frame = clicks.assign(timestamp=usual)
    frame.loc[200, "timestamp"] = odd
    with pytest.raises(InputError, match=f"line 202: .*{cause}"):
        load(frame)


def test_a_bad_timestamp_on_line_90000(load):
    lines = ["session,item,time"] + [f"{n // 4},{n % 9},{1_700_000_000 + n}" for n in range(95_000)]
    lines[500] = ""
    lines[89_999] = "7,7,yesterday"
    with pytest.raises(InputError, match="line 90000: time 'yesterday'"):
        load("\n".join(lines))


def test_float32_times_are_refused(clicks):
    with pytest.raises(InputError, match="32-bit"):
        inspect_data(DataOptions(), frames=[clicks.astype({"timestamp": "float32"})])


def test_diginetica_counts_from_a_sessions_first_date(load, sequences):
    rows = "".join(
        f"{n};NA;b;90000000;2016-05-{n + 11}\n{n};NA;a;500;2016-05-{n + 10}\n" for n in range(10)
    )
    dataset = load("sessionId;userId;itemId;timeframe;eventdate\n" + rows)
    assert sequences(dataset) == [["a", "b"]] * 10
    assert dataset.log.time[1] - dataset.log.time[0] == 89_999_500_000
