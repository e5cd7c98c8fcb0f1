"""What each explored key does to the score, from a sweep's design."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from raysbr.analysis.design_statistics import AdditiveModel
from raysbr.analysis.result_types import Effect, ValueEffect
from raysbr.record.schema import SearchPlan, Trial, design_rows
from raysbr.settings import value_text
from raysbr.spaces.design import DESIGN_SHARE, fewest_rows, fewest_trials

COUNTS = {2: "two", 3: "three", 4: "four", 5: "five", 6: "six"}
ROUNDING = 1e-9  # Without noise, an interval is no wider than this.


def sweep_effects(
    plan: SearchPlan, tried: Sequence[Trial], objective: str
) -> dict[str, list[ValueEffect]]:
    """Empty while the design is too small. A value whose trials all failed is left out."""
    ended, rows = design_rows(plan, tried)
    if not ended:
        return {}
    found = [np.unique(column, return_inverse=True, return_counts=True) for column in rows.T]
    sizes = [len(places) for places, _, _ in found]
    if min(sizes) < 2:
        return {}
    model = AdditiveModel(np.column_stack([column for _, column, _ in found]), sizes)
    if not model.is_solvable:
        return {}
    by_key = model.effects(np.array([max(trial.curve(objective)) for trial in ended]))
    effects: dict[str, list[ValueEffect]] = {}
    for key, (places, _, counts), each in zip(plan.explored, found, by_key, strict=True):
        values = [plan.explored[key][place] for place in places]
        effects[key] = [
            {**effect(value, delta, reach), "trials": int(count)}
            for value, count, delta, reach in zip(
                values, counts, each.deltas, each.reaches, strict=True
            )
        ]
    return effects


def effect(value: Any, delta: float, reach: float | None) -> Effect:
    interval = None
    if reach is not None:
        interval = [float(delta + side * max(reach, ROUNDING)) for side in (-1, 1)]
    return {"value": value, "delta": float(delta), "interval": interval}


def is_clear(effects: Sequence[Effect]) -> bool:
    """Whether any of them stands out from the noise."""
    intervals = filter(None, (each["interval"] for each in effects))
    return any(low > 0 or high < 0 for low, high in intervals)


def leads_clearly(value: Any, effects: Sequence[Effect]) -> bool:
    """Whether the value's interval lies above every other value's delta."""
    own = next((each["interval"] for each in effects if each["value"] == value), None)
    others = [each["delta"] for each in effects if each["value"] != value]
    return own is not None and own[0] > max(others)


def points(fraction: float) -> str:
    return f"{100 * fraction:.{1 if fraction >= 0.01 else 2}f}"


def noise_clause(effects: Sequence[Effect]) -> str:
    intervals = list(filter(None, (each["interval"] for each in effects)))
    if not intervals:
        return "and one seed cannot show the noise"
    return f"inside intervals of ±{points(max(high - low for low, high in intervals) / 2)}"


def sentence(effects: Sequence[Effect]) -> str:
    """What one key's effects say, in points of the score."""
    worst, *_, best = sorted(effects, key=lambda each: each["delta"])
    gap = points(best["delta"] - worst["delta"])
    if is_clear(effects):
        return f"{value_text(best['value'])} is {gap} above {value_text(worst['value'])}"
    count = COUNTS.get(len(effects), len(effects))
    return f"the {count} lie within {gap} of each other, {noise_clause(effects)}"


def too_few_note(plan: SearchPlan, tried: Sequence[Trial]) -> str:
    """For a sweep that explores keys and has no effects, the budget that would give them."""
    sizes = [len(values) for values in plan.explored.values()]
    designed = [trial for trial in tried if trial.in_design]
    missing = max(fewest_rows(sizes) - sum(t.status == "completed" for t in designed), 1)
    needed = max(fewest_trials(sizes), len(tried) + missing)
    if len(designed) + missing > fewest_rows(sizes):  # Some failed, so the design must grow.
        needed = max(needed, round((len(designed) + missing) / DESIGN_SHARE))
    if needed <= plan.trials and not plan.closed:
        return f"The effects of {', '.join(plan.explored)} will come when the design has ended."
    return (
        f"Too few trials for the effects of {', '.join(plan.explored)}: --trials {needed} would do."
    )
