"""Keeps a driver's heartbeat up to date with what its trials are doing, and what they cost."""

import time
from collections.abc import Sequence

from raysbr.execution.packing import Seat
from raysbr.record.lock import BEAT_SECONDS, DriverLock
from raysbr.record.schema import UNLIMITED, Activity, RunningTrial
from raysbr.search.coordinator import Coordinator
from raysbr.search.forecast import seconds_left


class ActivityLog:
    def __init__(self, coordinator: Coordinator, lock: DriverLock) -> None:
        self.coordinator, self.lock = coordinator, lock
        self._seats: Sequence[Seat] = ()
        self._counted, self._described = time.monotonic(), 0.0

    def update(self, at_work: Sequence[Seat], waits_for: str | None) -> None:
        now, spent = time.monotonic(), self.lock.spent
        hours, self._counted = (now - self._counted) / 3600, now
        for compute in (seat.compute for seat in self._seats):
            spent.core_hours += hours * compute.workers * compute.cpus_per_trial
            spent.gpu_hours += hours * compute.workers * (compute.gpus_per_trial or 0)
        name = self.coordinator.experiment.folder.name
        self._seats = [seat for seat in at_work if seat.trial.experiment == name]
        if now - self._described >= BEAT_SECONDS:
            self._described, self.lock.activity = now, self._activity(waits_for)

    def _activity(self, waits_for: str | None) -> Activity:
        manifest = self.coordinator.experiment.manifest
        own, objective = {plan.id for plan in manifest.searches}, manifest.objective
        searches = [search for key, search in self.coordinator.searches.items() if key in own]
        tried = [trial for search in searches for trial in search.tried]
        budget = sum(search.plan.trials for search in searches)
        scores = (s for t in tried if not (t.barred or t.error) for s in t.curve(objective))
        return Activity(
            running=[
                RunningTrial(
                    trial=seat.trial.id,
                    nodes=seat.hosts,
                    devices=seat.devices,
                    epoch=len(seat.trial.epochs) + 1,
                    score=max(seat.trial.curve(objective), default=None),
                )
                for seat in self._seats
            ],
            waits_for=waits_for,
            ended=sum(trial.status != "running" for trial in tried),
            budget=max(budget, len(tried)) if budget < UNLIMITED else None,
            best=max(scores, default=None),
            seconds_left=seconds_left(self.coordinator),
        )
