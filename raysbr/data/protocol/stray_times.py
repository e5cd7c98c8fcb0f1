"""Times from a wrong clock, which must decide no cut, no age and no model's horizon."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from raysbr.data.dataset import DAY, iso_time
from raysbr.data.summary import SummaryDraft

HOUR = DAY // 24
# A silence parts stray times from a log if the same length of time on its other side holds this
# many times as many events. So at most about one event in twenty can be stray.
OUTNUMBERED = 20
SHORTEST_SILENCE_HOURS, DISTANT_HOURS = 6, 365 * 24
HINT = "--trust-times takes them as they are."


def is_stray(time: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Marks the few times that a long silence parts from all of the others.

    Many a real log begins with a trickle, and an early time does little harm. So a silence in the
    past must be far longer than one in the future.
    """
    hour = time // HOUR
    by_hour = pd.Series(hour).value_counts().sort_index()
    hours, counts = by_hour.index.to_numpy(), by_hour.to_numpy()
    if len(hours) < 2:
        return np.zeros(len(time), bool)
    share = counts.cumsum() / len(time)
    first, last = np.searchsorted(share, [1 / OUTNUMBERED, 1 - 1 / OUTNUMBERED])
    bulk = hours[first : last + 1]
    unusual = max(2 * np.diff(bulk).max(initial=0), SHORTEST_SILENCE_HOURS)
    distant = max(bulk[-1] - bulk[0], DISTANT_HOURS)
    latest = _last_real_hour(hours, counts, unusual, distant)
    earliest = -_last_real_hour(-hours[::-1], counts[::-1], distant, distant)
    return (hour < earliest) | (hour > latest)


def _last_real_hour(
    hours: NDArray[np.int64], counts: NDArray[np.int64], shortest: int, distant: int
) -> int:
    """The hour before the first silence, of more than `shortest` hours, that few events follow."""
    silence, so_far = np.diff(hours), np.r_[0, counts.cumsum()]
    after = so_far[-1] - so_far[1:-1]
    before = so_far[1:-1] - so_far[np.searchsorted(hours, hours[:-1] - silence)]
    last = len(hours) - 1
    is_parting = (silence > shortest) & (before >= OUTNUMBERED * after)
    for place in np.flatnonzero(is_parting)[::-1]:
        # Where silences of that length keep coming, the log has only slowed to a trickle.
        longest_later = silence[place + 1 : last].max(initial=0)
        if silence[place] > min(2 * longest_later, distant):
            last = place
    return int(hours[last])


def with_stray_times_replaced(
    time: NDArray[np.int64],
    sequence: NDArray[np.int64],
    period: NDArray[np.int8],
    draft: SummaryDraft,
) -> NDArray[np.int64]:
    """A stray event takes the time of its sequence's row before it, or else of the one after it.

    The rows are in the files' order. Each side of a ready-made split is judged alone.
    """
    for side in np.flatnonzero(np.bincount(period)):
        on_side = period == side
        stray = np.zeros(len(time), bool)
        stray[on_side] = is_stray(time[on_side])
        if not stray.any():
            continue
        rows = np.flatnonzero(on_side & np.isin(sequence, sequence[stray]))
        real_rows = pd.Series(rows, rows).mask(stray[rows]).groupby(sequence[rows])
        lenders = real_rows.ffill().fillna(real_rows.bfill())[stray[rows]].dropna()
        if len(lenders):
            draft.notes.append(
                f"{describe_stray(time[lenders.index])} Each was given the time of its neighbour "
                f"in the sequence. {HINT}"
            )
            time = time.copy()
            time[lenders.index] = time[lenders.to_numpy(np.int64)]
    return time


def describe_stray(times: NDArray[np.int64]) -> str:
    counted = "1 event lies" if len(times) == 1 else f"{len(times):,} events lie"
    return f"{counted} far from the rest of the log, as at {iso_time(times[0])}."
