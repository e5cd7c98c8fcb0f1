"""Paired differences, with intervals that cover both the seeds and the test sample."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import chdtri, ndtr, stdtrit

from raysbr.limits import MOST_SEEDS

ERROR_RATE = 0.05
POWER = 0.8
WORTH_MORE_SEEDS = 0.75  # if they can narrow an interval to this share of its width
Verdict = Literal["better", "worse", "equivalent", "inconclusive", "not applicable"]
_QUANTILES = (np.arange(40) + 0.5) / 40


@dataclass(frozen=True)
class Noise:
    """The variances behind a mean difference."""

    seeds: int
    groups: int
    comparisons: int
    of_a_seed: float
    of_cases: float  # what no number of seeds removes
    of_a_seed_on_cases: float
    windows: int = 1
    of_windows: float = 0.0  # of the mean over them, which holds the cases' variance too

    def reach(self, seed_variance_ratio: float | NDArray[np.float64] = 1.0) -> NDArray[np.float64]:
        """Half an interval's width. Each term has its own t quantile (Banerjee, 1961).

        Pooled degrees of freedom would grow exactly when a few seeds happen to agree.
        """
        level = 1 - ERROR_RATE / self.comparisons / 2
        t_cases, t_seeds = stdtrit([self.groups - 1, max(self.seeds - 1, 1)], level)
        of_cases, of_seeds = self._terms()
        t_windows = stdtrit(max(self.windows - 1, 1), level)
        of_test = max(t_cases**2 * of_cases, t_windows**2 * self.of_windows)
        return np.sqrt(of_test + t_seeds**2 * of_seeds * seed_variance_ratio)

    def power(self, effect: float) -> float:
        """The chance of a verdict. A study's seeds may agree better or worse than these did."""
        degrees = max(self.seeds - 1, 1)
        reaches = self.reach(chdtri(degrees, _QUANTILES) / degrees)
        of_cases, of_seeds = self._terms()
        spread = (max(of_cases, self.of_windows) + of_seeds) ** 0.5
        return float(ndtr((effect - reaches) / max(spread, 1e-15)).mean())

    def _terms(self) -> tuple[float, float]:
        return self.of_cases + self.of_a_seed_on_cases / self.seeds, self.of_a_seed / self.seeds


@dataclass(frozen=True)
class Difference:
    delta: float
    noise: Noise
    margin: float | None = None

    @property
    def interval(self) -> tuple[float, float]:
        reach = float(self.noise.reach())
        return self.delta - reach, self.delta + reach

    @property
    def verdict(self) -> Verdict:
        low, high = self.interval
        if self.margin is not None and -self.margin < low and high < self.margin:
            return "equivalent"
        return "better" if low > 0 else "worse" if high < 0 else "inconclusive"

    @property
    def detectable(self) -> float:
        """The true effect that would get a verdict four times in five."""
        if (reach := float(self.noise.reach())) < 1e-14:
            return 0.0
        return float(brentq(lambda effect: self.noise.power(effect) - POWER, 0, 10 * reach))

    @cached_property
    def seeds_needed(self) -> int | None:
        """The seeds for a verdict in four of five fresh studies, if the true effect is `delta`.

        None if no number that a study may have is enough.
        """
        gap = max(abs(self.delta), (self.margin or 0) - abs(self.delta))
        counts = range(2, MOST_SEEDS + 1)
        return next((n for n in counts if replace(self.noise, seeds=n).power(gap) >= POWER), None)

    @property
    def advice(self) -> str:
        """What a study needs where this one is inconclusive."""
        has_seeds = self.noise.seeds > 1
        if has_seeds and (needed := self.seeds_needed):
            return f"a fresh study needs about {needed} seeds"
        narrowest = float(replace(self.noise, seeds=MOST_SEEDS).reach())
        if has_seeds and narrowest < WORTH_MORE_SEEDS * self.noise.reach():
            return f"more seeds would narrow it, {MOST_SEEDS} to about ±{100 * narrowest:.2g}"
        return "only more test data would help"


def strata(domain: NDArray[np.integer], window: NDArray[np.integer]) -> NDArray[np.integer]:
    """Each domain in each window counts alike."""
    return 2 * window.astype(np.int64) + domain


def case_weights(domain: NDArray[np.integer]) -> NDArray[np.float64]:
    """Weights under which a sum over cases is the mean of the domains' means."""
    sizes = np.bincount(domain)
    return 1 / (sizes[domain] * np.count_nonzero(sizes))


def paired_difference(
    differences: NDArray[np.float64],
    group: NDArray[np.integer],
    domain: NDArray[np.integer],
    comparisons: int = 1,
    margin: float | None = None,
    window: NDArray[np.integer] | None = None,
) -> Difference | None:
    """The mean of variant minus base, over seeds (rows) and cases (columns). None for one group.

    The variance is that of the seeds' mean, plus the cluster-robust variance of the cases, with a
    group as the cluster. Noise that belongs to one seed and one case is in both terms, which errs
    on the wide side. The level follows Bonferroni. One row stands for a model with no randomness.

    With windows, the variance of their means takes the cases' place wherever it reaches further.
    """
    window = np.zeros_like(domain) if window is None else window
    domain = strata(domain, window)
    seeds, weight = len(differences), case_weights(domain)
    _, cluster = np.unique(group, return_inverse=True)
    groups, sizes = int(cluster.max()) + 1, np.maximum(np.bincount(domain), 1)
    if groups < 2:
        return None
    centred = (row - (np.bincount(domain, row) / sizes)[domain] for row in differences)
    influence = np.stack([np.bincount(cluster, weight * row) for row in centred])
    influence *= (groups / (groups - 1)) ** 0.5
    by_seed, of_mean = differences @ weight, float(np.square(influence.mean(0)).sum())
    of_a_seed = on_cases = 0.0
    if seeds > 1:
        of_a_seed = float(by_seed.var(ddof=1))
        on_cases = min(float(influence.var(0, ddof=1).sum()), of_mean * seeds)
    of_cases = max(of_mean - on_cases / seeds, 0)
    by_window = np.bincount(window, differences.mean(0) * weight) / np.bincount(window, weight)
    windows = len(by_window)
    of_windows = float(by_window.var(ddof=1)) / windows if windows > 1 else 0.0
    noise = Noise(seeds, groups, comparisons, of_a_seed, of_cases, on_cases, windows, of_windows)
    return Difference(float(by_seed.mean()), noise, margin)


def mean_and_spread(values: list[float]) -> tuple[float | None, float | None]:
    spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return (float(np.mean(values)) if values else None), spread
