"""What a trial needs, and how many trials a set of nodes holds."""

from collections.abc import Iterable, Mapping
from typing import Self

from pydantic import Field, model_validator

from raysbr.settings import Settings


class Compute(Settings):
    address: str | None = None
    workers: int = Field(default=1, ge=1)
    cpus_per_trial: int = Field(default=1, ge=1)  # of each worker
    gpus_per_trial: float | None = Field(
        default=None, ge=0, le=1
    )  # of each worker; None: one if any
    parallel: int | None = Field(default=None, ge=1)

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
