"""Keeps MLflow up to date from a thread of its own, so that training never waits for it."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from raysbr.record.experiment import Experiment
from raysbr.record.schema import Trial
from raysbr.redaction import describe
from raysbr.tracking.store import Store, configure_mlflow

if TYPE_CHECKING:
    from raysbr.tracking.runs import RunWriter

PAUSE_SECONDS = 2.0


class Mirror:
    def __init__(
        self,
        store: Store,
        experiment: Experiment,
        on_first_contact: "Callable[[RunWriter], None] | None" = None,
    ) -> None:
        configure_mlflow()
        self.store, self.experiment = store, experiment
        self._on_first_contact = on_first_contact
        self.error: str | None = None
        self._writer: RunWriter | None = None
        self._lock = threading.Lock()
        self._changed: dict[str, Trial] = {}
        self._rejected: dict[str, str] = {}  # causes, until the trial changes or the mirror closes
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        for trial in experiment.trials.values():
            self.note(trial)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()

    def note(self, trial: Trial) -> None:
        with self._lock:
            self._changed[trial.id] = trial.model_copy()
            self._rejected.pop(trial.id, None)

    def close(self, conclude: "Callable[[RunWriter], None]") -> bool:
        """Write what is left, then `conclude`. Returns whether MLflow now has everything."""
        self.stop()
        self._rejected.clear()
        for trial in self.experiment.trials.values():
            if trial.status == "running":
                self.note(trial)
        return self._catch_up(conclude)

    def _follow(self) -> None:
        self._catch_up()
        while not self._closing.wait(PAUSE_SECONDS):
            self._catch_up()

    def _catch_up(self, conclude: "Callable[[RunWriter], None] | None" = None) -> bool:
        with self._lock:
            changed = [t for key, t in sorted(self._changed.items()) if key not in self._rejected]
        try:
            self._connected()
            for trial in changed:
                left = conclude is not None and trial.status == "running"
                self._write(trial, "stopped" if left else trial.status)
            if conclude:
                conclude(self._connected())
        except Exception as error:
            # A call may have taken effect without an answer, so the next writer looks again.
            self._writer, self.error = None, describe(error)
            return False
        with self._lock:
            causes = [f"it rejects {key}: {cause}" for key, cause in self._rejected.items()]
        self.error = causes[0] if causes else None
        return not causes

    def _connected(self) -> "RunWriter":
        from raysbr.tracking.runs import RunWriter

        if self._writer is None:
            self._writer = RunWriter(self.store, self.experiment.manifest)
            self._writer.write_parent("running")
            if self._on_first_contact:
                self._on_first_contact(self._writer)
                self._on_first_contact = None
        return self._writer

    def _write(self, trial: Trial, status: str) -> None:
        """Raises only if MLflow cannot be reached, so that one bad run holds up no other."""
        try:
            self._connected().write_trial(trial, status)
        except Exception as error:
            self._writer = None
            self._connected()
            with self._lock:
                self._rejected[trial.id] = describe(error)
            return
        with self._lock:
            if self._changed[trial.id] is trial:
                del self._changed[trial.id]
