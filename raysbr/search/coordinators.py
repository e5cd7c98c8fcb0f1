"""Several experiments' trials as one queue. A trial's id begins with its experiment's name."""

from collections.abc import Mapping

from raysbr.record.schema import Progress, Trial
from raysbr.search.coordinator import Coordinator


class Coordinators:
    def __init__(self, by_name: Mapping[str, Coordinator]) -> None:
        self.by_name = by_name
        self.experiment = next(iter(by_name.values())).experiment  # The others lie beside it.
        self.models = {model for each in by_name.values() for model in each.models}

    def has_work(self) -> bool:
        return any(each.has_work() for each in self.by_name.values())

    def next_trial(self) -> Trial | None:
        for name, each in self.by_name.items():
            if trial := each.next_trial():
                return trial.model_copy(update={"id": f"{name}/{trial.id}"})
        return None

    def on_progress(self, key: str, progress: Progress) -> bool:
        name, _, own = key.partition("/")
        return self.by_name[name].on_progress(own, progress)

    def on_death(self, key: str, cause: str, node_was_lost: bool = False) -> None:
        name, _, own = key.partition("/")
        self.by_name[name].on_death(own, cause, node_was_lost)
