"""Optuna's TPE proposes the next config from the trials on record.

The study is rebuilt from the record for each proposal. So a resumed sweep has all that an
uninterrupted one has, and Optuna holds no state that a crash could leave behind.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState, create_trial

from raysbr.record.experiment import ranked
from raysbr.record.schema import Trial
from raysbr.spaces.space import Dimension, Space

RANDOM_TRIALS = 6
WARM_STARTS = 4
MOST_REMEMBERED = 200  # the best half and the newest half, which keeps a proposal's cost flat
ATTEMPTS_AT_A_NEW_CONFIG = 20


def distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choices:
        return CategoricalDistribution(dimension.choices)
    assert dimension.low is not None and dimension.high is not None
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)


def searched_defaults(space: Space) -> dict[str, Any]:
    """The defaults as a point of the space, less those that lie outside it."""
    return {
        key: space.defaults[key]
        for key, dimension in space.search.items()
        if dimension.applies(space.defaults) and dimension.holds(space.defaults[key])
    }


def warm_starts(space: Space, best_first: Sequence[Trial]) -> list[dict[str, Any]]:
    """The points of this space that lie nearest to an earlier search's best trials."""
    starts = [searched_defaults(space)]
    for trial in best_first:
        point: dict[str, Any] = {}
        for key, dimension in space.search.items():
            if dimension.applies(space.defaults | point):
                point[key] = dimension.nearest(trial.params.get(key, space.defaults[key]))
        if point not in starts:
            starts.append(point)
    return starts[1 : 1 + WARM_STARTS]


def propose(space: Space, trials: Sequence[Trial], objective: str, seed: int) -> dict[str, Any]:
    """Values for the searched keys: ones not tried yet, if the sampler finds any."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler_seed = int(np.random.default_rng([seed, len(trials)]).integers(2**32))
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(
            seed=sampler_seed,
            n_startup_trials=RANDOM_TRIALS,
            multivariate=True,
            group=True,
            constant_liar=True,
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_frozen(space, trial, objective) for trial in _remembered(trials, objective))
    tried = [trial.searched for trial in trials]
    for _ in range(ATTEMPTS_AT_A_NEW_CONFIG):
        searched = ask(study.ask(), space)
        if searched not in tried:
            break
        study.sampler = optuna.samplers.RandomSampler(sampler_seed := sampler_seed // 2 + 1)
    return searched


def ask(trial: optuna.Trial, space: Space) -> dict[str, Any]:
    for key, dimension in space.search.items():
        if not dimension.applies(space.defaults | trial.params):
            continue
        match distribution(dimension):
            case CategoricalDistribution(choices=choices):
                trial.suggest_categorical(key, choices)
            case IntDistribution(low=low, high=high, log=log):
                trial.suggest_int(key, low, high, log=log)
            case FloatDistribution(low=least, high=most, log=log):
                trial.suggest_float(key, least, most, log=log)
    return trial.params


def _remembered(trials: Sequence[Trial], objective: str) -> Sequence[Trial]:
    if len(trials) <= MOST_REMEMBERED:
        return trials
    best = ranked(trials, objective)[: MOST_REMEMBERED // 2]
    return list({trial.id: trial for trial in [*best, *trials[-MOST_REMEMBERED // 2 :]]}.values())


def _frozen(space: Space, trial: Trial, objective: str) -> FrozenTrial:
    """A failed trial counts as pruned with no result, so that TPE avoids its region."""
    point: dict[str, Any] = {
        "params": trial.searched,
        "distributions": {key: distribution(space.search[key]) for key in trial.searched},
    }
    curve = trial.curve(objective)
    if trial.status == "running":
        return create_trial(state=TrialState.RUNNING, **point)
    if trial.status == "completed":
        return create_trial(value=max(curve), **point)
    reached = {len(curve): max(curve)} if trial.status == "pruned" else {}
    return create_trial(state=TrialState.PRUNED, intermediate_values=reached, **point)
