"""Runs experiments one trial at a time in this process: all of the real parts but Ray."""

from raysbr.data.prepare import prepare
from raysbr.experiments.opening import open_experiment
from raysbr.experiments.preparing import Job
from raysbr.planning.options import AblationOptions, ComparisonOptions, SweepOptions
from raysbr.planning.request import Request
from raysbr.planning.sweeps import sweep_plan
from raysbr.search.coordinator import Coordinator
from raysbr.training.devices import Placement
from raysbr.training.worker import Worker

OPTIONS = {"sweep": SweepOptions, "ablation": AblationOptions, "comparison": ComparisonOptions}


def run_trials_here(coordinator, datasets, *_):
    worker = Worker(datasets, coordinator.experiment.folder.parent, Placement())
    while trial := coordinator.next_trial():
        while coordinator.on_progress(trial, worker.run_epoch(trial)):
            pass


def plan_of_sweep(model, space, dataset, **options):
    return sweep_plan({model: space}, dataset, SweepOptions(**options))


def open_plan(plan, dataset, data, folder, **options):
    """The record of a plan that a test has made itself."""
    given = OPTIONS[plan.kind](out=folder.parent, **options)
    return open_experiment(Job(folder.name, Request(given, [], data, "raysbr"), plan, dataset))


def run_locally(plan_for, data, out, name):
    """`plan_for` makes the plan from the data set. Nothing is published."""
    dataset = prepare(data)
    experiment = open_plan(plan_for(dataset), dataset, data, out / name)
    run_trials_here(Coordinator(experiment, experiment.manifest.searches), {name: dataset})
    experiment.manifest.finished = True
    experiment.save_manifest()
    return experiment
