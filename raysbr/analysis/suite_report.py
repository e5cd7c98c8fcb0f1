"""A suite's result: tables of models by data sets, and a paragraph of method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

import numpy as np
from scipy.stats import rankdata

from raysbr.analysis import exports
from raysbr.analysis.cells import Ranked, Table, number, percent
from raysbr.analysis.method import Parts, describe_method
from raysbr.analysis.report import REPORT, render, stamp_of, table_files
from raysbr.analysis.result_types import CurvePoint, ExperimentResult, StudyRow
from raysbr.analysis.tables import study_tables
from raysbr.metrics import metric_label
from raysbr.models.registry import short_name
from raysbr.record.folder import Folder

MARKS = {"better": "↑", "worse": "↓", "equivalent": "≈"}
EMPHASIS = " The best is in bold, and the second is underlined."
MOST_COLUMNS = 5  # that fit one column of a paper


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
    method: str
    notes: list[str]
    parts: list[str]  # the experiments that it consists of
    report: str
    synced: bool
    trials_link: NotRequired[str]


def suite_result(name: str, folder: Folder, models: list[str], parts: Parts) -> SuiteResult:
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
        "method": describe_method(parts),
        "notes": _notes(results),
        "parts": [each["name"] for each in results],
        "report": str(folder / "report" / REPORT),
        "synced": all(each["synced"] for each in results),
    }
    if link := results[0].get("trials_link"):
        result["trials_link"] = link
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
    """Among the models that have a score on every data set, so that the ranks are comparable."""
    sets = dict.fromkeys(row["data"] for row in rows)
    scores = {(row["model"], row["data"]): row["mean"] for row in rows if row["mean"] is not None}
    models = [
        m for m in dict.fromkeys(r["model"] for r in rows) if all((m, d) in scores for d in sets)
    ]
    if not models:
        return {}
    table = np.array([[scores[model, data] for data in sets] for model in models])
    return dict(zip(models, rankdata(-table, axis=0).mean(1).tolist(), strict=True))


def paper_table(result: SuiteResult, metric: str) -> Table:
    """Verdicts and mean ranks are only on the result's own metric."""
    is_main, sets = (
        metric == result["metric"],
        list(dict.fromkeys(r["data"] for r in result["rows"])),
    )
    cells: dict[tuple[str, str], str] = {}
    for data in sets:
        rows = [r for r in result["rows"] if r["data"] == data and r["test"][metric] is not None]
        scores = [percent(row["test"][metric]) for row in rows]
        order = sorted(set(scores), key=float, reverse=True)  # What prints alike is set alike.
        for row, score in zip(rows, scores, strict=True):
            mark = MARKS.get(row["verdict"], "") if is_main else ""
            cells[row["model"], data] = Ranked.of(score, order.index(score) + 1, mark)
    ranks = result["mean_ranks"] if is_main and len(sets) > 1 else {}
    table = [
        [model, *(cells.get((model, data), "") for data in sets)]
        + [number(ranks.get(model), ".1f")] * bool(ranks)
        for model in result["models"]
    ]
    caption = f"Test set, in percent.{EMPHASIS}"
    if is_main:
        caption += _marks_caption(result)
    columns = ["Model", *sets, *["Mean rank"] * bool(ranks)]
    return Table(
        metric, metric_label(metric), columns, table, caption, wide=len(columns) > MOST_COLUMNS
    )


def _marks_caption(result: SuiteResult) -> str:
    bases = {row["data"]: row["model"] for row in result["rows"] if row["verdict"] is None}
    base = ", ".join(f"{model} on {data}" for data, model in bases.items())
    base = next(iter(bases.values())) if len(set(bases.values())) == 1 else f"the base ({base})"
    text = f" ↑ is better and ↓ is worse than {base}"
    text += ", and ≈ is equivalent to it" * any(
        r["verdict"] == "equivalent" for r in result["rows"]
    )
    text += ", by 95% intervals with Bonferroni's correction for each data set's comparisons."
    return text + " The metric was chosen afterwards." * (result["metric"] != result["objective"])


def suite_tables(result: SuiteResult, parts: Parts) -> list[Table]:
    metrics = [result["metric"], "recall_at_20", "mrr_at_20", *parts[0][0].view.metrics]
    tables = [paper_table(result, metric) for metric in dict.fromkeys(metrics) if result["rows"]]
    for experiment, each in parts:
        manifest = experiment.manifest
        subject = f"{short_name(manifest.searches[0].model)} on {manifest.data.name}"
        for table in study_tables(each) if each["kind"] == "ablation" else []:
            title = f"{table.title} of {subject}"
            tables.append(replace(table, key=f"{each['name']}-{table.key}", title=title, wide=True))
    return [replace(table, caption=f"{table.caption} {_stamp(parts)}".strip()) for table in tables]


def _stamp(parts: Parts) -> str:
    return " ".join(
        {f"{e.manifest.data.name}: {stamp_of(e)}": None for e, _ in parts if stamp_of(e)}
    )


def suite_files(result: SuiteResult, parts: Parts, tables: Sequence[Table]) -> dict[str, bytes]:
    return table_files(tables, _stamp(parts)) | {
        REPORT: render("suite.html", result=result, tables=tables),
        "method.txt": f"{result['method']}\n".encode(),
        "method.tex": f"{exports.latex_text(result['method'])}\n".encode(),
    }
