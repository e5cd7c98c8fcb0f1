"""A worker trains on whichever fold a trial names."""

import pytest

from raysbr.data.dataset import CaseRules, FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.shop import Shop
from raysbr.record.folder import Folder
from raysbr.record.schema import Role, Trial
from raysbr.search.coordinator import Coordinator
from raysbr.spaces.files import load_space
from raysbr.training.devices import Placement
from raysbr.training.fitting import Fit
from raysbr.training.saved import load_model
from raysbr.training.worker import Worker
from tests.helpers import TINY, fold_of, trainer_for
from tests.local_runs import open_plan, plan_of_sweep

DATASET = prepare(DataOptions(shop=Shop(**TINY)))
RULES = CaseRules(min_item_count=1, min_prefix=1, score_unknown=True)


@pytest.fixture
def worker(tmp_path):
    return Worker({"s": DATASET}, Folder.at(tmp_path), Placement())


def trial(name, fold, **fields):
    usual = {"search": "s", "experiment": "s", "model": "pop", "params": {}, "seed": 0}
    return Trial(id=name, fold=fold, **usual | fields)


def test_a_fit_on_all_events_scores_nothing(worker):
    everything = FoldSpec(tuple(Period), (), RULES)
    progress = worker.run_epoch(trial("all", everything, role=Role.DELIVERED, saves_model=True))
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
    plan = plan_of_sweep("stamp", space, DATASET, trials=1)
    for epochs in (1, 2, 3):
        experiment = open_plan(plan, DATASET, DataOptions(), tmp_path / "s")
        coordinator = Coordinator(experiment, plan.searches)
        resumed = coordinator.next_trial()
        progress = Worker({"s": DATASET}, Folder.at(tmp_path), Placement()).run_epoch(resumed)
        assert len(progress.epochs) == epochs
        assert coordinator.on_progress(resumed, progress) == (epochs < 3)
    assert experiment.checkpoints.names() == []


@pytest.mark.parametrize(("patience", "epochs"), [(0, 5), (1, 4), (2, 5)])
def test_a_fit_ends_when_validation_stops_improving(patience, epochs):
    scores = iter([0.5, 0.8, 1, 0.9, 0.7])

    def validate(epoch):
        epoch.validation = {"mrr_at_20": next(scores)}

    trainer = trainer_for("stamp", fold_of(DATASET), patience=patience)
    assert len(list(Fit(trainer, validate=validate))) == epochs


def test_a_worker_ends_a_trial_that_has_stalled(worker):
    params = {"dim": 4, "epochs": 9, "patience": 2, "learning_rate": 1e-30}
    stalling = trial("a", FoldSpec.scoring(Period.VALIDATION, RULES), model="stamp", params=params)
    assert [worker.run_epoch(stalling).done for _ in range(3)] == [False, False, True]
