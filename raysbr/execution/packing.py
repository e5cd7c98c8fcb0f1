"""Which device a trial gets and what share of it, from the speed and memory that trials showed."""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from raysbr.execution.resources import Compute
from raysbr.record.schema import Progress, Trial
from raysbr.training.devices import is_gpu_full

MEMORY_MARGIN = 1.25  # over the largest peak so far, since the next config may be wider
MOVE_SECONDS = 15.0  # about what a new process and a checkpoint cost
NEWEST = 50  # epochs whose times count for a device's speed


@dataclass
class Seat:
    """A trial that was handed to Ray, and what it reserves there."""

    trial: Trial
    compute: Compute
    whole: Compute  # the most that it may reserve
    hosts: list[str] = field(default_factory=list)  # none until a worker has taken it up
    devices: list[str] = field(default_factory=list)

    @property
    def is_at_work(self) -> bool:
        return bool(self.hosts)

    @property
    def is_spilled(self) -> bool:
        """Whether it could use a GPU, and runs on a CPU."""
        return bool(self.whole.gpus_per_trial) and not self.compute.gpus_per_trial


class Packing:
    """Where the user fixed a trial's GPUs, or under DDP, it only counts the room."""

    def __init__(
        self,
        asked: Compute,
        nodes: Callable[[], Sequence[Mapping[str, float]]],
        trials_left: Callable[[], int],
        mixes_devices: bool,
    ) -> None:
        """Only if it `mixes_devices` do trials that could use a GPU also run on spare cores."""
        self.nodes, self.trials_left, self.on_cpus = nodes, trials_left, asked.with_gpus(0)
        self.is_free = asked.gpus_per_trial is None and asked.workers == 1
        self.mixes_devices = mixes_devices and self.is_free
        self.most_at_once = min(asked.parallel or math.inf, max(trials_left(), 1))
        self._peaks: dict[str, float] = {}  # by model
        self._context = 1.0  # the least that any trial found beside its own tensors
        self._seconds: dict[tuple[str, bool], deque[float]] = defaultdict(
            lambda: deque(maxlen=NEWEST)
        )  # of epochs, by model and by whether they ran on a GPU
        self._least_share: dict[tuple[str, str], float] = {}  # of trials that ran out of memory
        self._latest: Seat | None = None  # of a GPU's trials. The next is likely to resemble it.

    def note(self, seat: Seat, progress: Progress) -> None:
        model = seat.trial.model
        if memory := progress.gpu_memory:
            self._context = min(self._context, memory.beside)
            if progress.epochs:  # Only then does the peak cover evaluation.
                self._peaks[model] = max(self._peaks.get(model, 0), memory.peak)
        if len(progress.epochs) > len(seat.trial.epochs):
            epoch, on_gpu = progress.epochs[-1], bool(seat.compute.gpus_per_trial)
            self._seconds[model, on_gpu].append(epoch.seconds + epoch.other_seconds)

    def gets_more_room(self, seat: Seat, error: str) -> bool:
        """If the trial failed for sharing a GPU, its next seat is twice as large."""
        share = seat.compute.gpus_per_trial or 0
        if not (0 < share < 1 and is_gpu_full(error)):
            return False
        self._least_share[seat.trial.experiment, seat.trial.id] = _one_of(int(0.5 / share))
        return True

    def has_room(self, seats: Collection[Seat]) -> bool:
        """Whether the nodes hold one more trial, which is not drawn yet."""
        if len(seats) >= self._slots(self.on_cpus):
            return False
        if self._latest is None or not any(seat.compute.gpus_per_trial for seat in seats):
            return True
        model, compute = self._latest.trial.model, self._on_gpu(self._latest)
        if self._fits_a_gpu(compute, seats):
            return True
        return self._is_worth_a_core(model, compute, seats, self.trials_left() - 1)

    def seat(self, trial: Trial, whole: Compute, seats: Collection[Seat]) -> Seat:
        seat = Seat(trial, whole, whole)
        if not whole.gpus_per_trial:
            return seat
        self._latest, seat.compute = seat, self._on_gpu(seat)
        if trial.is_final_fit:
            spills = self.mixes_devices and (self._slowdown(trial.model) or 1) < 1
        else:
            fits = self._fits_a_gpu(seat.compute, seats)
            left = self.trials_left()
            spills = not fits and self._is_worth_a_core(trial.model, seat.compute, seats, left)
        if spills:
            seat.compute = self.on_cpus
        return seat

    def should_move(self, seat: Seat, others: Collection[Seat]) -> bool:
        """Whether the trial should go on in another seat, from the checkpoint that it has saved."""
        if not (self.is_free and seat.whole.gpus_per_trial):
            return False
        compute, left = self._on_gpu(seat), _seconds_left(seat.trial)
        if seat.is_spilled:
            gain = left * (1 - 1 / (self._slowdown(seat.trial.model) or math.inf))
            return gain > MOVE_SECONDS and self._fits_a_gpu(compute, others)
        frees_half = (compute.gpus_per_trial or 0) <= (seat.compute.gpus_per_trial or 0) / 2
        is_wanted = self.trials_left() > 0 or any(each.is_spilled for each in others)
        return frees_half and is_wanted and left > MOVE_SECONDS

    def _on_gpu(self, seat: Seat) -> Compute:
        share = seat.whole.gpus_per_trial or 0
        nodes = [node for node in self.nodes() if node.get("GPU")]
        if self.is_free and nodes and (peak := self._peaks.get(seat.trial.model)) is not None:
            by_memory = int(1 / (MEMORY_MARGIN * peak + self._context))
            by_cores = max(self.on_cpus.capacity([node]) / node["GPU"] for node in nodes)
            # Ray fills one GPU before the next, so few trials take larger shares.
            by_trials = self.most_at_once / sum(node["GPU"] for node in nodes)
            share = _one_of(math.ceil(min(by_memory, by_cores, by_trials)))
        least = self._least_share.get((seat.trial.experiment, seat.trial.id), 0)
        return seat.whole.with_gpus(max(share, least))

    def _fits_a_gpu(self, compute: Compute, seats: Collection[Seat]) -> bool:
        on_gpus = [seat.compute for seat in seats if seat.compute.gpus_per_trial]
        slots = {each: self._slots(each) for each in {compute, *on_gpus}}
        if not all(slots.values()):
            return False
        return round(sum(1 / slots[each] for each in [compute, *on_gpus]), 6) <= 1

    def _is_worth_a_core(
        self, model: str, on_gpu: Compute, seats: Collection[Seat], left: int
    ) -> bool:
        """Whether a spare core would end a trial before the GPUs get through those `left`."""
        gpu_slots = self._slots(on_gpu)
        on_cpus = sum(not seat.compute.gpus_per_trial for seat in seats)
        if not (self.mixes_devices and 0 < gpu_slots < self._slots(self.on_cpus) - on_cpus):
            return False
        if (slowdown := self._slowdown(model)) is None:
            return not any(seat.is_spilled for seat in seats)  # One trial finds out.
        return slowdown <= 1 + left / gpu_slots

    def _slowdown(self, model: str) -> float | None:
        """How many times as long an epoch takes on a CPU."""
        on_cpu, on_gpu = self._seconds[model, False], self._seconds[model, True]
        if not (on_cpu and on_gpu):
            return None
        return statistics.median_low(on_cpu) / statistics.median_low(on_gpu)

    def _slots(self, compute: Compute) -> int:
        return compute.capacity(self.nodes())


def _one_of(count: int) -> float:
    """The share of a GPU that holds this many trials. Ray counts in ten-thousandths."""
    return (10_000 // max(count, 1)) / 10_000


def _seconds_left(trial: Trial) -> float:
    if not trial.epochs:  # Its first epoch is so long that it paused.
        return math.inf
    latest, epochs = trial.epochs[-1], trial.stop_after or int(trial.params.get("epochs", 1))
    return (epochs - len(trial.epochs)) * (latest.seconds + latest.other_seconds)
