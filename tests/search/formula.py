"""A search on a real record, with a formula in place of training."""

import math

from raysbr.data.dataset import Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.experiments.options import RunOptions
from raysbr.experiments.plans import started_from, sweep_plan
from raysbr.experiments.resuming import open_experiment
from raysbr.record.folder import Folder
from raysbr.record.schema import Epoch, Progress
from raysbr.search.coordinator import Coordinator
from raysbr.spaces.files import load_space

TRAIN, VALIDATION, TEST = Period
DATA = DataOptions(shop=Shop(sessions=50, items=10))
DATASET = prepare(DATA)
UNTIMED = prepare(DataOptions(), frames=[simulate(DATA.shop).drop(columns="timestamp")])


def coordinator_for(folder, trials, space=None, earlier=None, hours=None, limit_ms=None, **options):
    plan = sweep_plan(
        "dcmi", space or load_space("dcmi"), DATASET, trials, hours, seed=0, max_latency_ms=limit_ms
    )
    if earlier:
        plan = started_from(plan, "earlier", earlier)
    experiment = open_experiment(Folder.at(folder), "s", plan, DATASET, DATA, RunOptions(), "")
    return Coordinator(experiment, plan.searches, **options)


def curve(params):
    """Best at a dropout of 0.45, and at the third epoch."""
    peak = 1 - abs(params["dropout"] - 0.45)
    return [peak * factor for factor in (0.5, 0.8, 1, 0.9, 0.7)]


def finish(coordinator, limit=math.inf):
    while limit > 0 and (trial := coordinator.next_trial()):
        values = curve(trial.params)[: trial.stop_after]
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
            goes_on = coordinator.on_progress(
                trial.id, Progress(epochs=epochs[:count], done=done, test=test)
            )
            if not (goes_on and limit > 0):
                break
    return coordinator.experiment
