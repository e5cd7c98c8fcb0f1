"""Evaluation and DDP at a million items: SR-GNN at d 64, on simulated clicks."""

import statistics
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist

from benchmarks.generated import generated_fold
from benchmarks.rivals import Release
from benchmarks.steps import ROUNDS, Ours, product_rate
from raysbr.models.layers.products import exact_products
from raysbr.training.devices import tune_process
from raysbr.training.evaluation import evaluate

EVENTS, DIM, SIZES = 2_000_000, 64, (100_000, 1_000_000)


def evaluation() -> None:
    fold = generated_fold(SIZES[-1], EVENTS)
    ours = Ours("srgnn", fold, dim=DIM)
    release, turns = Release("srgnn", fold, ours.config), []
    for _ in range(3):
        started = time.process_time()
        evaluate(ours.learner.model, fold)
        turns.append((time.process_time() - started, release.evaluation_seconds()))
    release.close()
    now, before = (statistics.median(each) / len(fold.scored) for each in zip(*turns, strict=True))
    limit = 2 * DIM * SIZES[-1] / product_rate("fp32", exact_products)
    print(
        f"Evaluation at {SIZES[-1]:,} items: {1000 * now:.2f} ms a case, against 0.1.0's "
        f"{1000 * before:.2f} ms: {before / now:.1f}x, {limit / now:.0%} of the limit"
    )


def _as_rank(rank: int, folder: str) -> None:
    tune_process(1)
    dist.init_process_group("gloo", Path(folder, "store").as_uri(), rank=rank, world_size=2)
    runners = [
        Ours("srgnn", generated_fold(n, EVENTS), rank=rank, workers=2, dim=DIM) for n in SIZES
    ]
    turns = [[runner.seconds(40) / 40 for runner in runners] for _ in range(ROUNDS)]
    small, large = map(statistics.median, zip(*turns, strict=True))
    if rank == 0:
        print(
            f"A step on two DDP workers: {1000 * small:.1f} ms at {SIZES[0]:,} items, and "
            f"{1000 * large:.1f} ms at {SIZES[1]:,}: {large / small:.2f}x"
        )
    dist.destroy_process_group()


def ddp_steps() -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(_as_rank, (folder,), nprocs=2)
