"""What every worker process needs, whichever launcher starts it."""

import os
from dataclasses import dataclass

import ray

from raysbr.execution.resources import Compute
from raysbr.models.plugins import Plugin
from raysbr.models.registry import register
from raysbr.record.folder import Folder
from raysbr.training.devices import Placement, tune_process
from raysbr.training.worker import Worker


@dataclass(frozen=True)
class WorkerSetup:
    dataset: ray.ObjectRef  # in Ray's object store, which sends it to each node once
    folder: Folder
    compute: Compute
    plugins: list[Plugin]
    home: str | None  # an embedded Ray starts its processes with a scratch HOME

    def start_worker(self, placement: Placement) -> Worker:
        if self.home:
            os.environ["HOME"] = self.home
        for plugin in self.plugins:
            register(plugin)
        tune_process(self.compute.cpus_per_trial)
        return Worker(ray.get(self.dataset), self.folder, placement)
