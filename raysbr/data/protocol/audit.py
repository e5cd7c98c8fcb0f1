"""Figures about a prepared log: its periods, its cases, and a floor for any model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from raysbr.data.dataset import CaseRules, FoldSpec, Log, Period, iso_time, period_name
from raysbr.data.protocol.events import number_runs, opens_run, sort_order
from raysbr.data.protocol.folds import UNKNOWN, Cases, Fold, make_fold
from raysbr.data.summary import Audit, Counts, PeriodSummary

CUTOFF = 20


@dataclass(frozen=True)
class _FoldFigures:
    fitted: Counts
    scored: Counts
    vocabulary: Counts
    unknown_share: float
    repeat_share: float | None
    successor_floor: dict[str, float] | None


def audit(log: Log, rules: CaseRules, windows: int) -> Audit:
    periods = range(Period.TEST + windows)
    folds = {
        period_name(period): _describe_fold(make_fold(log, FoldSpec.scoring(period, rules)))
        for period in periods[1:]
    }
    test = folds["test"]
    cases = {"train": folds["validation"].fitted} | {name: f.scored for name, f in folds.items()}
    lengths = np.diff(np.flatnonzero(opens_run(log.sequence)), append=len(log.sequence))
    return {
        "examples": {period: sum(counts.values()) for period, counts in cases.items()},
        "examples_by_domain": cases,
        "refit_examples": sum(test.fitted.values()),
        "periods": {period_name(period): _describe_period(log, period) for period in periods},
        "session_length": {
            "min": int(lengths.min()),
            "median": float(np.median(lengths)),
            "mean": float(lengths.mean()),
            "p95": float(np.percentile(lengths, 95)),
            "max": int(lengths.max()),
        },
        "test_overlap_share": _overlap(log),
        "vocabulary": {name: fold.vocabulary for name, fold in folds.items()},
        "unknown_share": {name: fold.unknown_share for name, fold in folds.items()},
        "repeat_share": {name: fold.repeat_share for name, fold in folds.items()},
        "successor_floor": {name: fold.successor_floor for name, fold in folds.items()},
    }


def _describe_fold(fold: Fold) -> _FoldFigures:
    names = [catalogue.domain for catalogue in fold.catalogues]

    def per_domain(cases: Cases) -> dict[str, int]:
        return {name: int((cases.domain == index).sum()) for index, name in enumerate(names)}

    scored = per_domain(fold.scored)
    floor = None
    if all(scored.values()):
        ranks = [successor_ranks(fold, domain) for domain in range(len(names))]
        floor = {
            f"recall_at_{CUTOFF}": float(np.mean([(r <= CUTOFF).mean() for r in ranks])),
            f"mrr_at_{CUTOFF}": float(np.mean([((r <= CUTOFF) / r).mean() for r in ranks])),
        }
    return _FoldFigures(
        fitted=per_domain(fold.fitted),
        scored=scored,
        vocabulary={catalogue.domain: len(catalogue) for catalogue in fold.catalogues},
        unknown_share=fold.unknown_share,
        repeat_share=float(fold.scored.repeat.mean()) if len(fold.scored) else None,
        successor_floor=floor,
    )


def successor_ranks(fold: Fold, domain: int) -> NDArray[np.float64]:
    """Each target's rank among the successors of its last click. Infinite past the cutoff."""
    pairs, counts = np.unique(_transitions(fold.fitted, domain), return_counts=True)
    source, target = pairs >> 32, pairs & 0xFFFFFFFF
    order = sort_order(source, -counts, -fold.catalogues[domain].counts[target])
    opens = opens_run(source)
    rank = np.arange(1.0, len(pairs) + 1) - np.flatnonzero(opens)[number_runs(opens)]
    listed = pd.Series(rank[rank <= CUTOFF], index=pairs[order[rank <= CUTOFF]])
    return listed.reindex(_transitions(fold.scored, domain), fill_value=np.inf).to_numpy()


def _transitions(cases: Cases, domain: int) -> NDArray[np.int64]:
    """Each case's last click and target in one number, negative where either is unknown."""
    stream, own = cases.streams[domain], cases.domain == domain
    end = stream.end[own]
    has_input = end > stream.start[own]
    pairs = np.full(len(end), UNKNOWN, np.int64)
    pairs[has_input] = stream.item[end[has_input] - 1]
    pairs <<= 32
    pairs |= cases.target[own]
    return pairs


def _describe_period(log: Log, period: int) -> PeriodSummary:
    rows = log.period == period
    start = end = None
    if log.time is not None and rows.any():
        times = log.time[rows]
        start, end = iso_time(times.min()), iso_time(times.max())
    sessions = int(opens_run(log.sequence[rows]).sum())
    return {"events": int(rows.sum()), "sessions": sessions, "start": start, "end": end}


def _overlap(log: Log) -> float | None:
    """The share of test events that are older than the newest event fitted before the test."""
    is_test, is_earlier = log.period == Period.TEST, log.period < Period.TEST
    if log.time is None or not is_earlier.any() or not is_test.any():
        return None
    return float((log.time[is_test] < log.time[is_earlier].max()).mean())
