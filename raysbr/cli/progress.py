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
        self.running: dict[str, Trial] = {}
        self.spinner = Spinner("dots", Text("starting Ray"))
        self.live = Live(self.spinner, console=screen, transient=True, refresh_per_second=4)

    def started(self, experiment: Experiment, plan: Plan) -> None:
        self.objective = experiment.manifest.objective
        self.labels = {s.id: s.label for s in plan.searches if plan.kind == "ablation"}
        self.ids = ids = {search.id for search in plan.searches}
        self.ended = sum(
            t.status != "running" and t.search in ids for t in experiment.search_trials()
        )
        budget = sum(search.trials for search in plan.searches)
        self.budget = f"/{budget}" if budget < UNLIMITED else ""
        verb = "Continuing" if experiment.trials else "Starting"
        self.screen.print(f"{verb} the {plan.kind} {experiment.manifest.name}", style="bold")
        print_notes(self.screen, experiment.manifest.notes)
        if self.screen.is_terminal:
            self.live.start()

    def changed(self, trial: Trial) -> None:
        self.running[trial.id] = trial
        if trial.status != "running":
            del self.running[trial.id]
            self.ended += not (trial.refits or trial.pool) and trial.search in self.ids
            style = {"completed": "", "pruned": "dim", "failed": "red"}[trial.status]
            line = f"[{self.ended}{self.budget}] {self._describe(trial)}"
            self.screen.print(line, style=style, soft_wrap=True)
        self.spinner.update(text=Text(f"{self.ended}{self.budget} trials ended"))
        lines: list[RenderableType] = [
            Text(printable(f"  {self._describe(each)}"))
            for each in list(self.running.values())[:MOST_SHOWN]
        ]
        self.live.update(Group(self.spinner, *lines))

    def close(self) -> None:
        self.live.stop()

    def _describe(self, trial: Trial) -> str:
        name = trial.refits or trial.id
        if trial.search in self.labels:
            name = f"{self.labels[trial.search]}, seed {trial.seed}:"
        elif trial.search == AUTO and not trial.refits and not trial.pool:
            name += f" {trial.model}"
        stage = "refit " if trial.fold.scored else "fit on all of the log "
        if trial.refits and trial.kept_by:
            stage = f"fit of its member {short_name(trial.model)} "
        text = f"{name} {stage * bool(trial.refits)}{trial.status}, epoch {len(trial.epochs)}"
        if trial.error:
            return f"{text}: {trial.error}"
        if curve := trial.curve(self.objective):
            text += f", validation {metric_label(self.objective)} {100 * max(curve):.2f}"
        return f"{text}; it cannot win, since {trial.barred}" if trial.barred else text
