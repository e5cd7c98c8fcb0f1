"""A suite's page, and its tables of models by data sets."""

from collections.abc import Sequence
from dataclasses import replace

from raysbr.analysis.method import Parts
from raysbr.analysis.suite_result import SuiteResult
from raysbr.metrics import metric_label
from raysbr.models.registry import short_name
from raysbr.report import exports
from raysbr.report.effect_tables import effect_tables
from raysbr.report.page import REPORT, render, stamp_of, table_files
from raysbr.report.result_tables import study_tables
from raysbr.report.table import RankedScore, Table, number, percent

MARKS = {"better": "↑", "worse": "↓", "equivalent": "≈"}
EMPHASIS = " The best is in bold, and the second is underlined."
MOST_COLUMNS = 5  # that fit one column of a paper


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
            cells[row["model"], data] = RankedScore.of(score, order.index(score) + 1, mark)
    ranks = result["mean_ranks"] if is_main and len(sets) > 1 else {}
    columns = ["Model", *sets]
    table = [[model, *(cells.get((model, d), "") for d in sets)] for model in result["models"]]
    if ranks:
        columns.append("Mean rank")
        table = [[*row, number(ranks.get(row[0]), ".1f")] for row in table]
    caption = f"Test set, in percent.{EMPHASIS}"
    if is_main:
        caption += _marks_caption(result)
    return Table(
        metric, metric_label(metric), columns, table, caption, wide=len(columns) > MOST_COLUMNS
    )


def _marks_caption(result: SuiteResult) -> str:
    bases = {row["data"]: row["model"] for row in result["rows"] if row["verdict"] is None}
    base = ", ".join(f"{model} on {data}" for data, model in bases.items())
    base = next(iter(bases.values())) if len(set(bases.values())) == 1 else f"the base ({base})"
    text = f" ↑ is better and ↓ is worse than {base}"
    if any(row["verdict"] == "equivalent" for row in result["rows"]):
        text += ", and ≈ is equivalent to it"
    text += ", by 95% intervals with Bonferroni's correction for each data set's comparisons."
    if result["metric"] != result["objective"]:
        text += " The metric was chosen afterwards."
    return text


def suite_tables(result: SuiteResult, parts: Parts) -> list[Table]:
    metrics = [result["metric"], "recall_at_20", "mrr_at_20", *parts[0][0].view.metrics]
    tables = [paper_table(result, metric) for metric in dict.fromkeys(metrics) if result["rows"]]
    for experiment, each in parts:
        manifest = experiment.manifest
        subject = f"{short_name(manifest.searches[0].model)} on {manifest.data.name}"
        for table in study_tables(each) + effect_tables(each) if each["kind"] == "ablation" else []:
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
