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
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from raysbr.data.dataset import Dataset
from raysbr.environment import environment
from raysbr.errors import InputError, RunError
from raysbr.execution.nodes import Nodes
from raysbr.execution.ray_internals import TUNE_SETTINGS, error_of
from raysbr.execution.resources import Compute
from raysbr.execution.trainable import TrialActor
from raysbr.execution.worker_setup import WorkerSetup
from raysbr.models.registry import PLUGINS
from raysbr.record.schema import Progress, Trial
from raysbr.redaction import describe
from raysbr.search.coordinators import Coordinators


class _TuneState:
    """State that Tune's searcher, scheduler and stopper share. Tune must not copy or save it."""

    def __init__(self, coordinator: Coordinators, nodes: Nodes, stop: threading.Event) -> None:
        self.coordinator, self.nodes, self.stop = coordinator, nodes, stop
        self.running: dict[str, Trial] = {}  # by Tune's ids
        self.reserved: dict[str, Compute] = {}
        self.error: Exception | None = None
        self.lost_nodes: dict[tuple[str, str], int] = {}  # at each trial's start or last death

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return object, ()

    def __deepcopy__(self, memo: object) -> "_TuneState":
        return self

    @property
    def ending(self) -> bool:
        return self.stop.is_set() or self.error is not None

    def suggest(self, tune_id: str) -> Any:
        if self.ending:
            return Searcher.FINISHED
        try:
            if not self.nodes.have_room([self.reserved[each] for each in self.running]):
                return None
            if (trial := self.coordinator.next_trial()) is None:
                return None if self.running else Searcher.FINISHED
            compute = self.nodes.compute_for(trial.model)
        except (InputError, RunError) as error:
            self.error = error
            return Searcher.FINISHED
        self.running[tune_id], self.reserved[tune_id] = trial, compute
        self.lost_nodes.setdefault((trial.experiment, trial.id), self.nodes.lost)
        return {
            "trial": trial.model_dump_json(),
            "experiment": trial.experiment,
            "compute": compute.model_dump_json(),
        }

    def goes_on(self, tune_id: str, result: dict[str, Any]) -> bool:
        try:
            progress = Progress.model_validate_json(result["progress"])
            if progress.error:
                self.nodes.check()  # A node that has just joined may be at fault, not the trial.
            if self.coordinator.on_progress(self.running[tune_id], progress):
                return True
        except (InputError, RunError) as error:
            self.error = error
        del self.running[tune_id]
        return False

    def died(self, tune_id: str, error: BaseException | None) -> None:
        if (trial := self.running.pop(tune_id, None)) and not self.ending:
            cause = describe(error).strip().splitlines()[-1] if error else "no cause is known"
            try:
                self.nodes.check()
                key = trial.experiment, trial.id
                before, self.lost_nodes[key] = self.lost_nodes[key], self.nodes.lost
                self.coordinator.on_death(trial, cause, self.nodes.lost > before)
            except (InputError, RunError) as failure:
                self.error = failure


class _Searcher(Searcher):
    def __init__(self, state: _TuneState) -> None:
        super().__init__()
        self.state = state

    def suggest(self, trial_id: str) -> Any:
        return self.state.suggest(trial_id)

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has already recorded it."""

    def save(self, checkpoint_path: str) -> None:
        """Saves nothing, since the searcher's state is the record."""


class _Scheduler(FIFOScheduler):
    def __init__(self, state: _TuneState) -> None:
        super().__init__()
        self.state = state

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return self.CONTINUE if self.state.goes_on(trial.trial_id, result) else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self.state.died(trial.trial_id, error_of(trial))


class _Stopper(tune.Stopper):
    def __init__(self, state: _TuneState) -> None:
        self.state = state

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self.state.ending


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
        state = _TuneState(coordinator, nodes, stop)
        trainable = tune.with_parameters(TrialActor, worker_setup=worker_setup, scratch=scratch)
        tuner = tune.Tuner(
            tune.with_resources(trainable, _actor_resources),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(state),
                scheduler=_Scheduler(state),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                stop=_Stopper(state),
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
    if state.error:
        raise state.error


def _actor_resources(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    compute = Compute.model_validate_json(config["compute"])
    if compute.workers == 1:
        return tune.PlacementGroupFactory([compute.bundle])
    # Ray Train reserves the workers itself. Their leader takes no CPU, and stays on the driver's
    # node so that it outlives any worker.
    return tune.PlacementGroupFactory([{f"node:{ray.util.get_node_ip_address()}": 0.001}])
