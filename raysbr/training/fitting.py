"""The one loop over epochs: when it ends, and which of its epochs is the best."""

import math
import time
from collections.abc import Callable, Iterator

from raysbr.limits import DEFAULT_OBJECTIVE
from raysbr.record.schema import Epoch, curve_of
from raysbr.training.diagnosis import has_stalled
from raysbr.training.trainer import Trainer


class Fit:
    """Trains for `stop_after` epochs, or else for the config's, or until validation stalls.

    `validate` fills in an epoch's scores. A worker runs one epoch at a time, and other callers
    iterate.
    """

    def __init__(
        self,
        trainer: Trainer,
        stop_after: int | None = None,
        validate: Callable[[Epoch], None] | None = None,
        objective: str = DEFAULT_OBJECTIVE,
        started: float | None = None,
    ) -> None:
        self.trainer, self.validate, self.objective = trainer, validate, objective
        self.last_epoch = stop_after or trainer.epochs
        self.history: list[Epoch] = []
        # A part of the first epoch may have been trained by an earlier process.
        self._started = (started or time.perf_counter()) - trainer.begun.seconds

    @property
    def curve(self) -> list[float]:
        return curve_of(self.history, self.objective)

    @property
    def is_done(self) -> bool:
        patience = getattr(self.trainer.model.config, "patience", 0)
        return len(self.history) >= self.last_epoch or has_stalled(self.curve, patience)

    def run_epoch(self, pause_after: float = math.inf) -> None:
        """Adds an epoch to the history, unless it pauses after these seconds."""
        if (stats := self.trainer.train_for(pause_after)) is None:
            return
        epoch = Epoch(
            loss=stats.loss, seconds=stats.seconds, cpu_seconds=stats.cpu_seconds, ended=0
        )
        epoch.loss_terms = stats.loss_terms
        if self.validate:
            self.validate(epoch)
        epoch.health, epoch.ended, now = self.trainer.health(), time.time(), time.perf_counter()
        epoch.other_seconds, self._started = now - self._started - stats.seconds, now
        self.history.append(epoch)

    def __iter__(self) -> Iterator[Epoch]:
        while not self.is_done:
            self.run_epoch()
            yield self.history[-1]

    def run(self) -> None:
        while not self.is_done:
            self.run_epoch()
