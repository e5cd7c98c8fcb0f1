"""The Tune actor. It is reused, and one Tune step is one epoch."""

import os
from typing import TYPE_CHECKING, Any

import torch
from ray import tune

from raysbr.execution.ray_internals import TRAIN_SETTINGS
from raysbr.execution.worker_setup import WorkerSetup
from raysbr.record.schema import Progress, Trial
from raysbr.training.devices import Placement
from raysbr.training.worker import Worker

if TYPE_CHECKING:
    from raysbr.execution.ddp import WorkerGroup


class TrialActor(tune.Trainable):
    def setup(self, config: dict[str, Any], worker_setup: WorkerSetup, scratch: str) -> None:  # type: ignore[override]
        self.worker_setup, self.scratch = worker_setup, scratch
        self.worker: Worker | None = None
        self.group: WorkerGroup | None = None
        if worker_setup.compute.workers == 1:
            device = torch.device("cuda" if worker_setup.compute.gpus_per_trial else "cpu")
            self.worker = worker_setup.start_worker(Placement(device))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        trial = Trial.model_validate_json(self.config["trial"])
        progress = self.worker.run_epoch(trial) if self.worker else self._run_epoch_on_group(trial)
        return {"progress": progress.model_dump_json()}

    def cleanup(self) -> None:
        if self.group:
            self.group.close()
            self.group = None

    def _run_epoch_on_group(self, trial: Trial) -> Progress:
        from raysbr.execution.ddp import WorkerGroup  # One-worker trials need not import Ray Train.

        os.environ.update(TRAIN_SETTINGS)
        self.group = self.group or WorkerGroup(self.worker_setup, self.scratch)
        progress = self.group.run_epoch(trial)
        if not self.group.in_step:
            self.cleanup()
        return progress
