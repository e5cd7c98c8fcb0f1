"""Plots of ablations and comparisons."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from raysbr.analysis.result_types import ExperimentResult, StudyRow
from raysbr.analysis.studies import distinct_variants
from raysbr.analysis.sweep_result import BASELINE_NAMES
from raysbr.data.dataset import Period
from raysbr.metrics import metric_label
from raysbr.record.experiment import Experiment
from raysbr.report.figures import BLUE, GREEN, GREY, RED, Plot, new_axes

VERDICT_COLOURS = {"better": GREEN, "worse": RED, "equivalent": BLUE}


def study_plots(experiment: Experiment, result: ExperimentResult) -> Iterator[Plot]:
    label, objective = metric_label(result["metric"]), metric_label(result["objective"])
    if rows := [row for row in result["rows"] if row["delta"] is not None]:
        yield _forest(rows, label, result["kind"])
    if result["kind"] == "ablation":
        yield from _learning_curves(experiment, objective)
    if rows:
        yield _cost(result, label)


def window_plots(experiment: Experiment, result: ExperimentResult) -> Iterator[Plot]:
    metric, lines = result["metric"], {}
    if best := result.get("best"):
        named = {"winner": best["windows"]} | {
            BASELINE_NAMES[name]: each.get("windows", [])
            for name, each in result["baselines"].items()
        }
        lines = {name: [each[metric] for each in windows] for name, windows in named.items()}
    for row in result.get("bases", []) + result.get("rows", []):
        if row["by_window"] not in lines.values():
            lines[_name(row, result["kind"])] = row["by_window"]
    if not (lines := {name: values for name, values in lines.items() if len(values) > 1}):
        return
    periods = list(experiment.manifest.data.summary["periods"].values())[Period.TEST :]
    starts = [
        (each["start"] or str(n))[:16].replace("T", "\n") for n, each in enumerate(periods, 1)
    ]
    figure, axes = new_axes("Test window", f"Test {metric_label(metric)} (%)", (10.6, 3.4))
    drawn = [
        axes.plot(100 * np.array(values), "o-" if place < 10 else "o--")[0]
        for place, values in enumerate(lines.values())
    ]
    axes.set(xticks=range(len(starts)), xticklabels=starts)
    figure.legend(drawn, list(lines), loc="outside right center")
    caption = "Each window's models were fitted on all that came before it. Mean over seeds."
    yield Plot("windows", "The score over time", caption, figure)


def _name(row: StudyRow, kind: str) -> str:
    return f"{row['study']}: {row['variant']}" if kind == "ablation" else row["variant"]


def _in_percent(rows: Sequence[StudyRow]) -> tuple[list[float], list[float]]:
    """Means and spreads."""
    return [100 * (r["mean"] or 0) for r in rows], [100 * (r["spread"] or 0) for r in rows]


def _forest(rows: list[StudyRow], label: str, kind: str) -> Plot:
    x = f"Test {label} minus that of {rows[0]['base']} (points)"
    figure, axes = new_axes(x, size=(10.6, 1 + 0.28 * len(rows)))
    axes.axvline(0, color="black", linewidth=0.8)
    for place, row in enumerate(rows):
        colour = VERDICT_COLOURS.get(row["verdict"], GREY)
        if row["interval"]:
            axes.plot(100 * np.array(row["interval"]), [place, place], color=colour, linewidth=2)
        axes.plot(100 * (row["delta"] or 0), place, "o", color=colour)
        where = axes.get_yaxis_transform()
        axes.text(1.01, place, row["verdict"], color=colour, va="center", transform=where)
    names = [_name(row, kind) for row in rows]
    axes.set(yticks=range(len(rows)), yticklabels=names, ylim=(len(rows) - 0.5, -0.5))
    caption = "95% intervals over seeds and test sampling, corrected within each study."
    return Plot("forest", "Differences from the base", caption, figure)


def _learning_curves(experiment: Experiment, label: str) -> Iterator[Plot]:
    curves: dict[str, list[list[float]]] = {}
    for name, variant in distinct_variants(experiment).items():
        for winner in filter(None, map(experiment.winner, variant.searches)):
            curves.setdefault(name, []).append(winner.curve(experiment.manifest.objective))
    if not curves:
        return
    figure, axes = new_axes("Epoch", f"Validation {label} (%)", (10.6, 3.6))
    lines = []
    for index, runs in enumerate(curves.values()):
        mean = 100 * np.mean([run[: min(map(len, runs))] for run in runs], axis=0)
        lines += axes.plot(range(1, len(mean) + 1), mean, ".-" if index < 10 else ".--")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(lines, list(curves), loc="outside right center")
    yield Plot("learning-curves", "Learning curves", "Mean over seeds.", figure)


def _cost(result: ExperimentResult, label: str) -> Plot:
    """Two panels of rows: labelled points that lie this close together would overlap."""
    distinct = {
        (row["mean"], row["seconds_per_epoch"]): row
        for row in reversed(result["bases"] + result["rows"])
        if row["mean"] is not None
    }
    rows = sorted(distinct.values(), key=lambda row: row["seconds_per_epoch"] or 0)
    figure, accuracy = new_axes(size=(10.6, 1 + 0.28 * len(rows)))
    accuracy.remove()
    accuracy, cost = figure.subplots(1, 2, sharey=True)
    means, spreads = _in_percent(rows)
    accuracy.errorbar(means, range(len(rows)), xerr=spreads, fmt="o", color=BLUE)
    names = [_name(row, result["kind"]) for row in rows]
    accuracy.set(xlabel=f"Test {label} (%)", yticks=range(len(rows)), yticklabels=names)
    cost.barh(
        range(len(rows)), [row["seconds_per_epoch"] or 0 for row in rows], color=GREY, height=0.6
    )
    cost.set(xlabel="Training seconds per epoch")
    return Plot("cost", "Accuracy against cost", "Bars on the left are the SD over seeds.", figure)
