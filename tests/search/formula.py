"""A search on a real record, with a formula in place of training."""

import math

from raysbr.data.dataset import Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.planning.sweeps import started_from
from raysbr.record.experiment import model_folder, write_cases
from raysbr.record.schema import Epoch, Progress, Role
from raysbr.search.coordinator import Coordinator
from raysbr.spaces.files import load_space
from raysbr.training.evaluation import case_table, evaluate
from raysbr.training.saved import TrainingData, save_model
from tests.helpers import fold_of, trainer_for
from tests.local_runs import open_plan, plan_of_sweep

TRAIN, VALIDATION, TEST = Period
DATA = DataOptions(shop=Shop(sessions=50, items=10))
DATASET = prepare(DATA)
UNTIMED = prepare(DataOptions(), frames=[simulate(DATA.shop).drop(columns="timestamp")])
FOLD = fold_of(DATASET, TEST)
POP = trainer_for("pop", FOLD).model
POP_CASES = case_table(FOLD, evaluate(POP, FOLD).rank)


def coordinator_for(
    folder, trials, space=None, earlier=None, hours=None, limit_ms=None, explore=None, **options
):
    budget = {"trials": trials, "hours": hours, "max_latency": limit_ms, "explore": explore}
    plan = plan_of_sweep("dcmi", space or load_space("dcmi"), DATASET, **budget)
    if earlier:
        plan, budget["from_sweep"] = started_from(plan, earlier), "earlier"
    experiment = open_plan(plan, DATASET, DATA, folder / "s", **budget)
    return Coordinator(experiment, plan.searches, **options)


def write_outputs(experiment, trial):
    """POP's model and ranks stand for a final fit's, so that the record is whole."""
    if trial.saves_model:
        save_model(model_folder(experiment.folder, trial), "pop", POP, TrainingData(simulated=True))
    if trial.role == Role.TESTED:
        write_cases(experiment.folder, trial, POP_CASES)


def curve(params):
    """Best at a dropout of 0.45, and at the third epoch."""
    peak = 1 - abs(params["dropout"] - 0.45)
    return [peak * factor for factor in (0.5, 0.8, 1, 0.9, 0.7)]


def finish(coordinator, limit=math.inf, curve_of=lambda trial: curve(trial.params)):
    while limit > 0 and (trial := coordinator.next_trial()):
        values = curve_of(trial)[: trial.stop_after]
        epochs = [
            Epoch(
                loss=1,
                seconds=1,
                cpu_seconds=1,
                ended=1,
                validation={"mrr_at_20": v},
                latency_ms=trial.params["dim"] / 16,
            )
            for v in values
        ]
        for count in range(len(trial.epochs) + 1, len(epochs) + 1):
            done = count == len(epochs)
            test = {"mrr_at_20": -values[0]} if done and TEST in trial.fold.scored else None
            limit -= 1
            if done:
                write_outputs(coordinator.experiment, trial)
            goes_on = coordinator.on_progress(
                trial, Progress(epochs=epochs[:count], done=done, test=test)
            )
            if not (goes_on and limit > 0):
                break
    return coordinator.experiment
