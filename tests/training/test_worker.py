"""A worker trains on whichever fold a trial names."""

import pytest

from raysbr.data.dataset import CaseRules, FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.shop import Shop
from raysbr.experiments.options import RunOptions
from raysbr.experiments.plans import sweep_plan
from raysbr.experiments.resuming import open_experiment
from raysbr.record.folder import Folder
from raysbr.record.schema import Trial
from raysbr.search.coordinator import Coordinator
from raysbr.spaces.files import load_space
from raysbr.training.devices import Placement
from raysbr.training.saved import load_model
from raysbr.training.worker import Worker
from tests.helpers import TINY

DATASET = prepare(DataOptions(shop=Shop(**TINY)))
RULES = CaseRules(min_item_count=1, min_prefix=1, score_unknown=True)


@pytest.fixture
def worker(tmp_path):
    return Worker(DATASET, Folder.at(tmp_path), Placement())


def trial(name, fold, **fields):
    return Trial(id=name, search="s", model="pop", params={}, seed=0, fold=fold, **fields)


def test_a_fit_on_all_events_scores_nothing(worker):
    everything = FoldSpec(tuple(Period), (), RULES)
    progress = worker.run_epoch(trial("all", everything, refits="a", saves_model=True))
    assert (progress.done, progress.error, progress.test) == (True, None, None)
    model, saved = load_model(worker.folder / "models" / "all")
    assert model.catalogues[0].counts.sum() == len(DATASET.log.item)
    assert saved.fitted_until == DATASET.log.time.max()


def test_any_periods_can_be_scored_and_a_fold_is_built_once(worker):
    fold = FoldSpec((Period.TRAIN,), (Period.VALIDATION, Period.TEST), RULES)
    for name in "ab":
        [epoch] = worker.run_epoch(trial(name, fold)).epochs
    held_out = [DATASET.summary["periods"][name] for name in ("validation", "test")]
    assert epoch.validation["cases"] == sum(each["events"] - each["sessions"] for each in held_out)
    assert worker.fold.cache_info()[:2] == (1, 1)


def test_a_new_driver_and_worker_go_on_from_the_last_epoch(tmp_path):
    space = load_space("stamp", fixed={"dim": 8}, epochs=3)
    plan, folder = sweep_plan("stamp", space, DATASET, 1, None, 0), Folder.at(tmp_path)
    for epochs in (1, 2, 3):
        experiment = open_experiment(folder, "s", plan, DATASET, DataOptions(), RunOptions(), "")
        coordinator = Coordinator(experiment, plan.searches)
        resumed = coordinator.next_trial()
        progress = Worker(DATASET, folder, Placement()).run_epoch(resumed)
        assert len(progress.epochs) == epochs
        assert coordinator.on_progress(resumed.id, progress) == (epochs < 3)
    assert experiment.checkpoints.names() == []
