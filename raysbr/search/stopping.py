"""Which of a search's trials cannot win, and which stop before their last epoch."""

from raysbr.record.schema import Role, Trial
from raysbr.search.pruning import Pruner
from raysbr.search.searching import Search


class Stopping:
    def __init__(self, search: Search) -> None:
        self.search = search
        self.pruners: dict[str, Pruner] = {}  # by model

    def reason_to_bar(self, trial: Trial) -> str | None:
        limit = self.search.plan.max_latency_ms
        if limit and trial.latency_ms and trial.latency_ms > limit:
            return f"a request takes {trial.latency_ms:.3g} ms"
        return reason_to_drop(trial)

    def stops(self, trial: Trial) -> bool:
        """Whether the trial ends after its latest epoch."""
        search, plan = self.search, self.search.plan
        if trial.role != Role.SEARCH or trial.in_design:
            return False
        if search.budget.stops_running_trials:
            return True
        # A model's first trial is the yardstick of its others, and of a search of that model alone.
        is_yardstick = trial is search.first_of(trial.model)
        if trial.barred:
            return plan.has_several_models or not is_yardstick
        if is_yardstick:
            return False
        if trial.model not in self.pruners:
            space = plan.spaces[trial.model]
            epochs = int(space.defaults.get("epochs", 1))
            self.pruners[trial.model] = Pruner(space.pruning, epochs, search.objective)
        own = [each for each in search.tried if each.model == trial.model]
        return self.pruners[trial.model].stops(trial, own)


def reason_to_drop(ensemble: Trial) -> str | None:
    if (choice := ensemble.choice) is None:
        return None
    if choice.is_one_trial:
        return "no second member added enough"
    if choice.score <= choice.rival_score:
        return "it did not beat the best single trial"
    return None
