"""The Tune actor. It is reused, and one Tune step is one answer of its worker."""

import os
import threading
from typing import TYPE_CHECKING, Any

import torch
from ray import tune

from raysbr.execution.ray_internals import TRAIN_SETTINGS
from raysbr.execution.resources import Compute
from raysbr.execution.worker_setup import ServingWorker, WorkerSetup
from raysbr.record.schema import Progress, Trial
from raysbr.training.devices import Placement

if TYPE_CHECKING:
    from raysbr.execution.ddp import WorkerGroup

# Tune keeps an actor that has no trial, and a queued trial may be waiting for its DDP workers.
IDLE_SECONDS = 15.0


class TrialActor(tune.Trainable):
    def setup(self, config: dict[str, Any], worker_setup: WorkerSetup, scratch: str) -> None:  # type: ignore[override]
        self.worker_setup, self.scratch = worker_setup, scratch
        self.worker: ServingWorker | None = None
        self.group: WorkerGroup | None = None
        self.idle: threading.Timer | None = None
        compute = Compute.model_validate_json(config["compute"])
        if compute.workers == 1:
            device = torch.device("cuda" if compute.gpus_per_trial else "cpu")
            self.worker = worker_setup.start_worker(Placement(device))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        trial = Trial.model_validate_json(self.config["trial"])
        trial.experiment, trial.pause_after = self.config["experiment"], self.config["pause_after"]
        progress = self.worker.answer(trial) if self.worker else self._run_epoch_on_group(trial)
        return {"progress": progress.model_dump_json()}

    def cleanup(self) -> None:
        self._end_idling()
        self._close_group()

    def _run_epoch_on_group(self, trial: Trial) -> Progress:
        from raysbr.execution.ddp import WorkerGroup  # One-worker trials need not import Ray Train.

        os.environ.update(TRAIN_SETTINGS)
        compute = Compute.model_validate_json(self.config["compute"])
        self._end_idling()
        if self.group and self.group.compute != compute:
            self._close_group()
        self.group = self.group or WorkerGroup(self.worker_setup, compute, self.scratch)
        progress = self.group.run_epoch(trial)
        if not self.group.in_step:
            self._close_group()
        self.idle = threading.Timer(IDLE_SECONDS, self._close_group)
        self.idle.start()
        return progress

    def _end_idling(self) -> None:
        if self.idle:
            self.idle.cancel()
            self.idle.join()

    def _close_group(self) -> None:
        if self.group:
            self.group.close()
            self.group = None
