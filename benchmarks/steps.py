"""Training steps, timed in turn on one core."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Fold
from raysbr.models.layers.products import product_dtype
from raysbr.models.registry import model_class
from raysbr.training.devices import Placement
from raysbr.training.trainer import Trainer

ROUNDS = 7
WARM_UP_CASES = 12_800  # enough to fill a memory, and to meet most shapes of a batch


class Runner(Protocol):
    batch_size: int

    def seconds(self, steps: int) -> float: ...


class Ours:
    def __init__(
        self,
        model: str,
        fold: Fold,
        device: str = "cpu",
        rank: int = 0,
        workers: int = 1,
        **settings: Any,
    ) -> None:
        self.config: Any = model_class(model).Config.parse(settings, model)
        self.placement = Placement(torch.device(device), rank, workers)
        self.learner = Trainer(model, self.config, fold, 0, self.placement).learners[0]
        self.batch_size = self.config.batch_size
        self.batches = self._endless()
        self.seconds(WARM_UP_CASES // self.batch_size)

    def _endless(self) -> Iterator[Batch]:
        rng, size = np.random.default_rng(0), self.batch_size
        while True:
            order = rng.permutation(self.learner.rows)
            share = self.placement.rank, self.placement.workers
            yield from self.learner.batcher.batches(
                order[: len(order) // size * size], size, *share
            )

    def seconds(self, steps: int) -> float:
        """CPU seconds or, with a GPU or other workers to wait for, wall seconds."""
        clock = time.process_time if self.placement == Placement() else time.perf_counter
        started = clock()
        losses = [self.learner.step(b, 1e-3) for b in itertools.islice(self.batches, steps)]
        assert torch.stack(losses).isfinite().all()
        return clock() - started

    def flops_per_example(self) -> float:
        with FlopCounterMode(display=False) as counter:
            self.seconds(5)
        return counter.get_total_flops() / 5 / self.batch_size


def median_speeds(runners: Mapping[str, Runner], examples: int) -> dict[str, float]:
    """Examples per second. The runners take turns, so that the machine's drift hits all alike."""
    speeds: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(ROUNDS):
        for name, runner in runners.items():
            steps = examples // runner.batch_size
            speeds[name].append(steps * runner.batch_size / runner.seconds(steps))
    return {name: statistics.median(each) for name, each in speeds.items()}


def product_rate(precision: str, multiply: Callable[..., object] = torch.matmul) -> float:
    """The best FLOP/s that this core reaches on a large matrix product."""
    matrix = torch.randn(1024, 1024).to(product_dtype(precision, torch.device("cpu")))
    times = []
    for _ in range(10):
        started = time.perf_counter()
        multiply(matrix, matrix)
        times.append(time.perf_counter() - started)
    return 2 * 1024**3 / min(times)
