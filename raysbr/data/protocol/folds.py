"""Folds: a vocabulary, the cases that are fitted and the cases that are scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.data.dataset import FoldSpec, Log, now
from raysbr.data.features import Features, FeatureSource
from raysbr.data.protocol.events import number_runs, opens_run
from raysbr.data.reading.columns import as_label

SORTED_AT_ONCE = 1 << 15
MOST_KINDS = 100
UNKNOWN = -1  # and below: each item outside the vocabulary has a negative code of its own


@dataclass(frozen=True)
class Catalogue:
    """One domain's vocabulary, with each item's clicks in the fitted period."""

    domain: str
    ids: list[str]
    counts: NDArray[np.int64]  # 0 for an item that only the item table has
    kinds: tuple[str, ...] = ()  # the types of event
    source: FeatureSource | Features | None = None
    available_from: Mapping[str, int] = field(default_factory=dict)  # no list has them earlier
    added: int = 0  # the last items, which came after the fit

    @property
    def features(self) -> Features | None:
        return self.source.features if isinstance(self.source, FeatureSource) else self.source

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def original(self) -> slice:
        """The items of the fit. A figure over all items reads these, so that none moves later."""
        return slice(len(self) - self.added)

    def take(self, rows: NDArray[np.intp]) -> "Catalogue":
        ids, features = [self.ids[row] for row in rows], self.features
        source = features.take(rows) if features else None
        return Catalogue(
            self.domain, ids, self.counts[rows], self.kinds, source, self.available_from
        )


@dataclass(frozen=True)
class Stream:
    """One domain's known events. Case `i` has the input `item[start[i]:end[i]]`."""

    item: NDArray[np.int32]
    time: NDArray[np.int64] | None
    start: NDArray[np.int32]
    end: NDArray[np.int32]
    bounds: NDArray[np.int32]  # sequence `g` has the events `item[bounds[g]:bounds[g + 1]]`
    kind: NDArray[np.int8] | None = None  # an index into the catalogue's `kinds`, or -1


@dataclass(frozen=True)
class Cases:
    """Every prefix as offsets into the streams, so memory follows events. Sorted by domain."""

    streams: tuple[Stream, ...]
    domain: NDArray[np.int8]
    target: NDArray[np.int32]
    group: NDArray[np.int32]  # the session or user
    repeat: NDArray[np.bool_]  # the target was clicked earlier in the sequence
    with_unknown: tuple[Stream, ...] = ()  # as `streams`, with unknown items, if there are any
    is_scored_kind: NDArray[np.bool_] | None = None  # of the target, under --target-event
    asked_at: NDArray[np.int64] | None = None  # of requests, which need not have times

    def __len__(self) -> int:
        return len(self.target)

    @property
    def input_length(self) -> NDArray[np.int32]:
        """Known clicks before the target in its own domain, before any cut."""
        return np.choose(self.domain, [stream.end - stream.start for stream in self.streams])

    @property
    def has_unknown_input(self) -> NDArray[np.bool_]:
        lengths = [each.end - each.start for each in self.with_unknown or self.streams]
        return np.choose(self.domain, lengths) > self.input_length

    @property
    def moment(self) -> NDArray[np.integer]:
        """Orders fitted cases in time: by their input's last click, or else by their session."""
        if self.streams[0].time is None:
            return self.group
        return np.choose(
            self.domain, [s.time[s.end - 1] for s in self.streams if s.time is not None]
        )

    def request_times(self, rows: NDArray[np.intp]) -> NDArray[np.int64]:
        """When these cases' lists are asked for: at their last click in any domain, or else now."""
        if self.asked_at is not None:
            return self.asked_at[rows]
        latest = np.full(len(rows), np.iinfo(np.int64).min)
        for clicks in self.with_unknown or self.streams:
            if clicks.time is None:
                return np.full(len(rows), now())
            has_input = clicks.end[rows] > clicks.start[rows]
            last = clicks.time[clicks.end[rows][has_input] - 1]
            latest[has_input] = np.maximum(latest[has_input], last)
        return latest

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Cases":
        streams, with_unknown = (
            tuple(replace(s, start=s.start[rows], end=s.end[rows]) for s in each)
            for each in (self.streams, self.with_unknown)
        )
        per_case = self.domain[rows], self.target[rows], self.group[rows], self.repeat[rows]
        is_scored_kind = None if self.is_scored_kind is None else self.is_scored_kind[rows]
        asked_at = None if self.asked_at is None else self.asked_at[rows]
        return Cases(streams, *per_case, with_unknown, is_scored_kind, asked_at)

    @property
    def is_held_back(self) -> NDArray[np.bool_]:
        """The half of the sessions that judges an ensemble. The other half chooses it."""
        drawn = np.random.default_rng(1).random(self.group.max(initial=0) + 1)
        return drawn[self.group] < 0.5

    def alone(self, domain: int) -> "Cases":
        """One domain's cases, as if there were no other."""
        own = self.take(self.domain == domain)
        return replace(
            own,
            streams=(own.streams[domain],),
            with_unknown=own.with_unknown[domain : domain + 1],
            domain=np.zeros_like(own.domain),
        )


