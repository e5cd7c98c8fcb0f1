"""One of Optuna's samplers proposes the next config from the trials on record.

The study is rebuilt from the record for each proposal. So a resumed sweep has all that an
uninterrupted one has, and Optuna holds no state that a crash could leave behind.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, islice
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
from raysbr.spaces.space import Dimension, SamplerName, Space

RANDOM_TRIALS = 6
WARM_STARTS = 4
MOST_REMEMBERED = 200  # the best half and the newest half, which keeps a proposal's cost flat
ATTEMPTS_AT_A_NEW_CONFIG = 20
MOST_LISTED = 10_000  # further combinations, after which a space that offers no new one is spent

Point = dict[str, Any]
Sampler = optuna.samplers.BaseSampler


def distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choices:
        return CategoricalDistribution(dimension.choices)
    low, high = dimension.steps[0], dimension.steps[-1]
    if isinstance(low, int):
        return IntDistribution(low, high, log=dimension.log, step=int(dimension.step or 1))
    return FloatDistribution(low, high, log=dimension.log, step=dimension.step)


def searched_defaults(space: Space) -> dict[str, Any]:
    """The defaults as a point of the space, less those that lie outside it."""
    return {
        key: space.defaults[key]
        for key, dimension in space.search.items()
        if dimension.applies(space.defaults) and dimension.holds(space.defaults[key])
    }


def warm_starts(space: Space, best_first: Sequence[Trial]) -> list[Point]:
    """The points of this space that lie nearest to an earlier search's best trials."""
    starts = [searched_defaults(space)]
    for trial in best_first:
        if (point := space.nearest(trial.params)) not in starts:
            starts.append(point)
    return starts[1 : 1 + WARM_STARTS]


def propose(
    space: Space,
    trials: Sequence[Trial],
    objective: str,
    seed: int,
    is_new: Callable[[Point], bool],
    sampler: Sampler | None = None,
) -> Point | None:
    """Values for the searched keys that have not been tried, or None if there are none left."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampled = (
        ()
        if space.sampler == "grid" and not sampler
        else _sampled(space, trials, objective, seed, sampler)
    )
    with warnings.catch_warnings(action="ignore"):
        rounded = (
            {key: space.search[key].rounded(value) for key, value in point.items()}
            for point in islice(sampled, ATTEMPTS_AT_A_NEW_CONFIG)
        )
        points = chain(rounded, space.points())
        return next(filter(is_new, islice(points, MOST_LISTED + len(trials))), None)


def _sampled(
    space: Space, trials: Sequence[Trial], objective: str, seed: int, sampler: Sampler | None
) -> Iterator[Point]:
    """The sampler's choice and then, in case that was tried, other ones."""
    own_seed = int(np.random.default_rng([seed, len(trials)]).integers(2**32))
    sampler = sampler or _named_sampler(space.sampler, own_seed if space.sampler != "qmc" else seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    if isinstance(sampler, optuna.samplers.QMCSampler):
        # A new study begins its sequence again.
        ranges = {key: distribution(dimension) for key, dimension in space.search.items()}
        drawn = create_trial(state=TrialState.RUNNING)
        sequence = (sampler.sample_relative(study, drawn, ranges) for _ in count())
        yield from map(space.nearest, islice(sequence, len(trials) - 1, None))
    remembered = _remembered(trials, objective)
    if isinstance(sampler, optuna.samplers.TPESampler):
        study.add_trials(_frozen(space, trial, objective) for trial in remembered)
    else:
        study.add_trials(_as_complete(space, remembered, objective))
    yield ask(study.ask(), space)
    study.sampler = optuna.samplers.RandomSampler(own_seed // 2 + 1)
    while True:
        yield ask(study.ask(), space)


def _named_sampler(name: SamplerName, seed: int) -> Sampler:
    samplers = optuna.samplers
    match name:
        case "tpe":
            return samplers.TPESampler(
                seed=seed,
                n_startup_trials=RANDOM_TRIALS,
                multivariate=True,
                group=True,
                constant_liar=True,
            )
        case "gp":
            return samplers.GPSampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        case "qmc":
            return samplers.QMCSampler(seed=seed, scramble=True)
    return samplers.RandomSampler(seed)


def ask(trial: optuna.Trial, space: Space) -> dict[str, Any]:
    for key, dimension in space.search.items():
        if not dimension.applies(space.defaults | trial.params):
            continue
        match distribution(dimension):
            case CategoricalDistribution(choices=choices):
                trial.suggest_categorical(key, choices)
            case IntDistribution(low=low, high=high, log=log, step=step):
                trial.suggest_int(key, low, high, log=log, step=step)
            case FloatDistribution(low=least, high=most, log=log, step=gap):
                trial.suggest_float(key, least, most, log=log, step=gap)
    return trial.params


def _remembered(trials: Sequence[Trial], objective: str) -> Sequence[Trial]:
    if len(trials) <= MOST_REMEMBERED:
        return trials
    best = ranked(trials, objective)[: MOST_REMEMBERED // 2]
    return list({trial.id: trial for trial in [*best, *trials[-MOST_REMEMBERED // 2 :]]}.values())


def _frozen(space: Space, trial: Trial, objective: str) -> FrozenTrial:
    """A failed or too slow trial counts as pruned with no result, so TPE avoids its region."""
    point: dict[str, Any] = {
        "params": trial.searched,
        "distributions": {key: distribution(space.search[key]) for key in trial.searched},
    }
    curve = trial.curve(objective)
    if trial.status == "running":
        return create_trial(state=TrialState.RUNNING, **point)
    if trial.status == "failed" or trial.barred:
        return create_trial(state=TrialState.PRUNED, **point)
    if trial.status == "completed":
        return create_trial(value=max(curve), **point)
    reached = {len(curve): max(curve)}
    return create_trial(state=TrialState.PRUNED, intermediate_values=reached, **point)


def _as_complete(space: Space, trials: Sequence[Trial], objective: str) -> Iterator[FrozenTrial]:
    """Most samplers learn only from complete trials that have every key.

    A pruned trial is given what the completed ones still gained from its epoch on.
    """
    curves = {t.id: t.curve(objective) for t in ranked(trials, objective) if not t.barred}
    whole = [curves[t.id] for t in trials if t.id in curves and t.status == "completed"]
    values = {
        key: max(curve) + np.median([max(c) - max(c[: len(curve)]) for c in whole] or [0])
        for key, curve in curves.items()
    }
    ranges = {key: distribution(dimension) for key, dimension in space.search.items()}
    for trial in trials:
        params = {key: each.nearest(trial.params[key]) for key, each in space.search.items()}
        if trial.status == "running":
            yield create_trial(state=TrialState.RUNNING, params=params, distributions=ranges)
        else:
            value = values.get(trial.id, min(values.values(), default=0))
            yield create_trial(value=value, params=params, distributions=ranges)
