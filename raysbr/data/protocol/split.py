"""Cutting events into train, validation and test by time."""

from dataclasses import replace
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from raysbr.data.dataset import DAY, MICROSECONDS, Period
from raysbr.data.options import DataOptions
from raysbr.data.protocol.events import Events, opens_run
from raysbr.data.protocol.filters import drop, drop_unseen_test_items
from raysbr.data.summary import SummaryDraft
from raysbr.errors import InputError

TEST_SHARE, VALIDATION_SHARE, HISTORY_VALIDATION_SHARE = 0.1, 0.1, 0.15
NOTHING_TO_TRAIN = "--windows leaves nothing to train on: give fewer, or a smaller --test-share"


def split(events: Events, options: DataOptions, ready_made: bool, draft: SummaryDraft) -> Events:
    """A session goes whole to the period of its last click. A history is cut between events."""
    by_events = events.histories and events.time is not None
    draft.facts["split_by"] = "events" if by_events else events.unit
    dated = [options.test_days, options.test_from, options.validation_days, options.validation_from]
    if events.time is None and any(dated):
        raise InputError("A split by date or by days needs timestamps, and the data has none")

    starts: list[int] = []
    test_share, has_validation = 0.0, bool((events.period == Period.VALIDATION).any())
    if not ready_made:
        moment, stands = _moments(events, by_events)
        starts = _window_starts(moment[stands], options)
        is_test = moment >= starts[0]
        events = replace(events, period=is_test.astype(np.int8) * np.int8(Period.TEST))
        if is_test.all():
            raise InputError(
                "The test period takes every event: they share one time, or the cut is too early"
            )
        if options.filter_scope == "log":
            events = drop_unseen_test_items(events, draft)
        if not (options.test_days or options.test_from or options.train_fraction < 1):
            test_share = float(is_test[stands].mean())
    if options.train_fraction < 1:
        events = _keep_newest(events, by_events, options.train_fraction, draft)

    if has_validation:
        return events
    moment, stands = _moments(events, by_events)
    earlier = events.period != Period.TEST
    usual = HISTORY_VALIDATION_SHARE if by_events and not ready_made else VALIDATION_SHARE
    share = options.validation_share or usual
    if test_share:  # both shares are of the whole log
        planned = options.windows * (options.test_share or TEST_SHARE)
        if options.windows > 1 and planned + share >= 1:
            raise InputError(NOTHING_TO_TRAIN)
        share = (share + planned - test_share) / (1 - test_share)
    start = _cut(moment[stands & earlier], share, options.validation_days, options.validation_from)
    period = events.period.copy()
    period[earlier & (moment >= start)] = Period.VALIDATION
    for later in starts[1:]:
        period[~earlier & (moment >= later)] += 1
    if len(starts) > 1:
        draft.facts["window_starts"] = starts
    return replace(events, period=period)


def _window_starts(moments: NDArray[np.integer], options: DataOptions) -> list[int]:
    """Each window has the test period's size or, after `test_from`, an equal share of the rest."""
    share, days = options.test_share or TEST_SHARE, options.test_days
    to_come = range(options.windows, 0, -1)
    if options.test_from:
        first = _cut(moments, share, None, options.test_from)
        later = moments[moments >= first]
        return [
            first,
            *(_cut(later, n / options.windows, None, None) for n in to_come[1:] if len(later)),
        ]
    if not days and options.windows * share >= 1:
        raise InputError(NOTHING_TO_TRAIN)
    return [_cut(moments, n * share, days and n * days, None) for n in to_come]


def _moments(events: Events, by_events: bool) -> tuple[NDArray[np.integer], NDArray[np.bool_]]:
    """The moment that places each event, and one event to stand for each unit in a share."""
    if by_events and events.time is not None:
        return events.time, np.ones(len(events), bool)
    closes = np.roll(opens_run(events.sequence, events.period), -1)
    if events.time is None:
        return events.sequence, closes
    last = np.flatnonzero(closes)
    return np.repeat(events.time[last], np.diff(last, prepend=-1)), closes


def _cut(
    moments: NDArray[np.integer], share: float, days: float | None, start: datetime | None
) -> int:
    """The first moment of the newer side. Equal moments always stay together."""
    if not len(moments):
        raise InputError("The filters leave no training event")
    if start is not None:
        return round(start.timestamp() * MICROSECONDS)
    if days is not None:
        return int(moments.max()) - round(days * DAY) + 1
    last_older = min(round(len(moments) * (1 - share)), len(moments)) - 1
    if last_older < 0:
        return int(moments.min())
    # The moment on the cut stays with the older side, unless the newer would be left empty.
    return min(int(np.partition(moments, last_older)[last_older]) + 1, int(moments.max()))


def _keep_newest(events: Events, by_events: bool, fraction: float, draft: SummaryDraft) -> Events:
    """The papers take a fraction of the cases, not of the sessions."""
    moment, _ = _moments(events, by_events)
    earlier = events.period == Period.TRAIN
    start = _cut(moment[earlier & ~opens_run(events.sequence)], fraction, None, None)
    reason = f"older than the newest {fraction:.4g} of training data (--train-fraction)"
    return drop(events, earlier & (moment < start), reason, draft)
