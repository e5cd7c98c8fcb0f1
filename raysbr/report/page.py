"""One self-contained HTML page, with its tables and figures as files beside it."""

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from raysbr.analysis.answer import answer, findings
from raysbr.analysis.result_types import ExperimentResult
from raysbr.record.experiment import Experiment
from raysbr.record.schema import model_of
from raysbr.redaction import printable
from raysbr.report import exports
from raysbr.report.data_tables import summary_tables
from raysbr.report.effect_plots import effect_plots
from raysbr.report.effect_tables import effect_tables
from raysbr.report.figures import Plot, style
from raysbr.report.result_tables import leaderboard, result_tables, slice_table
from raysbr.report.search_plots import SearchPlots
from raysbr.report.study_plots import study_plots, window_plots
from raysbr.report.table import Table, setting

REPORT = "report.html"
ROWS_ON_PAGE, ROWS_IN_NOTEBOOK = 40, 10
WIDE_INCHES = 8


def report_files(experiment: Experiment, result: ExperimentResult) -> dict[str, bytes]:
    manifest = experiment.manifest
    stamp = stamp_of(experiment)
    headline = result_tables(experiment, result, None)
    details = [
        *effect_tables(result),
        slice_table(experiment),
        None if manifest.kind == "sweep" else leaderboard(experiment),
    ]
    if manifest.kind == "sweep":
        headline.reverse()
    stamped = [
        [replace(table, caption=f"{table.caption} {stamp}".strip()) for table in tables if table]
        for tables in (headline, details)
    ]

    files = table_files(stamped[0] + stamped[1], stamp)
    leading = _figures(experiment, effect_plots(result))
    figures = _figures(experiment, _plots(experiment, result))
    files |= {
        f"{each['plot'].key}.svg": base64.b64decode(each["data"]) for each in leading + figures
    }
    page = render(
        REPORT,
        manifest=manifest,
        models=dict.fromkeys(map(model_of, manifest.spaces)),
        result=result,
        created=datetime.fromtimestamp(manifest.created, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        headline=stamped[0],
        details=stamped[1],
        answer=answer(experiment, result),
        findings=findings(result),
        effect_figures=leading,
        figures=figures,
        audit=summary_tables(manifest.data.summary),
        configs=_configs(experiment, result),
        seeds=sorted({trial.seed for trial in experiment.trials.values()}),
        devices=Counter(name for t in experiment.trials.values() for name in set(t.devices)),
        failures=[trial for trial in experiment.trials.values() if trial.error][:ROWS_ON_PAGE],
    )
    return {REPORT: page} | files


def notebook_html(experiment: Experiment, result: ExperimentResult) -> str:
    tables = result_tables(experiment, result, ROWS_IN_NOTEBOOK)
    tables = tables[::-1] if result["kind"] == "sweep" else tables
    figures = _figures(experiment, chain(effect_plots(result), _plots(experiment, result)))
    opening = {"answer": answer(experiment, result), "findings": findings(result)}
    return tables_html(tables, result["notes"], figures=figures, **opening)


def tables_html(tables: Sequence[Table], notes: Sequence[str], **parts: Any) -> str:
    """A part of a page, for a notebook's cell."""
    parts = {"answer": [], "findings": {}, "figures": []} | parts
    return render("cell.html", tables=tables, notes=notes, **parts).decode()


def _figures(experiment: Experiment, plots: Iterator[Plot]) -> list[dict[str, Any]]:
    """The plots are drawn as they are taken, and so in the report's style."""
    with style():
        return [
            {
                "plot": plot,
                "wide": plot.figure.get_figwidth() > WIDE_INCHES,
                "data": base64.b64encode(plot.svg(stamp_of(experiment))).decode(),
            }
            for plot in plots
        ]


def stamp_of(experiment: Experiment) -> str:
    """What every table and figure must say about the data."""
    data = experiment.manifest.data
    stamp = "Simulated data." if data.simulated else ""
    if data.options["leaks"] == "keep" and data.summary["leaked_events"]:
        stamp += "The test set holds leaked training events."
    return stamp


def table_files(tables: Sequence[Table], stamp: str) -> dict[str, bytes]:
    files = {}
    for table in tables:
        files[f"{table.key}.md"] = exports.to_markdown(table).encode()
        files[f"{table.key}.tex"] = exports.to_latex(table).encode()
        files[f"{table.key}.csv"] = exports.to_csv(_with_column(table, stamp)).encode("utf-8-sig")
    return files


def render(template: str, **values: Any) -> bytes:
    pages = Environment(
        loader=PackageLoader("raysbr.report"), autoescape=True, undefined=StrictUndefined
    )
    shared = {"is_numeric": exports.is_numeric, "most_rows": ROWS_ON_PAGE}
    return printable(pages.get_template(template).render(shared | values)).encode()


def _with_column(table: Table, stamp: str) -> Table:
    """A CSV file has no caption to carry the stamp."""
    if not stamp:
        return table
    return replace(table, columns=[*table.columns, "Data"], rows=[[*r, stamp] for r in table.rows])


def _plots(experiment: Experiment, result: ExperimentResult) -> Iterator[Plot]:
    manifest = experiment.manifest
    if manifest.kind != "sweep":
        yield from study_plots(experiment, result)
    yield from window_plots(experiment, result)
    for search in manifest.searches if manifest.kind != "ablation" else []:
        if search.space.search or manifest.kind == "sweep":
            trials = experiment.search_trials(search.id) + experiment.ensembles(search.id)
            yield from SearchPlots(search, trials, manifest.objective).all()


def _configs(experiment: Experiment, result: ExperimentResult) -> dict[str, str]:
    if best := result.get("best"):
        configs = {"Winner": best["params"]}
        if "members" in best["params"]:
            configs = {f"{m['trial']}, {m['model']}": m["params"] for m in best["members"]}
    elif "winners" in result:
        configs = {f"Winner of {name}": each["params"] for name, each in result["winners"].items()}
    else:
        configs = {"Base": next(iter(experiment.manifest.spaces.values())).defaults}
    return {
        label: " ".join(
            f"{k}={v if isinstance(v, float) else setting(v)}" for k, v in params.items()
        )
        for label, params in configs.items()
    }
