"""Filters on whole events and sequences. Those on the fitted events alone are in `folds`."""

import numpy as np
from numpy.typing import NDArray

from raysbr.data.dataset import CaseRules, Period
from raysbr.data.options import DataOptions
from raysbr.data.protocol.events import Events, opens_run, sort_order
from raysbr.data.protocol.stray_times import HINT, describe_stray, is_stray
from raysbr.data.summary import SummaryDraft
from raysbr.errors import InputError

MIN_ITEM_COUNT = 5
MIN_LENGTH, MIN_LENGTH_TWO_DOMAINS = 2, 10


def case_rules(options: DataOptions, ready_made: bool) -> CaseRules:
    if options.filter_scope == "log":
        return CaseRules(1, options.min_prefix, score_unknown=True)
    drops = options.unknown_targets == "drop"
    min_item_count = options.min_item_count or (MIN_ITEM_COUNT if drops and not ready_made else 1)
    min_length = 1 if options.drops_held_out else options.min_length or 1
    return CaseRules(min_item_count, options.min_prefix, not drops, min_length)


def drop_duplicates(events: Events, options: DataOptions, draft: SummaryDraft) -> Events:
    duplicate = _duplicates(events)
    draft.facts["duplicate_rows"] = None if events.time is None else int(duplicate.sum())
    if not options.drop_duplicates:
        return events
    if events.time is None:
        raise InputError("--drop-duplicates needs timestamps, to tell them from repeat clicks")
    return drop(events, duplicate, "duplicate rows", draft)


def collapse_repeats(events: Events, options: DataOptions, draft: SummaryDraft) -> Events:
    """Such as a page that was reloaded. The same item in another type of event is no repeat."""
    repeats = ~opens_run(events.sequence, events.item, events.domain, events.kind)
    draft.facts["immediate_repeat_share"] = float(repeats.mean())
    if not options.collapse_repeats:
        return events
    return drop(events, repeats, "immediate repeats (--collapse-repeats)", draft)


def apply_filters(
    events: Events, options: DataOptions, ready_made: bool, draft: SummaryDraft
) -> Events:
    """Filters events before the split.

    By default it removes no case, since it sees the held-out future.
    """
    if not options.trust_times:
        events = _drop_stray_times(events, draft)
    if options.drops_held_out:
        return _filter_as_the_papers(events, options, ready_made, draft)
    if ready_made or events.histories or options.min_length == 1:
        return events
    return _drop_short(events, MIN_LENGTH, draft)


def _drop_stray_times(events: Events, draft: SummaryDraft) -> Events:
    """Those that are left have no neighbour with a real time. A test file decides nothing."""
    if events.time is None:
        return events
    stray = np.zeros(len(events), bool)
    for side in (Period.TRAIN, Period.VALIDATION):
        on_side = events.period == side
        stray[on_side] = is_stray(events.time[on_side])
    if not stray.any():
        return events
    draft.notes.append(
        f"{describe_stray(events.time[stray])} Sequences with no other time are left out. {HINT}"
    )
    return drop(events, stray, "stray times (--trust-times)", draft)


def _filter_as_the_papers(
    events: Events, options: DataOptions, ready_made: bool, draft: SummaryDraft
) -> Events:
    two_domains = len(events.domains) == 2
    usual_length = MIN_LENGTH_TWO_DOMAINS if two_domains else MIN_LENGTH
    min_length = options.min_length or (1 if ready_made else usual_length)
    if options.filter_scope == "log":
        if not events.histories:  # the session papers count items without the short sessions
            events = _drop_short(events, min_length, draft)
        least = options.min_item_count or MIN_ITEM_COUNT
        rare = (_count(events, events.domain_items()) < least) & (events.period != Period.TEST)
        events = drop(events, rare, f"items seen under {least} times (--min-item-count)", draft)
    events = _drop_short(events, min_length, draft)
    if two_domains and not ready_made:
        one_domain = np.logical_or(*(_count(events, events.sequence, d) == 0 for d in (0, 1)))
        events = drop(events, one_domain, f"{events.unit} in one domain only", draft)
    return events


def drop_unseen_test_items(events: Events, draft: SummaryDraft) -> Events:
    """Drops test items that training lacks.

    As in the papers, that is all training data, before any fraction of it is taken.
    """
    unseen = _count(events, events.domain_items()) == 0
    return drop(events, unseen, "test items absent from training", draft)


def drop(events: Events, unwanted: NDArray[np.bool_], reason: str, draft: SummaryDraft) -> Events:
    draft.drop(reason, int(unwanted.sum()))
    if unwanted.all():
        raise InputError(
            f"The filters leave nothing: the last {len(events):,} events were {reason}"
        )
    return events.take(~unwanted)


def _drop_short(events: Events, min_length: int, draft: SummaryDraft) -> Events:
    if min_length == 1:
        return events
    short = (_count(events, events.sequence) < min_length) & (events.period != Period.TEST)
    return drop(events, short, f"{events.unit} under {min_length} events (--min-length)", draft)


def _count(
    events: Events, codes: NDArray[np.int32], domain: int | None = None
) -> NDArray[np.int32]:
    """For each event, how many events outside the test period share its code."""
    counted = events.period != Period.TEST
    if domain is not None:
        counted &= events.domain == domain
    return np.bincount(codes[counted], minlength=codes.max() + 1).astype(np.int32)[codes]


def _duplicates(events: Events) -> NDArray[np.bool_]:
    """Later copies of a sequence, item and time, on the same side of a ready-made split."""
    duplicate = np.zeros(len(events), bool)
    if events.time is not None:
        opens_tie = opens_run(events.sequence, events.time, events.period, events.domain)
        rows = np.flatnonzero(~(opens_tie & np.roll(opens_tie, -1)))
        tie, item = np.cumsum(opens_tie[rows]), events.item[rows]
        order = sort_order(tie, item)
        duplicate[rows[order]] = ~opens_run(tie[order], item[order])
    return duplicate
