"""What every worker process needs, whichever launcher starts it."""

import os
import socket
from dataclasses import dataclass

import ray

from raysbr.models.plugins import Plugin
from raysbr.models.registry import register
from raysbr.record.folder import Folder
from raysbr.record.schema import Progress, Trial
from raysbr.training.devices import Placement, device_name, is_fatal_cuda_error, tune_process
from raysbr.training.worker import Worker


@dataclass(frozen=True)
class WorkerSetup:
    datasets: ray.ObjectRef  # in Ray's object store, which sends them to each node once
    out: Folder
    threads: int
    plugins: list[Plugin]
    home: str | None  # an embedded Ray starts its processes with a scratch HOME

    def start_worker(self, placement: Placement) -> "ServingWorker":
        if self.home:
            os.environ["HOME"] = self.home
        for plugin in self.plugins:
            register(plugin)
        tune_process(self.threads)
        return ServingWorker(ray.get(self.datasets), self.out, placement)


class ServingWorker(Worker):
    """A worker in a process of its own, which a driver sends its trials to."""

    greeted: tuple[str, str] | None = None

    def answer(self, trial: Trial) -> Progress:
        """Raises where the process can train no more, so that the trial goes on in a new one."""
        if self.greeted != (trial.experiment, trial.id):
            self.greeted, device = (trial.experiment, trial.id), device_name(self.placement.device)
            return Progress(is_greeting=True, hosts=[socket.gethostname()], devices=[device])
        progress = self.run_epoch(trial)
        if progress.error and is_fatal_cuda_error(progress.error):
            raise RuntimeError(progress.error.splitlines()[0])
        return progress
