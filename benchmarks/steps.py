"""Training steps of raysbr and RecBole, timed in turn on one core."""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Fold
from raysbr.models.layers.head import product_dtype
from raysbr.models.registry import model_class
from raysbr.training.devices import Placement
from raysbr.training.trainer import Trainer

RECBOLE_NEEDS = (
    "torch==2.13.0 numpy<2 pandas<3 scipy<1.14 scikit-learn pyyaml tqdm colorlog colorama "
    "tensorboard thop tabulate texttable psutil setuptools"
)
ROUNDS = 5


class Ours:
    def __init__(self, model: str, fold: Fold, device: str = "cpu", **settings: Any) -> None:
        self.config: Any = model_class(model).Config.parse(settings, model)
        self.device = torch.device(device)
        self.learner = Trainer(model, self.config, fold, 0, Placement(self.device)).learners[0]
        self.batch_size = self.config.batch_size
        self.batches = self._endless()
        # Long enough to fill a memory.
        self.seconds(max(5, getattr(self.config, "memory", 0) * 10_000 // self.batch_size))

    def _endless(self) -> Iterator[Batch]:
        rng, size = np.random.default_rng(0), self.batch_size
        while True:
            order = rng.permutation(self.learner.rows)
            yield from self.learner.batcher.batches(order[: len(order) // size * size], size)

    def seconds(self, steps: int) -> float:
        """CPU seconds or, on a GPU, wall seconds."""
        clock = time.process_time if self.device.type == "cpu" else time.perf_counter
        started = clock()
        losses = [self.learner.step(b, 1e-3) for b in itertools.islice(self.batches, steps)]
        assert torch.stack(losses).isfinite().all()
        return clock() - started

    def flops_per_example(self) -> float:
        with FlopCounterMode(display=False) as counter:
            self.seconds(5)
        return counter.get_total_flops() / 5 / self.batch_size


class RecBole:
    batch_size = 100

    def __init__(self, model: str, fold: Fold, environment: Path) -> None:
        python = environment.resolve() / "bin" / "python"
        if not python.exists():
            install = [python, "-m", "pip", "install", "--quiet"]
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            subprocess.run([*install, *RECBOLE_NEEDS.split()], check=True)
            subprocess.run([*install, "--no-deps", "recbole==1.2.1"], check=True)
        self.folder = tempfile.TemporaryDirectory()
        _write_cases(fold, Path(self.folder.name, "cases"))
        self.process = subprocess.Popen(
            [
                python,
                "-W",
                "ignore",
                Path(__file__).with_name("recbole_worker.py"),
                self.folder.name,
                model.upper(),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.folder.name,
            text=True,
        )
        assert self._answer() == len(fold.catalogues[0]), "both must score the same catalogue"
        self.seconds(5)

    def _answer(self) -> float:
        assert self.process.stdout
        return float(self.process.stdout.readline())

    def seconds(self, steps: int) -> float:
        print(steps, file=self.process.stdin, flush=True)
        return self._answer()

    def close(self) -> None:
        self.process.communicate()


def _write_cases(fold: Fold, folder: Path) -> None:
    stream = fold.fitted.streams[0]
    lines = ["session_id:token\titem_id_list:token_seq\titem_id:token"]
    for case, (start, end) in enumerate(zip(stream.start, stream.end, strict=True)):
        clicks = " ".join(map(str, stream.item[max(start, end - 20) : end].tolist()))
        lines.append(f"{case}\t{clicks}\t{fold.fitted.target[case]}")
    folder.mkdir()
    (folder / "cases.train.inter").write_text("\n".join(lines))
    (folder / "cases.test.inter").write_text("\n".join(lines[:2]))


def median_speeds(runners: dict[str, Ours | RecBole], examples: int) -> dict[str, float]:
    """Examples per second. The runners take turns, so that the machine's drift hits all alike."""
    speeds: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(ROUNDS):
        for name, runner in runners.items():
            steps = examples // runner.batch_size
            speeds[name].append(steps * runner.batch_size / runner.seconds(steps))
    return {name: statistics.median(each) for name, each in speeds.items()}


def product_rate(precision: str) -> float:
    """The best FLOP/s that this core reaches on a large matrix product."""
    matrix = torch.randn(1024, 1024).to(product_dtype(precision, torch.device("cpu")))
    times = []
    for _ in range(10):
        started = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - started)
    return 2 * 1024**3 / min(times)
