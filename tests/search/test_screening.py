"""A search on a large validation set steers by a sample, and chooses on all of it."""

import numpy as np
import pytest

from raysbr.analysis.results import summarise
from raysbr.data.options import DataOptions
from raysbr.data.shop import Shop
from raysbr.planning import plan as plans
from raysbr.record.schema import FINALISTS
from raysbr.spaces.files import load_space
from tests.helpers import shop_fold
from tests.local_runs import plan_of_sweep, run_locally

SHOP = {"sessions": 400, "items": 60}


def test_the_sample_is_whole_sessions_and_always_the_same():
    fold = shop_fold(**SHOP)
    sample = fold.sampled(100).scored
    assert 100 <= len(sample) < 140 < len(fold.scored)
    assert len(sample) == np.isin(fold.scored.group, sample.group).sum()
    assert sample.target.tolist() == fold.sampled(100).scored.target.tolist()


def swept(folder, trials):
    space = load_space("stamp", fixed={"dim": 8, "epochs": 3})
    return run_locally(
        lambda dataset: plan_of_sweep("stamp", space, dataset, trials=trials),
        DataOptions(shop=Shop(**SHOP)),
        folder,
        "screened",
    )


def test_all_cases_choose_among_the_finalists(tmp_path, monkeypatch):
    monkeypatch.setattr(plans, "SCREENED_CASES", 100)
    experiment, whole = swept(tmp_path, 10), len(shop_fold(**SHOP).scored)
    trials = sorted(experiment.search_trials(), key=lambda trial: -max(trial.curve("mrr_at_20")))
    epochs = [epoch for trial in trials for epoch in trial.epochs]
    assert {epoch.validation["cases"] for epoch in epochs} < set(range(100, 140))
    assert any(epoch.whole_validation is None for epoch in epochs)
    finals = [trial.confirmed("mrr_at_20") for trial in trials[:FINALISTS]]
    result = summarise(experiment)
    assert result["best"]["validation"] == max(finals, key=lambda each: each["mrr_at_20"])
    assert (
        result["best"]["validation"]["cases"] == result["defaults"]["validation"]["cases"] == whole
    )


@pytest.mark.parametrize(("first", "screened"), [(1, False), (4, True)])
def test_an_extended_sweep_scores_as_it_began(first, screened, tmp_path, monkeypatch):
    monkeypatch.setattr(plans, "SCREENED_CASES", 100)
    swept(tmp_path, first)
    assert {bool(trial.screen) for trial in swept(tmp_path, 5).search_trials()} == {screened}
