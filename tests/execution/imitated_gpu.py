"""A model that makes its worker's CPU pass for a GPU of which a trial needs 30%."""

import os
from pathlib import Path

import ray
import torch

from raysbr.execution import worker_setup
from raysbr.models.session.stamp import Stamp
from raysbr.record.schema import GpuMemory
from raysbr.training import worker
from raysbr.training.devices import Placement

SHARES = {}


class OnImitatedGpu(Stamp):
    def encode(self, batch):
        """A wide config needs the whole device."""
        if self.config.dim > 8 and 0 < SHARES["own"] < 1:
            Path(os.environ["RAN_OUT_MARK"]).touch()
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return super().encode(batch)


def imitate():
    """Runs in a worker, before its first trial."""
    [bundle] = ray.util.get_current_placement_group().bundle_specs
    SHARES["own"] = share = bundle.get("GPU", 0)
    name = f"{share:g} of a GPU" if share else "cpu"
    worker.device_name = worker_setup.device_name = lambda device: name
    worker.gpu_memory = lambda device: GpuMemory(peak=0.3, beside=0.02) if share else None
    worker_setup.ServingWorker.__init__ = lambda self, datasets, out, placement: (
        worker.Worker.__init__(self, datasets, out, Placement())
    )


if ray.is_initialized() and ray.get_runtime_context().get_actor_id():
    imitate()
