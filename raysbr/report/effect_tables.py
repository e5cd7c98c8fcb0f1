"""Tables of keys' effects: a sweep's explored keys, and an ablation's curves and crosses."""

from collections.abc import Mapping, Sequence

from raysbr.analysis.result_types import Crossed, Effect, ExperimentResult
from raysbr.metrics import metric_label
from raysbr.report.table import Table, number, percent, setting, span


def effect_tables(result: ExperimentResult) -> list[Table]:
    """Every effect with its interval. The sentences say the same in short."""
    label, tables = metric_label(result["objective"]), []
    if effects := result.get("effects"):
        tables.append(_effects("effects", "Effects, value by value", effects, label))
    for place, each in enumerate(result.get("crossed", []), start=1):
        effects_of: dict[str, list[Effect]] = dict(each["main_effects"])
        if each["interaction"]:
            effects_of[", ".join(each["keys"])] = [
                {**row, "value": ", ".join(map(setting, row["value"].values()))}
                for row in each["interaction"]
            ]
        if effects_of:
            title = f"{each['study']}: effects, value by value"
            tables.append(_effects(f"effects-{place}", title, effects_of, label))
    return tables


def cell_tables(result: ExperimentResult) -> list[Table]:
    label, tables = metric_label(result["objective"]), []
    if points := result.get("curves"):
        rows = [
            [
                point["key"],
                setting(point["value"]),
                number(point["seeds"]),
                percent(point["mean"]),
                percent(point["spread"]),
            ]
            for point in points
        ]
        columns = ["Setting", "Value", "Seeds", label, "SD"]
        tables.append(Table("curves", "Curves", columns, rows, "Validation, in percent."))
    crosses = [each for each in result.get("crossed", []) if len(each["keys"]) > 1]
    return tables + [_cells(place, each, label) for place, each in enumerate(crosses, start=1)]


def _effects(key: str, title: str, effects: Mapping[str, Sequence[Effect]], label: str) -> Table:
    rows = [
        [name, setting(each["value"]), percent(each["delta"], "+"), span(each["interval"])]
        for name, own in effects.items()
        for each in own
    ]
    caption = f"Validation {label}, in points from the mean."
    if any(", " in name for name in effects):
        caption += (
            " Under several keys is the interaction: a cell's distance from the effects' sum."
        )
    return Table(key, title, ["Key", "Value", "Delta", "95% interval"], rows, caption)


def _cells(place: int, crossed: Crossed, label: str) -> Table:
    """The last key runs across, and all others down."""
    *down, across = crossed["keys"]
    cells = crossed["cells"]
    width = len({cell["values"][across] for cell in cells})
    rows = [
        [setting(cells[first]["values"][key]) for key in down]
        + [percent(cell["mean"]) for cell in cells[first : first + width]]
        for first in range(0, len(cells), width)
    ]
    columns = down + [f"{across}={setting(cell['values'][across])}" for cell in cells[:width]]
    caption = f"Validation {label} in percent, as the mean over seeds."
    return Table(f"cross-{place}", crossed["study"], columns, rows, caption)
