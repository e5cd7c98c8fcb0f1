"""Runs trials in Ray Train workers under DDP.

Starting a TorchTrainer costs tens of seconds, and stopping one from outside leaks its placement
group. So one group of workers serves trial after trial, an epoch per order, and returns normally
when it is told to.
"""

import asyncio
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import ray
import ray.train
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer, get_device

from raysbr.execution.process_group import ProcessGroupConfig
from raysbr.execution.resources import Compute
from raysbr.execution.worker_setup import WorkerSetup
from raysbr.record.schema import Progress, Trial
from raysbr.training.devices import Placement

POLL_SECONDS = 0.5
CLOSE_SECONDS = 30.0
BROKEN_GROUP_SIGNS = ("gloo", "nccl", "distbackenderror", "distnetworkerror")


class Mailbox:
    """One queue of orders for each rank, and one queue of answers."""

    def __init__(self, workers: int) -> None:
        self.orders: list[asyncio.Queue[Trial | None]] = [asyncio.Queue() for _ in range(workers)]
        self.answers: asyncio.Queue[tuple[int, Progress]] = asyncio.Queue()

    async def order(self, trial: Trial | None) -> None:
        for queue in self.orders:
            queue.put_nowait(trial)

    async def next_order(self, rank: int) -> Trial | None:
        return await self.orders[rank].get()

    async def answer(self, rank: int, progress: Progress) -> None:
        self.answers.put_nowait((rank, progress))

    async def next_answer(self) -> tuple[int, Progress]:
        return await self.answers.get()


def _serve_orders(config: dict[str, Any]) -> None:
    context, mailbox = ray.train.get_context(), config["mailbox"]
    rank = context.get_world_rank()
    worker = config["worker_setup"].start_worker(
        Placement(get_device(), rank, context.get_world_size())
    )
    while trial := ray.get(mailbox.next_order.remote(rank)):
        progress = worker.answer(trial)
        if progress.error and any(sign in progress.error.lower() for sign in BROKEN_GROUP_SIGNS):
            raise ConnectionError(progress.error)  # Another rank died: the trial is not at fault.
        ray.get(mailbox.answer.remote(rank, progress))


class WorkerGroup:
    def __init__(self, worker_setup: WorkerSetup, compute: Compute, scratch: str) -> None:
        self.compute, self.workers = compute, compute.workers
        self.mailbox: Any = ray.remote(num_cpus=0)(Mailbox).remote(self.workers)
        trainer = TorchTrainer(
            _serve_orders,
            train_loop_config={"worker_setup": worker_setup, "mailbox": self.mailbox},
            torch_config=ProcessGroupConfig("nccl" if compute.gpus_per_trial else "gloo"),
            scaling_config=ScalingConfig(
                num_workers=self.workers,
                use_gpu=bool(compute.gpus_per_trial),
                resources_per_worker=compute.bundle,
            ),
            run_config=RunConfig(
                name=f"workers-{uuid.uuid4().hex}",
                storage_path=scratch,
                failure_config=FailureConfig(controller_failure_limit=0),  # type: ignore[call-arg]
            ),
        )
        self.fitting = ThreadPoolExecutor(1).submit(trainer.fit)
        self.in_step = True

    def run_epoch(self, trial: Trial) -> Progress:
        """Raises if the group is lost, so that the trial is retried on a new one."""
        self.mailbox.order.remote(trial)
        answers: dict[int, Progress] = {}
        while len(answers) < self.workers:
            waiting = self.mailbox.next_answer.remote()
            while not ray.wait([waiting], timeout=POLL_SECONDS)[0]:
                if self.fitting.done():
                    raise RuntimeError(f"the DDP workers were lost: {self.fitting.exception()}")
                if failed := _first_failure(answers):
                    # The other ranks wait in a collective that this one will never join.
                    self.in_step = False
                    return failed.model_copy(update={"hosts": failed.hosts * self.workers})
            rank, progress = ray.get(waiting)
            answers[rank] = progress
        hosts = [answers[rank].hosts[0] for rank in range(self.workers)]
        devices = [name for rank in range(self.workers) for name in answers[rank].devices]
        where = {"hosts": hosts, "devices": devices}
        return (_first_failure(answers) or answers[0]).model_copy(update=where)

    def close(self) -> None:
        if self.in_step:
            self.mailbox.order.remote(None)
        else:
            ray.kill(self.mailbox)  # Idle ranks then raise, and Train takes the group down.
        with suppress(TimeoutError):
            self.fitting.exception(CLOSE_SECONDS)
        ray.kill(self.mailbox)


def _first_failure(answers: dict[int, Progress]) -> Progress | None:
    return next((each for each in answers.values() if each.error or each.storage_error), None)
