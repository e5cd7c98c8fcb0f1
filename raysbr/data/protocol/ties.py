"""Equal timestamps keep their file order, unless that order is the items' ids."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.data.options import DataOptions
from raysbr.data.protocol.events import Events, number_runs, opens_run, sort_order
from raysbr.data.reading.columns import as_label
from raysbr.data.summary import SummaryDraft

# Clicks in a true order reach this share over this many pairs in under 1 log in 10,000.
MIN_PAIRS, SORTED_SHARE = 30, 0.9
# One group is sorted if it lies this many standard deviations from chance, and mostly in order.
# That takes 8 events or more.
FAR_FROM_CHANCE, MOSTLY = 4, 0.8


def shuffle_sorted_ties(
    events: Events, order: NDArray[np.float64] | None, options: DataOptions, draft: SummaryDraft
) -> Events:
    draft.facts["ties"] = None
    if events.time is None:
        return events
    tied = ~opens_run(events.sequence, events.time)
    opens_tie = opens_run(events.sequence, events.time, events.period, events.domain, order)
    later = np.flatnonzero(~opens_tie & opens_run(events.item))
    source = events.domain + np.int8(2) * events.period
    length = pc.binary_length(events.item_ids).to_numpy().astype(np.int64)
    as_text = np.arange(len(length))
    as_number = (length << 32) + as_text
    rises = [
        rank[events.item[later]] > rank[events.item[later - 1]] for rank in (as_text, as_number)
    ]

    known_sorted = bool(options.detected and options.detected.sorted_ties)
    sorted_sources, in_order = [], 0
    for index in np.unique(source[later]):
        own = source[later] == index
        agreeing = max(int((rise[own] == up).sum()) for rise in rises for up in (True, False))
        in_order += agreeing
        if (known_sorted or own.sum() >= MIN_PAIRS) and agreeing >= SORTED_SHARE * own.sum():
            sorted_sources.append(index)
    is_sorted = np.isin(source, sorted_sources)
    if len(later):
        group = number_runs(opens_tie)
        is_sorted |= np.isin(group, _sorted_groups(group[later], rises), kind="table")
    rows = np.flatnonzero(is_sorted & ~(opens_tie & np.roll(opens_tie, -1)))
    draft.facts["ties"] = {
        "share": float((tied | np.roll(tied, -1)).mean()),
        "in_item_order": in_order / len(later) if len(later) else None,
        "shuffled": bool(len(rows)),
    }
    draft.facts["detected"]["sorted_ties"] = bool(sorted_sources)
    if len(rows):
        draft.notes.append(
            f"{len(rows):,} events with equal timestamps were sorted by item id, which a model "
            "could learn, so they were shuffled with a fixed seed."
        )
    is_target = ~opens_run(events.sequence)
    if events.kind is not None and (kind := as_label(options.target_event or "")) in events.kinds:
        is_target &= events.kind == events.kinds.index(kind)
    if np.count_nonzero(is_target & ~opens_tie) > np.count_nonzero(is_target) / 2:
        draft.notes.append(
            "Most targets have the same time as the click before them. The task is then to "
            "complete a basket, more than to predict the next click."
        )
    if not len(rows):
        return events
    # Drawn from the event itself, so that no other row of any file changes the outcome.
    draw = events.time[rows].astype(np.uint64)
    for ids, codes in ((events.key_ids, events.key), (events.item_ids, events.item)):
        hashes = pd.util.hash_array(ids.to_numpy(zero_copy_only=False), categorize=False)
        draw = pd.util.hash_array(draw ^ hashes[codes[rows]])
    shuffled = np.arange(len(events))
    shuffled[rows] = rows[sort_order(number_runs(opens_tie[rows]), draw)]
    return events.take(shuffled)


def _sorted_groups(group: NDArray[np.int32], rises: list[NDArray[np.bool_]]) -> NDArray[np.int32]:
    """Takes each tied pair's group, and under each order of the ids whether the pair rises."""
    first = np.flatnonzero(opens_run(group))
    pairs = np.diff(first, append=len(group))
    lead = np.max(
        [np.abs(np.add.reduceat(rise, first, dtype=np.int64) - pairs / 2) for rise in rises], axis=0
    )
    by_chance = np.sqrt((pairs + 2) / 12)  # the spread of the rises in a random order
    return group[first[(lead >= FAR_FROM_CHANCE * by_chance) & (lead / pairs + 0.5 >= MOSTLY)]]