@dataclass(frozen=True)
class Fold:
    catalogues: tuple[Catalogue, ...]
    fitted: Cases
    scored: Cases
    unknown_share: float  # of the scored period's events, those outside the vocabulary

    @property
    def has_time(self) -> bool:
        return self.fitted.streams[0].time is not None

    def sampled(self, cases: int) -> "Fold":
        """The fold with about this many scored cases.

        They are whole sessions, and the same ones at every call.
        """
        group = self.scored.group
        order = np.random.default_rng(0).permutation(group.max() + 1)
        reached = np.bincount(group)[order].cumsum()
        chosen = order[: np.searchsorted(reached, cases) + 1]
        return replace(self, scored=self.scored.take(np.isin(group, chosen)))


def fitted_events(log: Log, spec: FoldSpec) -> NDArray[np.bool_]:
    in_fit = np.isin(log.period, spec.fitted)
    if spec.rules.min_length > 1:
        lengths = np.bincount(log.sequence[in_fit], minlength=log.sequence[-1] + 1)
        in_fit &= (lengths >= spec.rules.min_length)[log.sequence]
    return in_fit


def make_fold(log: Log, spec: FoldSpec) -> Fold:
    """Reads no event outside the fitted and the scored ones."""
    catalogues, in_fit = [], fitted_events(log, spec)
    kinds, fits_whole_log = _fitted_kinds(log, in_fit), np.isin(log.period, spec.fitted).all()
    for domain, name in enumerate(log.domains):
        fitted = log.item[in_fit & (log.domain == domain)]
        counts = np.bincount(fitted, minlength=len(log.item_ids))
        codes = np.flatnonzero(counts >= spec.rules.min_item_count)
        ids = log.item_ids.take(codes).to_numpy(zero_copy_only=False)
        clicks, facts = counts[codes], log.items[domain] if log.items else None
        upcoming: dict[str, int] = {}
        if facts:
            known = facts.known_at(
                None if log.time is None else int(log.time[in_fit].max(initial=0))
            )
            if fits_whole_log:  # No event is left that a later item's row could give away.
                every = np.arange(len(facts.table))
                known, upcoming = every, facts.available_from(np.setdiff1d(every, known))
            listed = facts.ids.take(known)
            listed = listed.filter(pc.invert(pc.is_in(listed, log.item_ids.take(codes))))
            code = pc.index_in(listed, log.item_ids).fill_null(UNKNOWN).to_numpy()
            ids = np.r_[ids, listed.to_numpy(zero_copy_only=False)]
            clicks = np.r_[clicks, np.where(code >= 0, counts[code], 0)]
        # Tied scores rank in vocabulary order, so that order must know nothing about the items.
        order = np.argsort(pd.util.hash_array(ids, categorize=False), kind="stable")
        names = ids[order].tolist()
        source = FeatureSource(facts, known, names) if facts else None
        catalogues.append(Catalogue(name, names, clicks[order], kinds, source, upcoming))
    return fold_with_vocabulary(log, catalogues, spec)


def _fitted_kinds(log: Log, in_fit: NDArray[np.bool_]) -> tuple[str, ...]:
    """The commonest types among the fitted events. One type alone tells nothing."""
    if log.kind is None:
        return ()
    counts = np.bincount(log.kind[in_fit & (log.kind >= 0)])
    commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_KINDS)]
    return tuple(log.kinds[code] for code in sorted(commonest)) if len(commonest) > 1 else ()


