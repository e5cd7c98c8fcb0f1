"""Simulated studies, with seed noise and correlated prefixes."""

import numpy as np

from raysbr.analysis.statistics import Difference, paired_difference

SESSIONS = 120
# By the seeds' part in the noise: the standard deviations that belong to a seed, to a session,
# and to one seed on one case.
NOISES = {"none": (0, 0.6, 0.2), "equal": (0.04, 0.3, 0.5), "dominant": (0.1, 0.05, 0.2)}


def study(
    rng: np.random.Generator, noise: str, seeds: int, variants: int, effect: float = 0.0
) -> list[Difference]:
    group = np.repeat(np.arange(SESSIONS), rng.geometric(0.3, SESSIONS))
    domain = rng.integers(2, size=len(group))
    of_seed, of_session, of_both = NOISES[noise]
    base, *others = (
        rng.normal(0, of_seed, (1 + variants, seeds, 1))
        + rng.normal(0, of_session, (1 + variants, 1, SESSIONS))[..., group]
        + rng.normal(0, of_both, (1 + variants, seeds, len(group)))
    )
    return [paired_difference(each + effect - base, group, domain, variants) for each in others]


def false_verdicts(noise: str, seeds: int, variants: int, studies: int) -> float:
    """The share of studies without any effect that call some variant better or worse."""
    rng = np.random.default_rng(0)
    null = (study(rng, noise, seeds, variants) for _ in range(studies))
    return sum(any(row.verdict != "inconclusive" for row in rows) for rows in null) / studies


def false_verdicts_over_windows(spread: float, windows: int, seeds: int, studies: int) -> float:
    """Of three variants, each of whose effect varies from window to window and is 0 on average."""
    rng, found = np.random.default_rng(0), 0
    group = np.repeat(np.arange(SESSIONS), 3)
    window, (of_seed, of_session, of_both) = group % windows, NOISES["equal"]
    for _ in range(studies):
        base, *others = (
            rng.normal(0, spread, (4, 1, windows))[..., window]
            + rng.normal(0, of_seed, (4, seeds, 1))
            + rng.normal(0, of_session, (4, 1, SESSIONS))[..., group]
            + rng.normal(0, of_both, (4, seeds, len(group)))
        )
        rows = (
            paired_difference(each - base, group, 0 * group, 3, None, window) for each in others
        )
        found += any(row.verdict != "inconclusive" for row in rows)
    return found / studies


def power(noise: str, seeds: int, variants: int, effect: float, studies: int) -> float:
    rng = np.random.default_rng(1)
    rows = (study(rng, noise, seeds, variants, effect)[0] for _ in range(studies))
    return sum(row.verdict == "better" for row in rows) / studies
