"""Where a run stands, in words, for a terminal or a notebook to show."""

from collections.abc import Mapping

from raysbr.analysis.sweep_result import BASELINE_NAMES
from raysbr.experiments.driver import Observer
from raysbr.metrics import metric_label
from raysbr.models.registry import short_name
from raysbr.planning.plan import Plan
from raysbr.record.experiment import Experiment
from raysbr.record.schema import UNLIMITED, Role, Trial
from raysbr.search.coordinator import Coordinator
from raysbr.search.forecast import seconds_left

MOST_SHOWN = 12


class Standing(Observer):
    """A subclass writes the `show` methods."""

    def __init__(self) -> None:
        self.coordinators: list[Coordinator] = []
        self.running: dict[tuple[str, str], str] = {}
        self.counted: set[tuple[str, str]] = set()  # by experiment, the searches of the budget
        self.best: dict[str, float] = {}  # of a sweep and of its baselines, by search
        self.ended = self.budget = 0
        self.links: dict[str, str] = {}
        self.waits_for: str | None = None

    def show_start(self, heading: str, notes: list[str]) -> None: ...

    def show_ended(self, line: str, status: str) -> None: ...

    def show_queued(self, line: str) -> None: ...

    def show_running(self, lines: list[str]) -> None: ...

    def started(self, coordinator: Coordinator, plan: Plan) -> None:
        experiment = coordinator.experiment
        name = experiment.manifest.name
        self.coordinators.append(coordinator)
        self.counted |= {(name, search.id) for search in plan.searches}
        trials = [
            trial for search in plan.searches for trial in coordinator.searches[search.id].tried
        ]
        self.ended += sum(trial.status != "running" for trial in trials)
        self.budget += sum(search.trials for search in plan.searches)
        for trial in experiment.trials.values():
            self._note_score(experiment, trial)
        verb = "Continuing" if experiment.trials else "Starting"
        self.show_start(f"{verb} the {plan.kind} {name}", experiment.manifest.notes)

    def show_links(self, links: Mapping[str, str]) -> None: ...

    def linked(self, links: Mapping[str, str]) -> None:
        """A suite's parts share their links. Where no trial runs, the summary comes at once."""
        new = {name: link for name, link in links.items() if name not in self.links}
        if new and any(each.open_searches for each in self.coordinators):
            self.links |= new
            self.show_links(new)

    def waits(self, reason: str | None) -> None:
        if reason and reason != self.waits_for:
            self.show_queued(f"Queued: it waits for {reason}.")
        self.waits_for = reason

    def changed(self, experiment: Experiment, trial: Trial) -> None:
        name = experiment.manifest.name
        is_counted = (name, trial.search) in self.counted
        self._note_score(experiment, trial)
        self.running[name, trial.id] = _describe(experiment, trial)
        if trial.status != "running":
            self.ended += is_counted and trial.role == Role.SEARCH
            line = self.running.pop((name, trial.id))
            if is_counted or not trial.is_final_fit or trial.error:
                self.show_ended(f"[{self.count}] {line}", trial.status)
        self.show_running(list(self.running.values())[:MOST_SHOWN])

    @property
    def count(self) -> str:
        return f"{self.ended}/{self.budget}" if self.budget < UNLIMITED else str(self.ended)

    def outlook(self) -> str:
        """The best validation score so far against the best baseline's, and the time left."""
        manifest, parts = self.coordinators[0].experiment.manifest, []
        if (best := self.best.get(manifest.searches[0].id)) is not None:
            rivals = [(self.best[b.id], b.model) for b in manifest.baselines if b.id in self.best]
            parts.append(f"best {100 * best:.2f}")
            if rivals:
                score, model = max(rivals)
                parts[0] += f" against {BASELINE_NAMES[model]}'s {100 * score:.2f}"
        if known := [s for s in map(seconds_left, self.coordinators) if s is not None]:
            parts.append(f"about {duration(sum(known))} left")
        return ", ".join(parts)

    def _note_score(self, experiment: Experiment, trial: Trial) -> None:
        curve = trial.curve(experiment.manifest.objective)
        can_win = curve and not (trial.barred or trial.error)
        if can_win and experiment.manifest.kind == "sweep":
            self.best[trial.search] = max(self.best.get(trial.search, 0), *curve)
            for baseline in experiment.manifest.baselines:
                if (baseline.tried_in, baseline.model) == (trial.search, trial.model):
                    self.best.setdefault(baseline.id, max(curve))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(5, 5 * round(seconds / 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def _describe(experiment: Experiment, trial: Trial) -> str:
    manifest = experiment.manifest
    plan = next(each for each in manifest.all_searches if each.id == trial.search)
    name = str(trial.parent) if trial.is_final_fit else trial.id
    if manifest.kind != "sweep":
        is_tuning = manifest.kind == "comparison" and trial.role == Role.SEARCH
        which = f"trial {trial.number}" if is_tuning else f"seed {trial.seed}"
        name = f"{plan.label}, {which}:"
    elif plan.has_several_models and trial.role == Role.SEARCH:
        name += f" {trial.model}"
    if manifest.suite:
        name = f"{manifest.data.name}: {name}"
    stages = {
        Role.MEMBER: f"fit of its member {short_name(trial.model)} ",
        Role.TESTED: "refit ",
        Role.DELIVERED: "fit on all of the log ",
    }
    text = f"{name} {stages.get(trial.role, '')}{trial.status}, epoch {len(trial.epochs)}"
    if trial.error:
        return f"{text}: {trial.error}"
    if curve := trial.curve(manifest.objective):
        text += f", validation {metric_label(manifest.objective)} {100 * max(curve):.2f}"
    return f"{text}; it cannot win, since {trial.barred}" if trial.barred else text
