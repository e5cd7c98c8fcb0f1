"""From a table of events to sequences in click order."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.data.dataset import MICROSECONDS, Period
from raysbr.data.options import DataOptions
from raysbr.data.protocol.events import NOBODY, Events, encode, number_runs, opens_run, sort_order
from raysbr.data.protocol.filters import collapse_repeats
from raysbr.data.protocol.stray_times import with_stray_times_replaced
from raysbr.data.protocol.ties import shuffle_sorted_ties
from raysbr.data.reading.cleaning import is_one_of
from raysbr.data.reading.columns import as_label, as_labels, without_leading_zeros
from raysbr.data.reading.roles import NO_ID
from raysbr.data.reading.shapes import IS_TARGET
from raysbr.data.reading.sources import PARTS_HINT
from raysbr.data.summary import Facts, SummaryDraft
from raysbr.errors import InputError

EventColumns = dict[str, pa.ChunkedArray]
ONLY_DOMAIN = "all"
_LISTED_LABELS = 20
FEWEST_TWINS, TWIN_SHARE = 5, 0.05  # of the ids with leading zeros


def arrange(
    table: EventColumns, file_domains: tuple[str, ...], options: DataOptions, draft: SummaryDraft
) -> Events:
    """Empties `table` as it goes, so that text and codes are not both held in full.

    Every choice here looks at one side of a ready-made split only, so that a test file cannot
    change what is validated.
    """
    period = table.pop("period").to_numpy()
    is_held_out = period != Period.TRAIN
    time = table.pop("time").to_numpy() if "time" in table else None
    order = table.pop("order").to_numpy() if "order" in table else None
    domain, domains = _code_domains(table, file_domains, options)
    item, item_ids = encode(table.pop("item"))
    codes: dict[str, NDArray[np.int32]] = {}
    ids: dict[str, pa.Array] = {}
    for role in {"session", "user"} & set(table):
        codes[role], ids[role] = encode(table.pop(role))
    pa.default_memory_pool().release_unused()
    if options.leading_zeros is None:
        for role, known in {"item": item_ids, "user": ids.get("user")}.items():
            if known is not None:
                _refuse_lost_zeros(known, role)
    group_by = _choose_grouping(codes, domain, is_held_out, bool(file_domains), options)
    key, key_ids = codes[group_by], ids[group_by]
    user = codes.get("user")

    sequence = key.astype(np.int64)
    numbered = bool(options.detected and options.detected.sessions_within_users)
    draft.facts["detected"]["group_by"] = group_by
    if (
        group_by == "session"
        and user is not None
        and (numbered or _recur(key[~is_held_out], user[~is_held_out]))
    ):
        draft.facts["detected"]["sessions_within_users"] = True
        sequence |= (user.astype(np.int64) + 1) << 31
        draft.notes.append("Session ids recur across users, so a session is a user and an id.")
    if group_by == "session" or options.session_gap:
        # A held-out file's sessions are its own, whatever their ids.
        sequence[is_held_out] |= period[is_held_out].astype(np.int64) << 61
    if time is None:
        sequence = pd.factorize(sequence)[0]
    elif not options.trust_times:
        time = with_stray_times_replaced(time, sequence, period, draft)
    rows = sort_order(sequence, time, period, None if time is None else domain, order)
    events = Events(
        key,
        key,
        user,
        item,
        domain,
        period,
        time,
        item_ids,
        key_ids,
        ids.get("user"),
        domains,
        group_by == "user",
        table.pop(IS_TARGET).fill_null(True).to_numpy(zero_copy_only=False)
        if IS_TARGET in table
        else None,
        *_code_kinds(table, options),
    )
    events = replace(events.take(rows), sequence=number_runs(opens_run(sequence[rows])))
    del sequence, time, item, key, user, codes, ids
    if options.session_gap:
        events = _cut_at_gaps(events, options.session_gap)
    draft.facts |= _count_as_read(events)
    draft.facts["grouped_by"] = "idle gap" if options.session_gap else group_by
    _note_placeholder_ids(events, key_ids, group_by, draft)
    usual = options.detected and options.detected.group_by
    if usual and usual != group_by and not options.group_by:
        draft.notes.append(f"The model's log was grouped by {usual}, and this one has no {usual}.")

    unwanted = {
        "other event types": _other_types(table, options, draft)[rows],
        "lower ratings (--min-rating)": _lower_ratings(table, options, len(rows))[rows],
        "other domains": events.domain == NOBODY,
        "events without a user": events.key == NOBODY,
    }
    for reason, left_out in unwanted.items():
        if left_out.any():
            draft.drop(reason, int(left_out.sum()))
            for other in unwanted.keys() - {reason}:
                unwanted[other][left_out] = False
    kept = ~np.logical_or.reduce(list(unwanted.values()))
    events, order = events.take(kept), None if order is None else order[rows][kept]
    if not len(events):
        raise InputError(f"No event is left after leaving out {draft.dropped[-1]['filter']}")
    if len(domains) == 2 and not options.detected:
        _check_domains_meet(events, group_by, bool(file_domains), draft)
    events = shuffle_sorted_ties(events, order, options, draft)
    return collapse_repeats(events, options, draft)


def _refuse_lost_zeros(ids: pa.Array, role: str) -> None:
    """A few ids such as 7 and 007 may be different things. Many are one export that lost zeros."""
    padded = ids.filter(pc.match_substring_regex(ids, r"^0\d+$"))
    twins = padded.filter(pc.is_in(without_leading_zeros(padded), ids))
    if len(twins) >= max(FEWEST_TWINS, TWIN_SHARE * len(padded)):
        raise InputError(
            f"{len(twins):,} {role} ids also occur without their leading zeros, such as "
            f"{twins[0].as_py()!r:.40} and {without_leading_zeros(twins)[0].as_py()!r:.40}. Give "
            "--leading-zeros drop if such ids are one, or --leading-zeros keep if they differ."
        )


def _note_placeholder_ids(events: Events, ids: pa.Array, role: str, draft: SummaryDraft) -> None:
    for code in np.flatnonzero(is_one_of(ids, NO_ID)):
        draft.notes.append(
            f"{(events.key == code).sum():,} events have the {role} id {ids[code].as_py()!r} and "
            f"are read as one {role}. If it means no id, --skip-incomplete leaves them out."
        )


def _count_labels(labels: pa.ChunkedArray) -> dict[str, int]:
    counts = labels.fill_null("").value_counts().to_pylist()
    counts.sort(key=lambda entry: -entry["counts"])
    return {entry["values"]: entry["counts"] for entry in counts}


def _listing(counts: dict[str, int]) -> str:
    return ", ".join(f"{name!r:.40} ({counts[name]:,})" for name in list(counts)[:_LISTED_LABELS])


def _code_domains(
    table: EventColumns, file_domains: tuple[str, ...], options: DataOptions
) -> tuple[NDArray[np.int8], tuple[str, ...]]:
    if options.domains and (file_domains or "domain" not in table):
        raise InputError("--domain chooses values of a domain column, within one --data")
    if file_domains:
        return table.pop("file").to_numpy(), file_domains
    if "domain" not in table:
        return np.zeros(len(table["item"]), np.int8), (ONLY_DOMAIN,)
    labels = as_labels(table.pop("domain"))
    counts = _count_labels(labels)
    names = tuple(as_label(name) for name in options.domains) or tuple(sorted(counts))
    if len(names) > 2 or not (options.detected or set(names) <= set(counts)):
        raise InputError(
            f"The domain column has {len(counts):,} values: {_listing(counts)}. Choose one or two "
            "of them with --domain, or ignore the column with --domain-column none."
        )
    return pc.index_in(labels, pa.array(names)).fill_null(NOBODY).to_numpy().astype(np.int8), names


def _other_types(
    table: EventColumns, options: DataOptions, draft: SummaryDraft
) -> NDArray[np.bool_]:
    nothing = np.zeros(draft.facts["events"], bool)
    if "event" not in table:
        if options.event_types and options.preset is None:
            raise InputError("--event-type needs a column of event types: give --event-column")
        return nothing
    counts = _count_labels(as_labels(table["event"]))
    draft.facts["event_types"] = dict(list(counts.items())[:_LISTED_LABELS])
    for name in options.event_types:
        # One day of a log may lack a rare type.
        if as_label(name) not in counts and not options.detected:
            raise InputError(f"No event has the type {name!r}. The types are {_listing(counts)}.")
    return ~is_one_of(table.pop("event"), options.event_types) if options.event_types else nothing


def _code_kinds(
    table: EventColumns, options: DataOptions
) -> tuple[NDArray[np.signedinteger] | None, tuple[str, ...]]:
    """The types of event. An event without a type gets NOBODY."""
    if "event" not in table:
        return None, ()
    labels, wanted = as_labels(table["event"]), {as_label(name) for name in options.event_types}
    names = sorted(n for n in _count_labels(labels) if n and (n in wanted or not wanted))
    codes = pc.index_in(labels, pa.array(names, pa.string())).fill_null(NOBODY).to_numpy()
    return codes.astype(np.min_scalar_type(-len(names) - 1)), tuple(names)


def _lower_ratings(table: EventColumns, options: DataOptions, events: int) -> NDArray[np.bool_]:
    if options.min_rating is None:
        return np.zeros(events, bool)
    return np.asarray(table.pop("rating").to_numpy() < options.min_rating)


def _choose_grouping(
    codes: dict[str, NDArray[np.int32]],
    domain: NDArray[np.int8],
    is_held_out: NDArray[np.bool_],
    two_files: bool,
    options: DataOptions,
) -> str:
    if options.group_by:
        if options.group_by not in codes:
            raise InputError(f"Grouping by {options.group_by} needs --{options.group_by}-column")
        return options.group_by
    if len(codes) == 1:
        return next(iter(codes))
    if options.detected and options.detected.group_by:
        return options.detected.group_by
    if two_files:
        return "user"
    if (domain == 1).any() and not _shared(codes["session"][~is_held_out], domain[~is_held_out]):
        return "user"
    return "session"


def _shared(codes: NDArray[np.int32], domain: NDArray[np.int8]) -> int:
    """How many different codes occur in both domains."""
    return len(np.intersect1d(pd.unique(codes[domain == 0]), pd.unique(codes[domain == 1])))


def _recur(session: NDArray[np.int32], user: NDArray[np.int32]) -> bool:
    """Whether sessions are numbered within each user. A rare change of login is not that."""
    session, user = session[user != NOBODY], user[user != NOBODY]
    first_user = np.zeros(session.max(initial=0) + 1, np.int32)
    first_user[session[::-1]] = user[::-1]
    return bool((first_user[session] != user).sum() > 0.25 * len(user))


def _count_as_read(events: Events) -> Facts:
    def distinct(codes: NDArray[np.int32]) -> int:
        return int(np.count_nonzero(np.bincount(codes[codes != NOBODY])))

    domains = {}
    for index, name in enumerate(events.domains):
        items = events.item[events.domain == index]
        domains[name] = {"events": len(items), "items": distinct(items)}
    unchosen = distinct(events.item[events.domain == NOBODY])
    return {
        "events": len(events),
        "sessions": distinct(events.sequence[events.key != NOBODY]),
        "items": sum(counts["items"] for counts in domains.values()) + unchosen,
        "users": None if events.user is None else distinct(events.user),
        "domains": domains,
    }


def _check_domains_meet(
    events: Events, group_by: str, two_files: bool, draft: SummaryDraft
) -> None:
    first, second = events.domains
    if not _shared(events.key, events.domain):
        hint = PARTS_HINT if two_files else "Choose one with --domain."
        raise InputError(f"The domains {first!r} and {second!r} have no shared {group_by}. {hint}")
    fewest_items = min(counts["items"] for counts in draft.facts["domains"].values())
    if two_files and _shared(events.item, events.domain) > fewest_items / 2:
        draft.notes.append(
            f"{first!r} and {second!r} share most item ids but are two domains here. {PARTS_HINT}"
        )


def _cut_at_gaps(events: Events, minutes: float) -> Events:
    if events.time is None:
        raise InputError("--session-gap needs timestamps, and the data has none")
    opens = opens_run(events.sequence)
    opens[1:] |= np.diff(events.time) > minutes * 60 * MICROSECONDS
    return replace(events, sequence=number_runs(opens), histories=False)
