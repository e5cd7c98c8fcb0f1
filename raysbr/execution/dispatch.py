"""Hands a coordinator's trials to the cluster as it has room, and the answers back."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from raysbr.errors import InputError, RunError
from raysbr.execution.nodes import Nodes
from raysbr.execution.packing import Packing, Seat
from raysbr.execution.ray_internals import has_pending_group
from raysbr.execution.sharing import Sharing
from raysbr.record.schema import Progress
from raysbr.search.coordinators import Coordinators

POLL_SECONDS = 1.0
PAUSE_SECONDS = 120.0  # of training between two checkpoints, at the most
SHORT_PAUSE_SECONDS = 4.0  # in its place, for a while after a worker was lost
UNSTEADY_SECONDS = 600.0
TURN_SECONDS = 15.0  # that a sweep leaves another to take the room which it gave up
QUEUED_POLLS = 3  # without room, after which a sweep counts as queued

# Hears the seats whose trials are at work, and what the sweep waits for if there is none.
Report = Callable[[Sequence[Seat], str | None], None]


class Dispatcher:
    """It knows trials by the ids that Tune gives them. Tune must not copy or save it."""

    def __init__(self, coordinator: Coordinators, nodes: Nodes, report: Report) -> None:
        self.coordinator, self.nodes, self.report = coordinator, nodes, report
        self.stop: threading.Event = nodes.stop
        self.seats: dict[str, Seat] = {}
        self.error: Exception | None = None
        self.sharing = Sharing(lambda: nodes.resources)
        # Variants that are compared must not differ in their device.
        is_sweep = coordinator.experiment.manifest.kind == "sweep"
        self.packing = Packing(
            nodes.asked, lambda: nodes.resources, lambda: coordinator.trials_left, is_sweep
        )
        self.gives_way = False
        self._last_seat: Seat | None = None  # since it last gave way
        self._lost_nodes: dict[tuple[str, str], int] = {}  # at each trial's start or last death
        self._polled = self._unsteady_until = 0.0
        self._polls_without_room = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return object, ()

    def __deepcopy__(self, memo: object) -> "Dispatcher":
        return self

    @property
    def is_ending(self) -> bool:
        return self.stop.is_set() or self.error is not None

    def next_seat(self, key: str) -> Seat | None:
        """None if no trial can start now."""
        with self._keeping_errors():
            self.poll()
            if self.is_ending or not self._has_room():
                return None
            if (trial := self.coordinator.next_trial()) is None:
                return None
            whole = self.nodes.compute_for(trial.model)
            seat = self.packing.seat(trial, whole, self.seats.values())
            self.seats[key] = self._last_seat = seat
            is_steady = time.monotonic() > self._unsteady_until
            trial.pause_after = PAUSE_SECONDS if is_steady else SHORT_PAUSE_SECONDS
            self._lost_nodes.setdefault((trial.experiment, trial.id), self.nodes.lost)
            return seat
        return None

    def goes_on(self, key: str, progress: Progress) -> bool:
        """Takes a worker's answer. Returns whether the trial keeps its seat."""
        seat = self.seats.pop(key)
        seat.hosts, seat.devices = progress.hosts, progress.devices
        with self._keeping_errors():
            if progress.is_greeting or self._stays(seat, progress):
                self.seats[key] = seat
        return key in self.seats

    def died(self, key: str, cause: str, was_killed: bool) -> None:
        if (seat := self.seats.pop(key, None)) is None or self.is_ending:
            return
        self._unsteady_until = time.monotonic() + UNSTEADY_SECONDS
        with self._keeping_errors():
            self.nodes.check()
            which = seat.trial.experiment, seat.trial.id
            before, self._lost_nodes[which] = self._lost_nodes[which], self.nodes.lost
            is_blameless = self.nodes.lost > before or (was_killed and not seat.is_at_work)
            self.coordinator.on_death(seat.trial, cause, is_blameless)

    def withdraws(self, key: str) -> bool:
        """Whether a trial that has no room yet stands back for a sweep with less than its share."""
        rest = [seat.compute for each, seat in self.seats.items() if each != key]
        if not (key in self.seats and rest) or self.sharing.is_below_share(rest):
            return False
        self.coordinator.put_back(self.seats.pop(key).trial)
        return True

    def wait_for_its_turn(self) -> None:
        """Call it after `gives_way`, once all actors are gone."""
        assert self._last_seat
        compute, deadline = self._last_seat.compute, time.monotonic() + TURN_SECONDS
        while self.sharing.must_take_turns(compute) and time.monotonic() < deadline:
            if self.stop.wait(POLL_SECONDS):
                break
            self.poll()
        self.gives_way, self._last_seat = False, None

    def poll(self) -> None:
        """Looks at the nodes and at the other sweeps, and reports, about once a second."""
        if time.monotonic() - self._polled < POLL_SECONDS:
            return
        self._polled = time.monotonic()
        self.nodes.check()
        asked = [seat.compute for seat in self.seats.values()]
        at_work = [seat for seat in self.seats.values() if seat.is_at_work]
        missing = self.nodes.missing_nodes(asked)
        waits = len(at_work) < len(asked) and has_pending_group()
        if not self.nodes.embedded:
            self.sharing.exchange(asked, [seat.compute for seat in at_work], waits)
        self._polls_without_room = self._polls_without_room + 1 if waits and not at_work else 0
        is_queued = self._polls_without_room >= QUEUED_POLLS
        self.report(at_work, (missing or self._room_in_use()) if is_queued else None)

    def _room_in_use(self) -> str:
        if self.sharing.others:
            return "workers, which other sweeps give up as their trials end"
        return "room, which other work on the cluster is using"

    def _has_room(self) -> bool:
        """A trial that waits for room is the autoscaler's demand, so --parallel sets the size."""
        seats, parallel = self.seats.values(), self.nodes.asked.parallel
        if not seats:
            if self._last_seat and self.sharing.must_take_turns(self._last_seat.compute):
                self.gives_way = self.coordinator.has_work()
            return not self.gives_way
        if parallel and len(seats) >= parallel:
            return False
        is_below_share = self.sharing.is_below_share(seat.compute for seat in seats)
        if parallel and self.nodes.grows:
            return is_below_share or not self.sharing.is_another_short
        return is_below_share and self.packing.has_room(seats)

    def _stays(self, seat: Seat, progress: Progress) -> bool:
        self.packing.note(seat, progress)
        if progress.error:
            self.nodes.check()  # A node that has just joined may be at fault, not the trial.
            if self.packing.gets_more_room(seat, progress.error):
                self.coordinator.put_back(seat.trial)
                return False
        if not self.coordinator.on_progress(seat.trial, progress):
            return False
        if self.packing.should_move(seat, self.seats.values()):
            self.coordinator.put_back(seat.trial)
            return False
        return True

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """Tune would take an error for a trial's, so it is raised after Tune has ended."""
        try:
            yield
        except (InputError, RunError) as error:
            self.error = error
