"""The trials of one or more experiments, which lie side by side, as one queue."""

from collections.abc import Sequence

from raysbr.record.schema import Progress, Trial
from raysbr.search.coordinator import Coordinator


class Coordinators:
    def __init__(self, coordinators: Sequence[Coordinator]) -> None:
        self.by_name = {each.experiment.folder.name: each for each in coordinators}
        self.experiment = coordinators[0].experiment
        searches = [search for each in coordinators for search in each.searches.values()]
        self.models = {model for search in searches for model in search.plan.models}

    def has_work(self) -> bool:
        return any(each.has_work() for each in self.by_name.values())

    def next_trial(self) -> Trial | None:
        return next(filter(None, (each.next_trial() for each in self.by_name.values())), None)

    def on_progress(self, trial: Trial, progress: Progress) -> bool:
        return self.by_name[trial.experiment].on_progress(trial, progress)

    def put_back(self, trial: Trial) -> None:
        self.by_name[trial.experiment].put_back(trial)

    @property
    def trials_left(self) -> int:
        return sum(each.trials_left for each in self.by_name.values())

    def on_death(self, trial: Trial, cause: str, is_blameless: bool) -> None:
        self.by_name[trial.experiment].on_death(trial, cause, is_blameless)
