"""Metrics from per-case ranks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raysbr.errors import InputError

CUTOFFS, MEASURES = (10, 20), ("recall", "mrr", "ndcg")
MOST_CUTOFFS, _CUTOFF = 10, "[1-9][0-9]{0,3}"
OBJECTIVES = tuple(f"{name}_at_{k}" for name in MEASURES for k in CUTOFFS)
DEFAULT_OBJECTIVE = "mrr_at_20"

Metrics = dict[str, Any]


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
        if metric and not re.fullmatch(f"({'|'.join(MEASURES)})_at_{_CUTOFF}", metric):
            raise InputError(f"--metric takes one such as recall_at_50 or mrr_at_5, not {metric!r}")
        return cls(tuple(sorted(set(map(int, written)))), metric)

    @property
    def metrics(self) -> list[str]:
        at_cutoffs = [f"{name}_at_{k}" for name in MEASURES for k in self.cutoffs]
        return [*at_cutoffs, *filter(None, [self.metric])]


def case_values(metric: str, rank: NDArray[np.integer]) -> NDArray[np.float64]:
    """Each case's part in a metric such as `mrr_at_20`, which is their mean."""
    name, cutoff = metric.split("_at_")
    place = np.maximum(rank, 1).astype(np.float64)
    gain = {"recall": 1.0, "mrr": 1 / place, "ndcg": 1 / np.log2(place + 1)}[name]
    return np.where((rank >= 1) & (rank <= int(cutoff)), gain, 0.0)


def objective_value(metric: str, rank: NDArray[np.integer], domain: NDArray[np.int8]) -> float:
    """The mean over the domains that were scored, where a rank is not 0. Without cases, 0."""
    values = case_values(metric, rank)
    means = [values[domain == each].mean() for each in np.unique(domain[rank > 0])]
    return float(np.mean(means)) if means else 0.0


def rank_metrics(
    rank: NDArray[np.integer],
    repeat: NDArray[np.bool_],
    known: NDArray[np.bool_],
    shown: NDArray[np.int64],
    clicks: NDArray[np.int64],
) -> Metrics:
    """`shown` counts, for each cutoff, the lists that hold each item. No cases gives None."""
    metrics: Metrics = {name: _mean(case_values(name, rank)) for name in OBJECTIVES}
    for cutoff, times_shown in zip(CUTOFFS, shown, strict=True):
        hit = rank <= cutoff
        metrics[f"repeat_recall_at_{cutoff}"] = _mean(hit[repeat])
        metrics[f"new_recall_at_{cutoff}"] = _mean(hit[~repeat])
        metrics[f"coverage_at_{cutoff}"] = _mean(times_shown > 0)
        mean_clicks = times_shown @ clicks / max(times_shown.sum(), 1)
        metrics[f"popularity_at_{cutoff}"] = float(mean_clicks / clicks.max())
    for name in ("recall_at_20", "mrr_at_20"):
        metrics[f"known_{name}"] = _mean(case_values(name, rank[known]))
    return metrics | {"known_share": _mean(known), "cases": len(rank)}


def mean_metrics(each: Sequence[Metrics]) -> Metrics:
    """Over domains or windows, with their cases added up."""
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


def metric_label(metric: str) -> str:
    name, cutoff = metric.split("_at_")
    return f"{'Recall' if name == 'recall' else name.upper()}@{cutoff}"


def _mean(values: NDArray[Any]) -> float | None:
    return float(values.mean()) if len(values) else None
