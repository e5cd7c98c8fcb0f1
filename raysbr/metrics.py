"""Metrics from per-case ranks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from raysbr.errors import InputError

CUTOFFS = (10, 20)
MOST_CUTOFFS, _CUTOFF = 10, "[1-9][0-9]{0,3}"

Metrics = dict[str, Any]


@dataclass(frozen=True)
class Metric:
    """The mean over cases of a gain that follows from the target's rank, and is 0 past the cutoff.

    A subclass that is listed in `METRICS` can be an objective, and works on stored ranks.
    """

    key: ClassVar[str]
    title: ClassVar[str]
    cutoff: int

    def gain(self, rank: NDArray[np.float64]) -> NDArray[np.float64]:
        """What a case is worth at each of these ranks, which count from 1."""
        raise NotImplementedError

    def of_cases(self, rank: NDArray[np.integer]) -> NDArray[np.float64]:
        gain = self.gain(np.maximum(rank, 1).astype(np.float64))
        return np.where((rank >= 1) & (rank <= self.cutoff), gain, 0.0)

    def mean(self, rank: NDArray[np.integer], domain: NDArray[np.int8]) -> float:
        """The mean over the domains that were scored, where a rank is not 0. Without cases, 0."""
        values = self.of_cases(rank)
        means = [values[domain == each].mean() for each in np.unique(domain[rank > 0])]
        return float(np.mean(means)) if means else 0.0

    @property
    def name(self) -> str:
        return f"{self.key}_at_{self.cutoff}"

    @property
    def label(self) -> str:
        return f"{self.title}@{self.cutoff}"


class Recall(Metric):
    """The share of cases whose target is listed: a gain of 1. Papers also call it the hit rate."""

    key, title = "recall", "Recall"

    def gain(self, rank: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.ones_like(rank)


class ReciprocalRank(Metric):
    """The mean reciprocal rank: a gain of `1 / rank`."""

    key, title = "mrr", "MRR"

    def gain(self, rank: NDArray[np.float64]) -> NDArray[np.float64]:
        return 1 / rank


class DiscountedGain(Metric):
    """Normalised discounted cumulative gain, with one target: a gain of `1 / log2(rank + 1)`."""

    key, title = "ndcg", "NDCG"

    def gain(self, rank: NDArray[np.float64]) -> NDArray[np.float64]:
        return 1 / np.log2(rank + 1)


METRICS: tuple[type[Metric], ...] = (Recall, ReciprocalRank, DiscountedGain)


def metrics_at(cutoffs: Sequence[int]) -> list[Metric]:
    return [kind(cutoff) for kind in METRICS for cutoff in cutoffs]


OBJECTIVES = tuple(metric.name for metric in metrics_at(CUTOFFS))


def metric_named(name: str) -> Metric:
    """The metric behind a name that a user gave or a record holds, such as `mrr_at_20`."""
    for kind in METRICS:
        if found := re.fullmatch(f"{kind.key}_at_({_CUTOFF})", name):
            return kind(int(found[1]))
    raise InputError(f"--metric takes one such as recall_at_50 or mrr_at_5, not {name!r}")


def metric_label(name: str) -> str:
    return metric_named(name).label


@dataclass(frozen=True)
class View:
    """What a command asks to see of the stored ranks, beside the usual metrics."""

    cutoffs: tuple[int, ...] = ()
    metric: str | None = None  # of the verdicts, in place of the objective

    @classmethod
    def parse(cls, cutoffs: str | Sequence[int] | None, metric: str | None) -> "View":
        written = cutoffs.replace(",", " ").split() if isinstance(cutoffs, str) else cutoffs or ()
        if len(written) > MOST_CUTOFFS or not all(re.fullmatch(_CUTOFF, str(k)) for k in written):
            raise InputError(
                f"--cutoffs takes up to {MOST_CUTOFFS} numbers from 1 to 9999, such as 5,10,20,50, "
                f"and not {cutoffs!r:.60}"
            )
        if metric:
            metric_named(metric)
        return cls(tuple(sorted(set(map(int, written)))), metric)

    @property
    def metrics(self) -> list[str]:
        at_cutoffs = [metric.name for metric in metrics_at(self.cutoffs)]
        return [*at_cutoffs, *filter(None, [self.metric])]


def rank_metrics(
    rank: NDArray[np.integer],
    repeat: NDArray[np.bool_],
    known: NDArray[np.bool_],
    shown: NDArray[np.int64],
    clicks: NDArray[np.int64],
) -> Metrics:
    """`shown` counts, for each cutoff, the lists that hold each item. No cases gives None."""
    metrics: Metrics = {each.name: _mean(each.of_cases(rank)) for each in metrics_at(CUTOFFS)}
    for cutoff, times_shown in zip(CUTOFFS, shown, strict=True):
        hit = rank <= cutoff
        metrics[f"repeat_recall_at_{cutoff}"] = _mean(hit[repeat])
        metrics[f"new_recall_at_{cutoff}"] = _mean(hit[~repeat])
        metrics[f"coverage_at_{cutoff}"] = _mean(times_shown > 0)
        mean_clicks = times_shown @ clicks / max(times_shown.sum(), 1)
        metrics[f"popularity_at_{cutoff}"] = float(mean_clicks / clicks.max())
    for each in (Recall(20), ReciprocalRank(20)):
        metrics[f"known_{each.name}"] = _mean(each.of_cases(rank[known]))
    return metrics | {"known_share": _mean(known), "cases": len(rank)}


def mean_metrics(each: Sequence[Metrics]) -> Metrics:
    """The mean over domains or windows, with their cases added up."""
    combined: Metrics = {
        key: _mean(np.array([metrics[key] for metrics in each if metrics[key] is not None]))
        for key in each[0]
        if key != "domains"
    }
    combined["cases"] = sum(metrics["cases"] for metrics in each)
    if "domains" in each[0]:
        names = each[0]["domains"]
        combined["domains"] = {n: mean_metrics([m["domains"][n] for m in each]) for n in names}
    return combined


def combine_domains(by_domain: dict[str, Metrics], named: bool) -> Metrics:
    return mean_metrics(list(by_domain.values())) | ({"domains": by_domain} if named else {})


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) else None