def fold_with_vocabulary(log: Log, catalogues: Sequence[Catalogue], spec: FoldSpec) -> Fold:
    rules = spec.rules
    in_fit, in_scored = fitted_events(log, spec), np.isin(log.period, spec.scored)
    known = np.full(len(log.item), UNKNOWN, np.int32)
    for domain, catalogue in enumerate(catalogues):
        index_of = pc.index_in(log.item_ids, pa.array(catalogue.ids, log.item_ids.type))
        in_domain = log.domain == domain
        known[in_domain] = index_of.fill_null(UNKNOWN).to_numpy()[log.item[in_domain]]

    is_known = known >= 0
    known[~is_known] -= log.item[~is_known]
    visible = np.isin(log.period, spec.fitted + spec.scored) & np.isin(
        log.sequence, log.sequence[in_scored], kind="table"
    )
    if not rules.score_unknown:
        visible &= is_known
    # A model has its own numbers for the types.
    labels = list(map(as_label, catalogues[0].kinds))
    own = np.array([labels.index(kind) if kind in labels else -1 for kind in log.kinds], np.intp)
    kind = None if log.kind is None else np.array([*own, -1], np.int8)[log.kind]
    scored = _cases(log, known, kind, visible, in_scored, rules.min_prefix)
    return Fold(
        catalogues=tuple(catalogues),
        fitted=_cases(log, known, kind, in_fit & is_known, in_fit, rules.min_prefix),
        scored=scored if scored.is_scored_kind is None else scored.take(scored.is_scored_kind),
        unknown_share=float((in_scored & ~is_known).sum() / max(in_scored.sum(), 1)),
    )


def _cases(
    log: Log,
    known: NDArray[np.int32],
    kind: NDArray[np.int8] | None,
    visible: NDArray[np.bool_],
    may_be_target: NDArray[np.bool_],
    min_prefix: int,
) -> Cases:
    if log.is_target is not None:
        may_be_target = may_be_target & log.is_target
    item, domain = known[visible], log.domain[visible]
    time = None if log.time is None else log.time[visible]
    opens_sequence = opens_run(log.sequence[visible])
    group = number_runs(opens_sequence)
    sequence_start = _run_start(opens_sequence)
    # The other domain is visible only up to the first event that shares the target's timestamp.
    moment_start = None
    if time is not None and len(log.domains) > 1:
        moment_start = _run_start(opens_sequence | opens_run(time))

    targets_by_domain = []
    for index in range(len(log.domains)):
        earlier = _count_before(domain == index)
        enough = earlier - earlier[sequence_start] >= min_prefix
        is_target = may_be_target[visible] & (domain == index) & enough
        targets_by_domain.append(np.flatnonzero(is_target).astype(np.int32))
    targets = np.concatenate(targets_by_domain)

    def stream(index: int, listed: NDArray[np.bool_]) -> Stream:
        member = (domain == index) & listed
        earlier = _count_before(member)
        cut = targets
        if moment_start is not None:
            cut = np.where(domain[targets] == index, targets, moment_start[targets])
        stream_time = None if time is None else time[member]
        start, end = earlier[sequence_start[targets]], earlier[cut]
        bounds = np.append(earlier[opens_sequence], member.sum(dtype=np.int32))
        return Stream(
            item[member],
            stream_time,
            start,
            end,
            bounds,
            None if kind is None else kind[visible][member],
        )

    is_known, domains = item >= 0, range(len(log.domains))
    streams = tuple(stream(index, is_known) for index in domains)
    whole = () if is_known.all() else tuple(stream(i, np.ones_like(is_known)) for i in domains)
    repeat = _seen_before(group, log.item[visible], domain)
    is_scored_kind = None
    if log.target_kind and log.kind is not None:
        is_scored_kind = log.kind[visible][targets] == log.kinds.index(log.target_kind)
    per_case = domain[targets], item[targets], group[targets], repeat[targets]
    return Cases(streams, *per_case, whole, is_scored_kind)


def _run_start(opens: NDArray[np.bool_]) -> NDArray[np.int32]:
    return np.maximum.accumulate(np.arange(len(opens), dtype=np.int32) * opens)


def _count_before(flags: NDArray[np.bool_]) -> NDArray[np.int32]:
    return np.cumsum(flags, dtype=np.int32) - flags


def _seen_before(
    group: NDArray[np.int32], item: NDArray[np.int32], domain: NDArray[np.int8]
) -> NDArray[np.bool_]:
    """A few sequences at a time, so that the sort stays in the cache."""
    seen = np.empty(len(group), bool)
    edges = [*np.unique(np.searchsorted(group, group[::SORTED_AT_ONCE])), len(group)]
    for part in map(slice, edges, edges[1:]):
        key = group[part].astype(np.int64) << 32 | item[part].astype(np.int64) << 1 | domain[part]
        order = np.argsort(key, kind="stable")
        seen[part][order] = ~opens_run(key[order])
    return seen
