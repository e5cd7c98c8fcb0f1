"""What one driver has tried, and whether a trial whose process died may try again."""

from raysbr.record.schema import Trial

# A trial has failed after this many deaths in a row that are its own, with no checkpoint between.
ATTEMPTS = 3
MOST_ATTEMPTS = 20  # from one checkpoint in all, since a trial may itself be what ends its nodes


class Attempts:
    def __init__(self) -> None:
        self.started: set[str] = set()
        self._deaths: dict[str, list[bool]] = {}  # since its last checkpoint: if each was blameless

    def note_checkpoint(self, trial: Trial) -> None:
        self._deaths.pop(trial.id, None)

    def failure_after_death(self, trial: Trial, cause: str, is_blameless: bool) -> str | None:
        """The trial's error if it is at fault, or None if it may go on from its checkpoint."""
        deaths = self._deaths.setdefault(trial.id, [])
        deaths.append(is_blameless)
        is_at_fault = len(deaths) >= ATTEMPTS and not any(deaths[-ATTEMPTS:])
        if is_at_fault or len(deaths) >= MOST_ATTEMPTS:
            return f"its process died {len(deaths)} times, as when memory runs out: {cause}"
        return None

    def is_due(self, recorded: Trial | None) -> bool:
        """Whether a final step is still to run. One that failed under an earlier driver is."""
        return recorded is None or (recorded.status == "failed" and recorded.id not in self.started)
