"""What every worker process needs, whichever launcher starts it."""

import os
from dataclasses import dataclass

import ray

from raysbr.models.plugins import Plugin
from raysbr.models.registry import register
from raysbr.record.folder import Folder
from raysbr.record.schema import Progress, Trial
from raysbr.training.devices import Placement, is_fatal_cuda_error, tune_process
from raysbr.training.worker import Worker


@dataclass(frozen=True)
class WorkerSetup:
    datasets: ray.ObjectRef  # in Ray's object store, which sends them to each node once
    out: Folder
    threads: int
    plugins: list[Plugin]
    home: str | None  # an embedded Ray starts its processes with a scratch HOME

    def start_worker(self, placement: Placement) -> Worker:
        if self.home:
            os.environ["HOME"] = self.home
        for plugin in self.plugins:
            register(plugin)
        tune_process(self.threads)
        return Worker(ray.get(self.datasets), self.out, placement)


def run_epoch_or_die(worker: Worker, trial: Trial) -> Progress:
    """Raises where the process can train no more, so that the trial goes on in a new one."""
    progress = worker.run_epoch(trial)
    if progress.error and is_fatal_cuda_error(progress.error):
        raise RuntimeError(progress.error.splitlines()[0])
    return progress
