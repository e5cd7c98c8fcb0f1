"""Placement on GPUs that are only numbers, with imitated speeds and memory."""

import heapq
from collections import deque
from itertools import count

import pytest

from raysbr.data.dataset import CaseRules, FoldSpec, Period
from raysbr.execution.packing import Packing
from raysbr.execution.resources import Compute
from raysbr.record.schema import Epoch, GpuMemory, Progress, Role, Trial

FOLD = FoldSpec.scoring(Period.VALIDATION, CaseRules(1, 1, True))
ONE_GPU = [{"CPU": 32, "GPU": 1}]
FULL = "OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"
START_SECONDS = 8


def trial_of(number, **more):
    params = {"epochs": 10}
    return Trial(id=str(number), search="", model="m", params=params, seed=0, fold=FOLD, **more)


class Sweep:
    """An epoch takes a minute on a GPU, and `slowdown` minutes on a CPU."""

    def __init__(self, trials, nodes=ONE_GPU, peak=0.08, slowdown=3, mixes=True, **asked):
        self.waiting, self.seats, self.most = deque(map(trial_of, range(trials))), [], {}
        self.peak, self.slowdown, self.asked = peak, slowdown, Compute(**asked)
        self.whole = self.asked.with_gpus(self.asked.gpus_per_trial or 1)
        self.packing = Packing(self.asked, lambda: nodes, lambda: len(self.waiting), mixes)
        self.seconds, self.shares, events, order = 0, set(), [], count()
        while self.waiting or self.seats:
            while self.waiting and self._has_room():
                seat = self.packing.seat(self.waiting.popleft(), self.whole, self.seats)
                self.seats.append(seat)
                end = self.seconds + START_SECONDS + self._epoch_seconds(seat)
                heapq.heappush(events, (end, next(order), seat))
            self._count()
            self.seconds, _, seat = heapq.heappop(events)
            if self._goes_on(seat):
                end = self.seconds + self._epoch_seconds(seat)
                heapq.heappush(events, (end, next(order), seat))

    def _has_room(self):
        is_allowed = len(self.seats) < (self.asked.parallel or 999)
        return is_allowed and self.packing.has_room(self.seats)

    def _count(self):
        shares = [seat.compute.gpus_per_trial for seat in self.seats]
        self.shares |= set(shares)
        for kind, now in {"cpu": shares.count(0), "gpu": len(shares) - shares.count(0)}.items():
            self.most[kind] = max(self.most.get(kind, 0), now)
        self.most["gpus"] = max(self.most.get("gpus", 0), sum(shares))

    def _epoch_seconds(self, seat):
        return 60 * (self.slowdown if seat.is_spilled else 1)

    def _goes_on(self, seat):
        epoch = Epoch(loss=1, seconds=self._epoch_seconds(seat), cpu_seconds=1, ended=1)
        memory = None if seat.is_spilled else GpuMemory(peak=self.peak, beside=0.02)
        progress = Progress(epochs=[*seat.trial.epochs, epoch], gpu_memory=memory)
        self.packing.note(seat, progress)
        seat.trial.take_in(progress)
        self.seats = [each for each in self.seats if each is not seat]
        if len(seat.trial.epochs) == 10:
            return False
        if self.packing.should_move(seat, self.seats):
            self.waiting.appendleft(seat.trial)
            return False
        self.seats.append(seat)
        return True


@pytest.mark.parametrize(
    ("nodes", "peak", "on_gpus"),
    [
        (ONE_GPU, 0.08, 8),
        (ONE_GPU, 0.2, 3),
        (ONE_GPU, 0.7, 1),
        ([{"CPU": 4, "GPU": 1}], 0.01, 4),
        ([{"CPU": 4, "GPU": 1}, {"CPU": 12, "GPU": 2}], 0.01, 16),
    ],
)
def test_a_gpu_takes_as_many_trials_as_its_memory_and_the_cores_allow(nodes, peak, on_gpus):
    most = Sweep(100, nodes, peak).most
    assert most["gpu"] == on_gpus
    assert most["gpus"] <= sum(node["GPU"] for node in nodes) + 1e-9
    assert most["cpu"] <= sum(node["CPU"] for node in nodes) - on_gpus or most["cpu"] == 1


def test_parallel_trials_all_run_on_one_gpu():
    assert Sweep(40, parallel=8).most["gpu"] == 8


def test_few_trials_are_spread_over_all_gpus():
    sweep = Sweep(8, [{"CPU": 64, "GPU": 4}], peak=0.01)
    assert (sweep.most["gpu"], min(sweep.shares - {0})) == (8, 0.5)


def test_spare_cores_add_to_the_throughput():
    mixed, packed = Sweep(200), Sweep(200, mixes=False)
    alone = Sweep(200, gpus_per_trial=1)
    assert (mixed.most["cpu"], packed.most["cpu"], alone.most["gpu"]) == (24, 0, 1)
    assert mixed.seconds < 0.6 * packed.seconds < 0.6 * alone.seconds / 7


@pytest.mark.parametrize("slowdown", [1.5, 4, 10, 50])
@pytest.mark.parametrize("trials", [3, 9, 20, 60])
def test_slow_cores_cost_at_most_one_of_their_epochs(trials, slowdown):
    mixed, packed = (Sweep(trials, slowdown=slowdown, mixes=each) for each in (True, False))
    assert mixed.seconds <= packed.seconds + 60 * slowdown


@pytest.mark.parametrize(("slowdown", "on_gpu"), [(3, True), (0.5, False)])
def test_a_final_fit_goes_to_the_faster_device(slowdown, on_gpu):
    sweep = Sweep(20, slowdown=slowdown)
    busy = [sweep.packing.seat(trial_of(n), sweep.whole, []) for n in range(8)]
    seat = sweep.packing.seat(trial_of(99, role=Role.TESTED), sweep.whole, busy)
    assert bool(seat.compute.gpus_per_trial) == on_gpu


def test_memory_counts_only_once_evaluation_has_run():
    packing, whole = Packing(Compute(), lambda: ONE_GPU, lambda: 50, True), Compute().with_gpus(1)
    first = packing.seat(trial_of(0), whole, [])
    packing.note(first, Progress(begun=0.5, gpu_memory=GpuMemory(peak=0.01, beside=0.02)))
    assert packing.seat(trial_of(1), whole, []).compute.gpus_per_trial == 1


@pytest.mark.parametrize("asked", [{}, {"gpus_per_trial": 0.125}])
def test_a_trial_that_lacks_memory_gets_more_until_it_has_a_whole_gpu(asked):
    sweep, trial, shares = Sweep(20, **asked), trial_of(99), []
    seat = sweep.packing.seat(trial, sweep.whole, [])
    assert not sweep.packing.gets_more_room(seat, "ValueError: this config is broken")
    while sweep.packing.gets_more_room(seat, FULL):
        seat = sweep.packing.seat(trial, sweep.whole, [])
        shares.append(seat.compute.gpus_per_trial)
    assert shares == [0.25, 0.5, 1]
    assert not sweep.packing.should_move(seat, [])
