"""Plots of keys' effects: a sweep's explored keys, and an ablation's curves and crosses."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from raysbr.analysis.effects import is_clear
from raysbr.analysis.result_types import Crossed, Effect, ExperimentResult
from raysbr.metrics import metric_label
from raysbr.report.figures import BLUE, GREY, Plot, new_axes
from raysbr.report.table import setting

PANELS = 5  # in a row
MOST_WRITTEN = 150  # cells of a heat map that still have room for their scores
INTERVALS = "The 95% intervals cover the noise between seeds, and hold for all values together."


def effect_plots(result: ExperimentResult) -> Iterator[Plot]:
    label = metric_label(result["objective"])
    if effects := result.get("effects"):
        trials = sum(each["trials"] for each in next(iter(effects.values())))
        caption = f"From the design's {trials} trials. {INTERVALS} Blue keys stand out from it."
        yield Plot("effects", "Effects of the explored keys", caption, _panels(effects, label))
    crossed = [each for each in result.get("crossed", []) if each["main_effects"]]
    for number, each in enumerate((c for c in crossed if len(c["keys"]) == 1), start=1):
        figure = _panels(each["main_effects"], label)
        yield Plot(f"curve-{number}", f"Curve: {each['study']}", _caption(each), figure)
    for number, each in enumerate((c for c in crossed if len(c["keys"]) > 1), start=1):
        title, caption = each["study"], "The mean over seeds."
        yield Plot(f"cross-{number}", title, caption, _heat_map(each, label))
        figure = _panels(each["main_effects"], label)
        yield Plot(f"cross-{number}-effects", f"{title}: main effects", _caption(each), figure)


def _caption(crossed: Crossed) -> str:
    first = next(iter(crossed["main_effects"].values()))[0]
    return INTERVALS if first["interval"] else "One seed gives no interval."


def _panels(effects: Mapping[str, Sequence[Effect]], label: str) -> Figure:
    columns = min(len(effects), PANELS)
    rows = -(-len(effects) // columns)
    size = (10.6, 0.3 + 2.4 * rows) if columns > 2 else (5.2, 3.2)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (key, own) in zip(panels, effects.items(), strict=False):
        deltas = 100 * np.array([each["delta"] for each in own])
        highs = 100 * np.array([(each["interval"] or [each["delta"]])[-1] for each in own])
        colour, names = BLUE if is_clear(own) else GREY, [setting(each["value"]) for each in own]
        axes.axhline(0, color="black", linewidth=0.6)
        axes.errorbar(range(len(own)), deltas, highs - deltas, fmt="o", color=colour, capsize=3)
        is_crowded = len(own) * max(map(len, names)) * columns > 11 * size[0]
        axes.set_xticks(range(len(own)), names, rotation=30 * is_crowded)
        axes.set(xlabel=key, xlim=(-0.5, len(own) - 0.5))
    for axes in panels[len(effects) :]:
        axes.remove()
    figure.supylabel(f"Validation {label}, from the mean", fontsize=9)
    return figure


def _heat_map(crossed: Crossed, label: str) -> Figure:
    """The last key runs across, and all others down."""
    *down, across = crossed["keys"]
    cells, width = crossed["cells"], len(crossed["main_effects"][across])
    means = 100 * np.array([cell["mean"] for cell in cells]).reshape(-1, width)
    size = (max(5.2, 0.6 * width + 2), max(3.2, 0.25 * len(means) + 1))
    figure, axes = new_axes(across, ", ".join(down), size)
    image = axes.pcolormesh(means, cmap="Blues")
    names = [", ".join(setting(cell["values"][key]) for key in down) for cell in cells[::width]]
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.set_xticks(np.arange(width) + 0.5, [setting(c["values"][across]) for c in cells[:width]])
    if means.size <= MOST_WRITTEN:
        for (row, column), mean in np.ndenumerate(means):
            colour = "white" if mean > means.min() + 0.6 * np.ptp(means) else "black"
            axes.text(
                column + 0.5, row + 0.5, f"{mean:.2f}", ha="center", va="center", color=colour
            )
    figure.colorbar(image, label=f"Validation {label} (%)")
    return figure
