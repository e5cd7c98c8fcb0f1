"""A suite's result: each model's scores on each data set, and a paragraph of method."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np
from scipy.stats import rankdata

from raysbr.analysis.method import Parts, describe_method
from raysbr.analysis.result_types import Crossed, CurvePoint, ExperimentResult, StudyRow


class SuiteResult(TypedDict):
    name: str
    kind: str
    simulated: bool
    objective: str
    metric: str
    models: list[str]
    rows: list[StudyRow]  # of the comparisons; a base's has no delta
    mean_ranks: dict[str, float]
    studies: list[StudyRow]
    curves: dict[str, list[CurvePoint]]  # by part
    crossed: dict[str, list[Crossed]]  # by part
    method: str
    notes: list[str]
    parts: list[str]  # the experiments that it consists of
    report: str
    synced: bool
    links: NotRequired[dict[str, str]]


def suite_result(name: str, report: str, models: list[str], parts: Parts) -> SuiteResult:
    results = [result for _, result in parts]

    def rows_of(kind: str) -> list[StudyRow]:
        own = [result for result in results if result["kind"] == kind]
        nothing: Any = {"delta": None, "interval": None, "verdict": None}
        return [row for r in own for row in [*(base | nothing for base in r["bases"]), *r["rows"]]]

    rows = rows_of("comparison")
    result: SuiteResult = {
        "name": name,
        "kind": "suite",
        "simulated": any(each["simulated"] for each in results),
        "objective": results[0]["objective"],
        "metric": results[0]["metric"],
        "models": [model for model in models if any(row["model"] == model for row in rows)],
        "rows": rows,
        "mean_ranks": _mean_ranks(rows),
        "studies": rows_of("ablation"),
        "curves": {each["name"]: each["curves"] for each in results if each.get("curves")},
        "crossed": {each["name"]: each["crossed"] for each in results if each.get("crossed")},
        "method": describe_method(parts),
        "notes": _notes(results),
        "parts": [each["name"] for each in results],
        "report": report,
        "synced": all(each["synced"] for each in results),
    }
    if links := {key: link for each in results for key, link in each.get("links", {}).items()}:
        result["links"] = links
    return result


def _notes(results: Sequence[ExperimentResult]) -> list[str]:
    """Each once, with the parts that it is about unless that is all of them."""
    parts: dict[str, list[str]] = {}
    for result in results:
        for note in dict.fromkeys(result["notes"]):
            parts.setdefault(note, []).append(result["name"])
    return [
        note if len(names) == len(results) else f"{', '.join(names)}: {note}"
        for note, names in parts.items()
    ]


def _mean_ranks(rows: Sequence[StudyRow]) -> dict[str, float]:
    """Each model's mean rank.

    Only those with a score on every data set count, so that the ranks are comparable.
    """
    sets = dict.fromkeys(row["data"] for row in rows)
    scores = {(row["model"], row["data"]): row["mean"] for row in rows if row["mean"] is not None}
    models = [
        m for m in dict.fromkeys(r["model"] for r in rows) if all((m, d) in scores for d in sets)
    ]
    if not models:
        return {}
    table = np.array([[scores[model, data] for data in sets] for model in models])
    return dict(zip(models, rankdata(-table, axis=0).mean(1).tolist(), strict=True))
