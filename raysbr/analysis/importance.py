"""Which searched keys move the score by more than chance would.

A sampler that learns keeps returning to its best trials, useless values included. So a key is
judged only by what it adds to the keys that are known to matter.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import fdtrc
from scipy.stats import rankdata

from raysbr.record.schema import Trial
from raysbr.spaces.space import Dimension, Space

FEWEST_TRIALS = 10
PERMUTATIONS = 999
ERROR_RATE = 0.02  # of crediting any one of the remaining keys by chance
Matrix = NDArray[np.float64]


def importances(space: Space, trials: Sequence[Trial], objective: str) -> dict[str, float]:
    """The share of the scores' variance of each key that beats the permutation baseline.

    Scores count by rank, and a pruned trial ranks below all that went further. A design's trials
    are left out, since nothing prunes them and they share their other settings.
    """
    scored = [t for t in trials if t.status in ("completed", "pruned") and not t.in_design]
    if len(scored) < FEWEST_TRIALS:
        return {}
    # A score is at most 1, so an epoch more outweighs it.
    came = [len(trial.epochs) if trial.status == "pruned" else 1e6 for trial in scored]
    score = rankdata(2 * np.array(came) + [max(trial.curve(objective)) for trial in scored])
    terms = {key: _terms(key, dimension, scored) for key, dimension in space.search.items()}

    def design(keys: Sequence[str]) -> Matrix:
        return np.hstack([np.ones((len(scored), 1)), *(terms[key] for key in keys)])

    chosen: list[str] = []
    rng = np.random.default_rng(0)
    while others := {key: each for key, each in terms.items() if key not in chosen}:
        if (key := _beats_chance(design(chosen), others, score, rng)) is None:
            break
        chosen.append(key)
    # An early choice may only have stood in for a later one.
    for key in list(chosen):
        rest = design([other for other in chosen if other != key])
        if _p_values(rest, terms[key], score[:, None])[0] > ERROR_RATE:
            chosen.remove(key)

    def unexplained(keys: Sequence[str]) -> float:
        return float(np.square(_residuals(design(keys), score)).sum())

    total, left = unexplained([]), unexplained(chosen)
    own = {key: unexplained([k for k in chosen if k != key]) - left for key in chosen}
    shares = {key: (1 - left / total) * each / sum(own.values()) for key, each in own.items()}
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def _terms(key: str, dimension: Dimension, trials: Sequence[Trial]) -> Matrix:
    """Columns for a key's effect. They are 0 in the trials to which the key does not apply."""
    applies = np.array([dimension.applies(trial.params) for trial in trials])
    values = np.array([trial.params[key] for trial in trials])
    if not applies.any():
        return np.zeros((len(trials), 1))
    if values.dtype.kind in "bU":
        columns = (values[:, None] == np.unique(values)).astype(np.float64)
    else:  # a slope and a bend
        logs = dimension.log and values.min() > 0
        place = rankdata(values) if dimension.choices else np.log(values) if logs else values
        place = (place - place.mean()) / (place.std() or 1)
        columns = np.column_stack([place, place**2])
    return (columns - columns[applies].mean(0)) * applies[:, None]


def _beats_chance(
    known: Matrix, candidates: dict[str, Matrix], score: Matrix, rng: np.random.Generator
) -> str | None:
    """The candidate that explains most, if the best one seldom does as well on shuffled scores."""
    left = _residuals(known, score)
    scores = np.column_stack([left, *(rng.permutation(left) for _ in range(PERMUTATIONS))])
    p_values = np.stack([_p_values(known, each, scores) for each in candidates.values()])
    best = p_values.min(0)
    return (
        list(candidates)[p_values[:, 0].argmin()]
        if (best <= best[0]).mean() <= ERROR_RATE
        else None
    )


def _p_values(known: Matrix, added: Matrix, scores: Matrix) -> Matrix:
    """The p-values of the F test for adding these columns, for each column of scores."""
    both = np.hstack([known, added])
    ranks = [np.linalg.matrix_rank(each, tol=1e-8) for each in (known, both)]
    gained, spare = ranks[1] - ranks[0], len(scores) - ranks[1]
    if not gained or spare < 2:
        return np.ones(scores.shape[1])
    before, after = (np.square(_residuals(each, scores)).sum(0) + 1e-9 for each in (known, both))
    return fdtrc(gained, spare, np.maximum(before / after - 1, 0) * spare / gained)


def _residuals(columns: Matrix, values: Matrix) -> Matrix:
    return values - columns @ np.linalg.lstsq(columns, values, rcond=1e-10)[0]
