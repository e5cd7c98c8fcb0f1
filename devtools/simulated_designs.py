"""Simulated sweeps' designs, with known effects, for the tests and the benchmark of effects."""

from functools import cache
from itertools import islice

import numpy as np

from raysbr.analysis.design_statistics import AdditiveModel
from raysbr.spaces.design import balanced_rows

DCMI, SRGTM = (3, 3, 3, 3, 4), (6, 3, 3)  # the explored keys' numbers of values
DESIGNS = 100
WORLDS = ("noise alone", "two strong keys", "an interaction", "heavy tails", "one noisy value")


@cache
def _design(sizes, trials, seed):
    rows = np.array(list(islice(balanced_rows(sizes, seed), trials)))
    return rows, AdditiveModel(rows, sizes)


def _credited(model, scores):
    return np.array([(abs(e.deltas) > e.reaches).any() for e in model.effects(scores)])


def false_credits(sizes, trials, world, sweeps):
    """The share of sweeps that credit any key which does nothing. The noise's SD is 1."""
    rng, count = np.random.default_rng([trials, WORLDS.index(world)]), 0
    for sweep in range(sweeps):
        rows, model = _design(sizes, trials, sweep % DESIGNS)
        scores, first, second = rng.standard_normal(trials), rows[:, -1], rows[:, -2]
        idle = len(sizes) - 2
        if world == "two strong keys":
            scores += rng.normal(0, 10, sizes[-1])[first] + rng.normal(0, 10, sizes[-2])[second]
        elif world == "an interaction":
            scores += rng.normal(0, 5, (sizes[-1], sizes[-2]))[first, second]
        elif world == "one noisy value":
            scores, idle = scores * np.where(first == 0, 5, 1) - 10 * (first == 0), len(sizes) - 1
        else:
            idle = len(sizes)
            scores = rng.standard_t(3, trials) if world == "heavy tails" else scores
        count += _credited(model, scores)[:idle].any()
    return count / sweeps


def power(sizes, trials, gap, sweeps):
    """The share of sweeps that credit a key whose three values lie `gap` SDs apart at the ends."""
    rng, count = np.random.default_rng([trials, gap]), 0
    for sweep in range(sweeps):
        rows, model = _design(sizes, trials, sweep % DESIGNS)
        count += _credited(model, rng.standard_normal(trials) + gap * rows[:, 1] / 2)[1]
    return count / sweeps
