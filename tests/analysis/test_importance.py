"""Importance on real searches, with a formula and noise in place of training."""

import numpy as np
import pytest

from raysbr.analysis.importance import importances
from raysbr.data.dataset import CaseRules, FoldSpec, Period
from raysbr.record.schema import Epoch, Trial
from raysbr.search.proposals import propose, searched_defaults
from raysbr.search.pruning import loses_under_asha
from raysbr.spaces.space import Space

SPACE = Space(
    defaults={"dim": 64, "rate": 0.01, "memory": True, "k": 8, "dummy": 0.5, "idle": "a"},
    search={
        "dim": [16, 64, 256],
        "rate": {"low": 1e-4, "high": 1.0, "log": True},
        "memory": [True, False],
        "k": {"low": 1, "high": 16, "when": {"memory": True}},
        "dummy": {"low": 0.0, "high": 1.0},
        "idle": ["a", "b", "c"],
    },
)
FOLD = FoldSpec.scoring(Period.VALIDATION, CaseRules(1, 1, True))


def search(count, seed, score):
    rng, trials = np.random.default_rng(seed), []
    for number in range(count):
        point = propose(SPACE, trials, "m", seed, bool) if trials else searched_defaults(SPACE)
        params = SPACE.defaults | point
        trial = Trial(
            id=str(number),
            search="",
            model="",
            params=params,
            seed=0,
            fold=FOLD,
            searched=point,
            status="completed",
        )
        for epoch in (1, 2, 3):
            value = score(params) + epoch + rng.normal(0, 0.2)
            trial.epochs.append(
                Epoch(loss=0, seconds=0, cpu_seconds=0, ended=0, validation={"m": value})
            )
            if epoch < 3 and loses_under_asha(
                trial.curve("m"), [t.curve("m") for t in trials], SPACE.pruning
            ):
                trial.status = "pruned"
                break
        trials.append(trial)
    return importances(SPACE, trials, "m")


def by_dim_and_rate(params):
    return np.log2(params["dim"]) / 2 - (np.log10(params["rate"]) + 1.5) ** 2 / 2


def test_in_five_sweeps_of_20_trials_no_dummy_is_important():
    found = [search(20, seed, by_dim_and_rate) for seed in range(5)]
    assert set().union(*found) == {"dim", "rate"}
    assert all(0 < sum(shares.values()) <= 1 for shares in found if shares)


def test_one_strong_key_is_mostly_found_among_20_trials():
    found = [list(search(20, seed, lambda params: np.log2(params["dim"]))) for seed in range(5)]
    assert found.count(["dim"]) >= 3
    assert set().union(*found) == {"dim"}


def test_a_conditional_key_is_found_among_60_trials():
    shares = search(60, 0, lambda params: params["memory"] * (1 + params["k"] / 4))
    assert set(shares) == {"memory", "k"}


@pytest.mark.parametrize(("count", "score"), [(20, lambda _: 0), (6, by_dim_and_rate)])
def test_it_cannot_tell_from_noise_or_few_trials(count, score):
    assert search(count, 0, score) == {}
