"""Runs experiments one trial at a time in this process: all of the real parts but Ray."""

from raysbr.data.prepare import prepare
from raysbr.experiments.options import RunOptions
from raysbr.experiments.resuming import open_experiment
from raysbr.record.folder import Folder
from raysbr.search.coordinator import Coordinator
from raysbr.training.devices import Placement
from raysbr.training.worker import Worker


def run_trials_here(coordinator, dataset, *_):
    worker = Worker(dataset, coordinator.experiment.folder, Placement())
    while trial := coordinator.next_trial():
        while coordinator.on_progress(trial.id, worker.run_epoch(trial)):
            pass


def run_locally(plan_for, data, out, name):
    """`plan_for` makes the plan from the data set. Nothing is published."""
    dataset, folder = prepare(data), Folder.at(out) / name
    plan = plan_for(dataset)
    experiment = open_experiment(folder, name, plan, dataset, data, RunOptions(), f"raysbr {name}")
    run_trials_here(Coordinator(experiment, experiment.manifest.searches), dataset)
    experiment.manifest.finished = True
    experiment.save_manifest()
    return experiment
