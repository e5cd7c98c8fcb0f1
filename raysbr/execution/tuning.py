"""Runs a coordinator's trials on Ray Tune."""

import logging
import os
import tempfile
import threading
import warnings
from collections.abc import Mapping
from typing import Any

import ray
from ray import tune
from ray.exceptions import RayActorError
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from raysbr.data.dataset import Dataset
from raysbr.environment import environment
from raysbr.execution.dispatch import Dispatcher, Report
from raysbr.execution.nodes import Nodes
from raysbr.execution.ray_internals import TUNE_SETTINGS, error_of, release_idle_actors, withdraw
from raysbr.execution.resources import Compute
from raysbr.execution.trainable import TrialActor
from raysbr.execution.worker_setup import WorkerSetup
from raysbr.models.registry import PLUGINS
from raysbr.record.schema import Progress
from raysbr.redaction import describe
from raysbr.search.coordinators import Coordinators


class _Searcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        if (seat := self.dispatcher.next_seat(trial_id)) is None:
            is_over = self.dispatcher.is_ending or not self.dispatcher.seats
            return Searcher.FINISHED if is_over else None
        return {
            "trial": seat.trial.model_dump_json(),
            "experiment": seat.trial.experiment,
            "pause_after": seat.trial.pause_after,
            "compute": seat.compute.model_dump_json(),
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already recorded it."""

    def save(self, checkpoint_path: str) -> None:
        """Saves nothing, since the searcher's state is the record."""


class _Scheduler(FIFOScheduler):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """Tune calls it in every round, so this is where room goes to another sweep."""
        if self.dispatcher.sharing.is_another_short:
            pending = [t for t in tune_controller.get_live_trials() if t.status == t.PENDING]
            for trial in pending:
                if self.dispatcher.withdraws(trial.trial_id):
                    withdraw(tune_controller, trial)
            if all(trial.status != trial.PENDING for trial in pending):
                release_idle_actors(tune_controller)
        return super().choose_trial_to_run(tune_controller)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        progress = Progress.model_validate_json(result["progress"])
        return self.CONTINUE if self.dispatcher.goes_on(trial.trial_id, progress) else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        error = error_of(trial)
        cause = describe(error).strip().splitlines()[-1] if error else "no cause is known"
        was_killed = isinstance(error, RayActorError) and not error.actor_init_failed
        self.dispatcher.died(trial.trial_id, cause, was_killed)


class _Stopper(tune.Stopper):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.dispatcher.is_ending


class _NoReports(tune.ProgressReporter):
    """A silent reporter.

    In a notebook, Tune's own clears the cell's output, even when told to be silent.
    """

    def should_report(self, trials: Any, done: bool = False) -> bool:
        return False


def run_trials(
    coordinator: Coordinators,
    datasets: Mapping[str, Dataset],
    compute: Compute,
    stop: threading.Event,
    embedded: bool,
    report: Report,
) -> None:
    """Returns when the coordinator has no more work, or `stop` is set."""
    with (
        tempfile.TemporaryDirectory(prefix="raysbr-tune-", ignore_cleanup_errors=True) as scratch,
        environment(TUNE_SETTINGS),
        warnings.catch_warnings(action="ignore"),
    ):
        out = coordinator.experiment.folder.parent
        nodes = Nodes(compute, coordinator.experiment, embedded, stop)
        home = os.environ.get("HOME") if embedded else None
        plugins = [PLUGINS[name] for name in coordinator.models if name in PLUGINS]
        worker_setup = WorkerSetup(ray.put(datasets), out, compute.cpus_per_trial, plugins, home)
        trainable = tune.with_parameters(TrialActor, worker_setup=worker_setup, scratch=scratch)
        dispatcher = Dispatcher(coordinator, nodes, report)
        try:
            _tune(trainable, dispatcher, scratch)
            while dispatcher.gives_way and not dispatcher.is_ending:
                dispatcher.wait_for_its_turn()
                _tune(trainable, dispatcher, scratch)
        finally:
            report([], None)
        dispatcher.sharing.leave()
    if dispatcher.error:
        raise dispatcher.error


def _tune(trainable: Any, dispatcher: Dispatcher, scratch: str) -> None:
    tuner = tune.Tuner(
        tune.with_resources(trainable, _actor_resources),
        tune_config=tune.TuneConfig(
            search_alg=_Searcher(dispatcher),
            scheduler=_Scheduler(dispatcher),
            num_samples=-1,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            storage_path=scratch,
            stop=_Stopper(dispatcher),
            verbose=0,
            progress_reporter=_NoReports(),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    )
    logger = logging.getLogger("ray.tune")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        tuner.fit()
    finally:
        logger.setLevel(level)


def _actor_resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    compute = Compute.model_validate_json(config["compute"])
    if compute.workers == 1:
        return tune.PlacementGroupFactory([compute.bundle])
    # Ray Train reserves the workers itself. Their leader takes no CPU, and stays on the driver's
    # node so that it outlives any worker.
    return tune.PlacementGroupFactory([{f"node:{ray.util.get_node_ip_address()}": 0.001}])
