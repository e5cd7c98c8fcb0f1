"""Plots of a search. All are on validation."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from raysbr.analysis.importance import importances
from raysbr.metrics import metric_label
from raysbr.record.experiment import by_outcome, ranked
from raysbr.record.labels import searched_keys
from raysbr.record.schema import Role, SearchPlan, Trial
from raysbr.report.figures import BLUE, GREEN, GREY, ORANGE, RED, Plot, new_axes
from raysbr.report.table import setting

MOST_LINES, PANELS = 200, 6
FEWEST_BESIDE_A_DESIGN = 30  # completed trials, for a plot of each setting
MODEL_COLOURS = (BLUE, GREEN, RED, GREY, "#cc79a7", "#56b4e9", "#6b4c9a", "#8c6d1f", "#111111")
STAGE_COLOURS = {"search": BLUE, "design": GREEN}


class SearchPlots:
    def __init__(self, plan: SearchPlan, trials: list[Trial], objective: str) -> None:
        self.plan, self.objective = plan, objective
        self.trials = [trial for trial in trials if trial.role == Role.SEARCH]
        self.ended = by_outcome(self.trials, objective)
        # A pruned trial has no final score, so only its learning curve is drawn.
        self.scored = [t for t in self.ended if t.status == "completed" or t is self.ended[0]]
        self.ensembles = [
            t for t in ranked(trials, objective) if t.role == Role.ENSEMBLE and not t.barred
        ]
        # With several models, the plots of settings show the best one's.
        self.model = self.scored[0].model if self.scored else plan.model
        self.space = plan.spaces[self.model]
        self.own = [trial for trial in self.scored if trial.model == self.model]
        self.of_model = f" of {self.model}" if plan.has_several_models else ""
        self.value = {trial.id: 100 * max(trial.curve(objective)) for trial in self.scored}
        self.label = f"Validation {metric_label(objective)} (%)"

    def all(self) -> Iterator[Plot]:
        if len(self.scored) > 1:
            yield from (
                self._history(),
                *self._importance(),
                *self._parallel(),
                *self._settings(),
            )
            yield self._cost()
            yield from self._latency()
        if any(len(trial.epochs) > 1 for trial in self.ended):
            yield self._curves()

    def _plot(self, key: str, title: str, caption: str, figure: Any) -> Plot:
        return Plot(f"{self.plan.id}-{key}", f"{self.plan.label}: {title}", caption, figure)

    def _scatter(self, axes: Any, x: dict[str, float]) -> None:
        """Draws the trials, coloured by stage or, with several models, by model."""
        colours = STAGE_COLOURS
        if self.plan.has_several_models:
            colours = dict(zip(self.plan.models, cycle(MODEL_COLOURS)))
        for label, colour in colours.items():
            if ids := [t.id for t in self.scored if label in (_stage(t), t.model) and t.id in x]:
                points = [x[each] for each in ids], [self.value[each] for each in ids]
                axes.scatter(*points, color=colour, s=18, label=label)

    def _varied_keys(self) -> list[str]:
        keys = searched_keys(self.plan, self.model)
        return [k for k in keys if len({t.searched[k] for t in self.own if k in t.searched}) > 1]

    def _history(self) -> Plot:
        figure, axes = new_axes("Trial", self.label)
        self._scatter(axes, {trial.id: place for place, trial in enumerate(self.trials)})
        best = np.fmax.accumulate([self.value.get(trial.id, np.nan) for trial in self.trials])
        axes.step(range(len(best)), best, where="post", color=ORANGE, label="best so far")
        for status, marker, colour in (("pruned", "|", GREY), ("failed", "x", RED)):
            if places := [place for place, t in enumerate(self.trials) if t.status == status]:
                edge = axes.get_xaxis_transform()
                heights = [0.02] * len(places)
                axes.plot(places, heights, marker, color=colour, label=status, transform=edge)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        figure.legend(loc="outside lower center", ncols=4)
        caption = (
            "Cheap models come first."
            if self.plan.has_several_models
            else "Trial 0 is the defaults."
        )
        return self._plot("history", "search history", caption, figure)

    def _importance(self) -> Iterator[Plot]:
        own = [trial for trial in self.ended if trial.model == self.model and not trial.in_design]
        if not (shares := importances(self.space, own, self.objective)):
            return
        figure, axes = new_axes("Share of the variance in the trials' ranks")
        axes.barh(list(shares), list(shares.values()), color=BLUE, height=0.6)
        axes.set(xlim=(0, 1), ylim=(max(len(shares), 4) - 0.5, -0.5))
        caption = (
            f"From {len(own)} trials{self.of_model}. A key has a bar if it explains more than "
            "the best key does on shuffled scores."
        )
        yield self._plot("importance", "parameter importance", caption, figure)

    def _parallel(self) -> Iterator[Plot]:
        search, trials, keys = self.space.search, self.own[:MOST_LINES], self._varied_keys()
        if len(keys) < 2:
            return
        figure, axes = new_axes(size=(10.6, 3.6))
        scores = [self.value[trial.id] for trial in trials]
        shade = ScalarMappable(Normalize(min(scores), max(scores)))
        for trial in reversed(trials):
            places = [place for place, key in enumerate(keys) if key in trial.searched]
            heights = [search[keys[p]].place(trial.searched[keys[p]]) for p in places]
            colour = shade.to_rgba(np.array(self.value[trial.id]))
            axes.plot(places, heights, ".-", color=colour, linewidth=1 + 1.5 * (trial is trials[0]))
        for place, key in enumerate(keys):
            axes.axvline(place, color="black", linewidth=0.6)
            for value in search[key].choices or (search[key].low, search[key].high):
                spot = (place + 0.05, search[key].place(value))
                box = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 1}
                axes.text(*spot, setting(value), fontsize=7, va="center", bbox=box)
        # Long names take turns on two lines, or they would run into each other.
        is_crowded = len(keys) * max(map(len, keys)) > 110
        names = ["\n" * (is_crowded and place % 2) + key for place, key in enumerate(keys)]
        axes.set(
            xticks=range(len(keys)), xticklabels=names, yticks=[], xlim=(-0.2, len(keys) - 0.4)
        )
        axes.spines[["left", "bottom"]].set_visible(False)
        figure.colorbar(shade, ax=axes, label=self.label, pad=0.01)
        caption = "The thick line is the winner. A line passes by a key that its trial did not use."
        yield self._plot("parallel", f"parallel coordinates{self.of_model}", caption, figure)

    def _settings(self) -> Iterator[Plot]:
        search = self.space.search
        # A design's effects say more than its trials' scatter would.
        if any(trial.in_design for trial in self.own) and len(self.own) < FEWEST_BESIDE_A_DESIGN:
            return
        if not (keys := self._varied_keys()):
            return
        columns = min(len(keys), PANELS)
        rows = -(-len(keys) // columns)
        figure = Figure(figsize=(10.6, 0.5 + 1.8 * rows), layout="constrained")
        panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
        for axes, key in zip(panels, keys, strict=False):
            dimension, trials = search[key], [t for t in self.own if key in t.searched]
            colours = [ORANGE if t is self.own[0] else STAGE_COLOURS[_stage(t)] for t in trials]
            places = [dimension.place(trial.searched[key]) for trial in trials]
            axes.scatter(places, [self.value[trial.id] for trial in trials], c=colours, s=14)
            ticks = dimension.choices or [dimension.steps[0], dimension.steps[-1]]
            axes.set_xticks([*map(dimension.place, ticks)], [*map(setting, ticks)], fontsize=7)
            axes.set(xlabel=f"{key} (log)" if dimension.log else key, xlim=(-0.15, 1.15))
        for axes in panels[len(keys) :]:
            axes.remove()
        figure.supylabel(self.label, fontsize=9)
        caption = "Other settings vary too. Orange is the best trial. Pruned ones are left out."
        yield self._plot("settings", f"each setting{self.of_model}", caption, figure)

    def _curves(self) -> Plot:
        figure, axes = new_axes("Epoch", self.label)
        for trial in reversed(self.ended[:MOST_LINES]):
            curve = 100 * np.array(trial.curve(self.objective))
            colour = GREY if trial.status == "pruned" else STAGE_COLOURS[_stage(trial)]
            colour = ORANGE if trial is self.ended[0] else colour
            axes.plot(range(1, len(curve) + 1), curve, ".-", color=colour, linewidth=1)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        caption = "Orange won. Any grey line was pruned, and any green one is the design's."
        return self._plot("curves", "learning curves", caption, figure)

    def _cost(self) -> Plot:
        figure, axes = new_axes("Training seconds", self.label)
        self._scatter(axes, {trial.id: trial.seconds for trial in self.scored})
        axes.set_xlim(left=0)
        figure.legend(loc="outside lower center", ncols=4)
        return self._plot("cost", "accuracy against cost", "Training steps alone.", figure)

    def _latency(self) -> Iterator[Plot]:
        if not (latencies := {t.id: t.latency_ms for t in self.scored if t.latency_ms}):
            return
        figure, axes = new_axes("Milliseconds for one request", self.label)
        self._scatter(axes, latencies)
        for each in self.ensembles:
            score = 100 * max(each.curve(self.objective))
            axes.scatter(each.latency_ms or 0, score, color="black", marker="*", label="ensemble")
        if limit := self.plan.max_latency_ms:
            axes.axvline(limit, color=RED, linestyle="--", linewidth=1, label="limit")
        axes.set_xlim(left=0)
        figure.legend(loc="outside lower center", ncols=4)
        yield self._plot("latency", "accuracy against latency", "On one CPU thread.", figure)


def _stage(trial: Trial) -> str:
    return "design" if trial.in_design else "search"
