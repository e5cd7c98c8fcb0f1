"""Events that are scored although the model was fitted on them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from raysbr.data.dataset import Period
from raysbr.data.options import DataOptions
from raysbr.data.protocol.events import NOBODY, Events, opens_run, sort_order
from raysbr.data.protocol.filters import drop
from raysbr.data.summary import SummaryDraft

MIN_MATCHING_CLICKS = 2  # without timestamps, one equal click under one id is often chance


def handle_leaks(events: Events, options: DataOptions, draft: SummaryDraft) -> Events:
    windows = range(Period.TEST, Period.TEST + options.windows)
    test = np.logical_or.reduce([find_leaks(events, period) for period in windows])
    validation = find_leaks(events, Period.VALIDATION)
    in_test, in_validation = int(test.sum()), int(validation.sum())
    draft.facts |= {
        "leaked_events": in_test,
        "leaked_validation_events": in_validation,
        "leaks": options.leaks,
    }
    outcome = "kept, so scores are inflated" if options.leaks == "keep" else "dropped"
    if in_test and options.leaks == "refuse":
        draft.notes.append(leak_refusal(in_test))
    elif in_test:
        draft.notes.append(f"{in_test:,} test events are also in training. They were {outcome}.")
    if in_validation:
        draft.notes.append(
            f"{in_validation:,} validation events are also in training. They were {outcome}."
        )
    leaked = validation | test if options.leaks == "drop" else validation
    if options.leaks == "keep" or not leaked.any():
        return events
    return drop(events, leaked, "leaked events", draft)


def leak_refusal(count: int) -> str:
    return (
        f"The split leaks: {count:,} test events are also in the training data. Training needs "
        "--drop-leaks to remove them from the test set, or --keep-leaks to score them anyway."
    )


def find_leaks(events: Events, scored: int) -> NDArray[np.bool_]:
    """The events of `scored` that an earlier period also holds."""
    if events.time is None:
        return _repeated_openings(events, scored)
    if events.user is None:
        return _repeated_events(events, scored, events.key, np.ones(len(events), bool))
    known = events.user != NOBODY
    leaked = _repeated_events(events, scored, events.user, known)
    if not known.all():  # one side may know the user of a session that is anonymous on the other
        anonymous = np.isin(events.key, events.key[~known], kind="table")
        leaked |= _repeated_events(events, scored, events.key, anonymous)
    return leaked


def _on_both_sides(events: Events, scored: int, owner: NDArray[np.int32]) -> NDArray[np.bool_]:
    both = events.period <= scored
    for side in (events.period < scored, events.period == scored):
        both &= np.isin(owner, owner[side], kind="table")
    return both


def _repeated_events(
    events: Events, scored: int, owner: NDArray[np.int32], eligible: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    assert events.time is not None
    rows = np.flatnonzero(eligible & _on_both_sides(events, scored, owner))
    identity = [column[rows] for column in (owner, events.time, events.item, events.domain)]
    order = sort_order(*identity, events.period[rows])
    opens = opens_run(*(column[order] for column in identity))
    period = events.period[rows[order]]
    earliest = period[opens][np.cumsum(opens) - 1]
    leaked = np.zeros(len(events), bool)
    leaked[rows[order]] = (period == scored) & (earliest < scored)
    return leaked


def _repeated_openings(events: Events, scored: int) -> NDArray[np.bool_]:
    """Clicks under one id on both sides, where the shorter list opens the longer."""
    rows = np.flatnonzero(_on_both_sides(events, scored, events.key))
    clicks = pd.DataFrame(
        {
            "row": rows,
            "key": events.key[rows],
            "user": NOBODY if events.user is None else events.user[rows],
            "item": events.domain_items()[rows],
            "scored": events.period[rows] == scored,
        }
    )
    if not events.histories:  # a session that gains a user at login is still one session
        clicks["user"] = clicks["user"].groupby(events.sequence[rows]).transform("max")
    clicks["step"] = clicks.groupby(["key", "user", "scored"]).cumcount()
    pairs = clicks[clicks["scored"]].merge(clicks[~clicks["scored"]], on=["key", "user", "step"])
    same = (pairs["item_x"] == pairs["item_y"]).groupby([pairs["key"], pairs["user"]])
    copied = same.transform("all") & (same.transform("size") >= MIN_MATCHING_CLICKS)
    leaked = np.zeros(len(events), bool)
    leaked[pairs["row_x"][copied]] = True
    return leaked
