"""Times without an offset are a wall clock's, which shows one hour twice when it goes back."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from raysbr.data.dataset import DAY, MICROSECONDS
from raysbr.data.reading.click_order import LOOKED_AT, NEARLY_ALL
from raysbr.data.reading.times import Times

HOUR = 3600 * MICROSECONDS
# Where clocks go back, they do so in these months, on a Sunday's night between these hours.
MONTHS, SUNDAY, HOURS = (3, 4, 10, 11), 3, (1, 4)  # 1970 began on a Thursday


def with_local_times(events: pa.Table, zone: str | None) -> tuple[pa.Table, str | None]:
    """The events with their times in UTC, and perhaps a note. Rows in order tell the two hours."""
    time, note = events["time"].to_numpy(), None
    if zone:
        first, second = in_utc(time, zone), in_utc(time, zone, second_time=True)
        time = np.where(_in_second_pass(events, first != second), second, first)
    elif (is_later := _in_second_pass(events, repeats := _may_repeat(time))).any():
        # Without the zone, both passes have to fit into the one hour.
        keys = _sequence_keys(events)
        hour = time // HOUR
        marks = pd.MultiIndex.from_arrays([keys, hour])
        squeezed = hour * HOUR + (time % HOUR + is_later * HOUR) // 2
        time = np.where(repeats & marks.isin(marks[is_later]), squeezed, time)
        note = (
            "Times step back in a night when clocks may have gone back, so those events keep the "
            "rows' order. --timezone gives them their true times."
        )
    else:
        return events, None
    return events.set_column(events.column_names.index("time"), "time", pa.array(time)), note


def in_utc(time: Times, zone: str, second_time: bool = False) -> Times:
    """A time that the clocks skipped is read as the moment of the change."""
    local = pd.DatetimeIndex(time.astype("datetime64[us]"))
    is_first = np.full(len(time), not second_time)
    return (
        local.tz_localize(zone, ambiguous=is_first, nonexistent="shift_forward").as_unit("us").asi8
    )


def _may_repeat(time: Times) -> NDArray[np.bool_]:
    hour = time % DAY // HOUR
    found = (time // DAY % 7 == SUNDAY) & (hour >= HOURS[0]) & (hour < HOURS[1])
    month = time[found].astype("datetime64[us]").astype("datetime64[M]").astype(int) % 12 + 1
    found[found] = np.isin(month, MONTHS)
    return found


def _in_second_pass(events: pa.Table, repeats: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Of the events in a repeated hour, those at or after their sequence's step back in it."""
    is_later = np.zeros(len(events), bool)
    if not repeats.any():
        return is_later
    time = pd.Series(events["time"].to_numpy()[repeats])
    passes = [_sequence_keys(events.filter(repeats)), time // HOUR]
    has_stepped_back = (time.groupby(passes).diff() < 0).groupby(passes).cummax().to_numpy()
    if has_stepped_back.any() and _is_in_order(events[:LOOKED_AT].filter(~repeats[:LOOKED_AT])):
        is_later[repeats] = has_stepped_back
    return is_later


def _is_in_order(events: pa.Table) -> bool:
    steps = pd.Series(events["time"].to_numpy()).groupby(_sequence_keys(events)).diff().dropna()
    return steps.empty or (steps >= 0).mean() >= NEARLY_ALL


def _sequence_keys(events: pa.Table) -> NDArray[np.int64]:
    ids = events.select([role for role in ("session", "user") if role in events.column_names])
    return ids.to_pandas().groupby(ids.column_names, dropna=False).ngroup().to_numpy()
