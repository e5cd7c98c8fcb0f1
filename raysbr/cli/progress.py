"""Live progress: a line for each finished trial and, on a terminal, the running ones below."""

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from raysbr.cli.output import print_notes
from raysbr.experiments.driver import Observer
from raysbr.experiments.plans import Plan
from raysbr.metrics import metric_label
from raysbr.models.registry import short_name
from raysbr.record.experiment import Experiment
from raysbr.record.schema import AUTO, UNLIMITED, Trial
from raysbr.redaction import printable

MOST_SHOWN = 12


class LiveProgress(Observer):
    def __init__(self, screen: Console) -> None:
        self.screen = screen
        self.running: dict[tuple[str, str], str] = {}
        self.counted: set[tuple[str, str]] = set()  # by experiment, the searches of the budget
        self.ended = self.budget = 0
        self.spinner = Spinner("dots", Text("starting Ray"))
        self.live = Live(self.spinner, console=screen, transient=True, refresh_per_second=4)

    def started(self, experiment: Experiment, plan: Plan) -> None:
        name = experiment.manifest.name
        self.counted |= {(name, search.id) for search in plan.searches}
        trials = [
            trial for search in plan.searches for trial in experiment.search_trials(search.id)
        ]
        self.ended += sum(trial.status != "running" for trial in trials)
        self.budget += sum(search.trials for search in plan.searches)
        verb = "Continuing" if experiment.trials else "Starting"
        self.screen.print(f"{verb} the {plan.kind} {name}", style="bold")
        print_notes(self.screen, experiment.manifest.notes)
        if self.screen.is_terminal:
            self.live.start()

    def changed(self, experiment: Experiment, trial: Trial) -> None:
        name = experiment.manifest.name
        self.running[name, trial.id] = _describe(experiment, trial)
        if trial.status != "running":
            self.ended += not (trial.refits or trial.pool) and (name, trial.search) in self.counted
            style = {"completed": "", "pruned": "dim", "failed": "red"}[trial.status]
            line = f"[{self._count}] {self.running.pop((name, trial.id))}"
            self.screen.print(line, style=style, soft_wrap=True)
        self.spinner.update(text=Text(f"{self._count} trials ended"))
        lines: list[RenderableType] = [
            Text(printable(f"  {each}")) for each in list(self.running.values())[:MOST_SHOWN]
        ]
        self.live.update(Group(self.spinner, *lines))

    def close(self) -> None:
        self.live.stop()

    @property
    def _count(self) -> str:
        return f"{self.ended}/{self.budget}" if self.budget < UNLIMITED else str(self.ended)


def _describe(experiment: Experiment, trial: Trial) -> str:
    manifest, name = experiment.manifest, trial.refits or trial.id
    if manifest.kind == "ablation":
        label = next(search.label for search in manifest.searches if search.id == trial.search)
        name = f"{label}, seed {trial.seed}:"
    elif trial.search == AUTO and not trial.refits and not trial.pool:
        name += f" {trial.model}"
    if manifest.suite:
        name = f"{manifest.data.name}: {name}"
    stage = "refit " if trial.fold.scored else "fit on all of the log "
    if trial.refits and trial.kept_by:
        stage = f"fit of its member {short_name(trial.model)} "
    text = f"{name} {stage * bool(trial.refits)}{trial.status}, epoch {len(trial.epochs)}"
    if trial.error:
        return f"{text}: {trial.error}"
    if curve := trial.curve(manifest.objective):
        text += f", validation {metric_label(manifest.objective)} {100 * max(curve):.2f}"
    return f"{text}; it cannot win, since {trial.barred}" if trial.barred else text
