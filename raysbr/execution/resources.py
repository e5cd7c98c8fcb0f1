"""What a trial needs, and how many trials a set of nodes holds."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Annotated, Self

from pydantic import model_validator

from raysbr.limits import MILLION
from raysbr.options.declaration import Option, Options

_compute = partial(Option, panel="Compute")


class Compute(Options):
    address: Annotated[
        str | None,
        _compute("Join a cluster: auto, or HOST:PORT.", "ADDRESS", variable="RAY_ADDRESS"),
    ] = None
    workers: Annotated[
        int, _compute("Spread each trial over this many workers, with DDP.", range=(1, MILLION))
    ] = 1
    cpus_per_trial: Annotated[
        int, _compute("The CPUs and threads of each worker.", range=(1, MILLION))
    ] = 1
    gpus_per_trial: Annotated[
        float | None,
        _compute("GPUs of each worker; 0.25 puts four on one. Default: as measured.", range=(0, 1)),
    ] = None
    parallel: Annotated[
        int | None, _compute("Trials at once. Default: all that fit.", range=(1, MILLION))
    ] = None

    @model_validator(mode="after")
    def _whole_gpus_under_ddp(self) -> Self:
        if self.workers > 1 and self.gpus_per_trial not in (None, 0, 1):
            raise ValueError("DDP workers cannot share a GPU: use --gpus-per-trial 1 or 0")
        return self

    def with_gpus(self, count: float) -> Self:
        return self.model_copy(update={"gpus_per_trial": float(count)})

    @property
    def bundle(self) -> dict[str, float]:
        """One worker's resources."""
        gpu = {"GPU": self.gpus_per_trial} if self.gpus_per_trial else {}
        return {"CPU": self.cpus_per_trial} | gpu

    def capacity(self, nodes: Iterable[Mapping[str, float]]) -> int:
        fitting = 0
        for node in nodes:
            workers = int(node.get("CPU", 0)) // self.cpus_per_trial
            if self.gpus_per_trial:
                workers = min(workers, int(node.get("GPU", 0)) * int(1 / self.gpus_per_trial))
            fitting += workers
        return fitting // self.workers

    def describe_misfit(self, nodes: Iterable[Mapping[str, float]]) -> str:
        has = ", ".join(f"{n.get('CPU', 0):g} CPUs and {n.get('GPU', 0):g} GPUs" for n in nodes)
        return (
            f"a trial needs {self.workers} x ({self.cpus_per_trial} CPUs and "
            f"{self.gpus_per_trial or 0:g} GPUs), which does not fit on nodes with {has}. "
            "Lower --workers, --cpus-per-trial or --gpus-per-trial"
        )
