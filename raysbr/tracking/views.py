"""Saved views of an experiment in MLflow's UI: a table of its trials, and charts.

Their format is the UI's own, so a test opens each in a browser.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from raysbr.record.labels import searched_keys
from raysbr.record.schema import Manifest
from raysbr.tracking.store import VIEW_TAG

STATUS_TAG, LABEL_TAG, KIND_TAG = "raysbr.status", "raysbr.label", "raysbr.kind"
FINAL, TEST_MEAN = "final/", "test_mean/"  # prefixes of metrics
# MLflow refuses a longer tag, so a view has no more than this of a large space.
MOST_KEYS, MOST_CHARTED = 16, 6
# At its width in the view, the second shows only the icon of a run's status.
NAME_COLUMN, STARTED_COLUMN = "attributes.`Run Name`", "runDateAndNestInfo"
State = dict[str, Any]


def view_tags(manifest: Manifest, present: Collection[str]) -> dict[str, str]:
    """The tags to set on the experiment, in the form that also lists them in the Views menu.

    A suite's parts share an experiment. Its ablations have the view `studies`, and leave the others
    to its comparisons if the tags that are `present` show any.
    """
    views = {"trials": _table(manifest), "charts": _charts(manifest)}
    if _is_study_of_a_suite(manifest):
        absent = {key: state for key, state in views.items() if VIEW_TAG + key not in present}
        views = absent | {"studies": views["trials"]}
    created = int(1000 * manifest.created)
    return {
        VIEW_TAG + key: json.dumps(
            {"name": key.capitalize(), "createdAt": created, "state": _compact(state)}
        )
        for key, state in views.items()
    }


def view_links(manifest: Manifest, ui: str, experiment_id: str) -> dict[str, str]:
    page = f"{ui}/#/experiments/{experiment_id}/runs?viewStateShareKey="
    links = {"trials": f"{page}trials", "charts": f"{page}charts&compareRunsMode=CHART"}
    return links | {"studies": f"{page}studies"} if _is_study_of_a_suite(manifest) else links


def _is_study_of_a_suite(manifest: Manifest) -> bool:
    return bool(manifest.suite) and manifest.kind == "ablation"


def _compact(state: State) -> str:
    return json.dumps(state, separators=(",", ":"))


def _shared(manifest: Manifest) -> State:
    """Only trials that were trained to their end have a final score, so pruned ones come last."""
    state: State = {
        "searchFilter": f"tags.`{KIND_TAG}` = '{manifest.kind}'",  # A parent run has none.
        "orderByKey": f"metrics.`{FINAL}{manifest.objective}`",
        "orderByAsc": False,
        "runsHiddenMode": "SHOW_ALL",
    }
    if manifest.kind != "sweep":
        is_tuned = any(plan.space.search for plan in manifest.searches)
        state["groupBy"] = {
            "aggregateFunction": "max" if is_tuned else "average",
            "groupByKeys": [{"mode": "tag", "groupByData": LABEL_TAG}],
        }
    return state


def _table(manifest: Manifest) -> State:
    columns = [f"metrics.`{FINAL}{manifest.objective}`"]
    if manifest.kind != "sweep":
        columns.append(f"metrics.`{TEST_MEAN}{manifest.objective}`")
    params = [f"params.`{key}`" for key in _keys(manifest)[:MOST_KEYS]]
    explored = len(manifest.searches[0].explored)
    columns += [*params[:explored], f"tags.`{STATUS_TAG}`", *params[explored:]]
    # Narrow, so that a laptop's screen has room for the explored keys.
    widths = {NAME_COLUMN: 190 if manifest.kind == "sweep" else 330, STARTED_COLUMN: 42}
    widths |= {each: max(7 * len(each.partition(".")[2]) + 20, 64) for each in columns}
    return _shared(manifest) | {
        "selectedColumns": columns,
        "columnOrder": list(widths),
        "columnWidths": widths,
    }


def _keys(manifest: Manifest) -> list[str]:
    """The params that tell the runs apart, the most telling first."""
    plans = manifest.searches
    keys = ["model"] if plans[0].has_several_models else []
    keys += [key for study in manifest.studies for key in study.cross]
    keys += [key for plan in plans for model in plan.models for key in searched_keys(plan, model)]
    if manifest.kind == "ablation":
        first = plans[0].space.defaults
        keys += [k for plan in plans for k, v in plan.space.defaults.items() if v != first.get(k)]
        keys.append("seed")
    return list(dict.fromkeys(keys))


def _charts(manifest: Manifest) -> State:
    objective = manifest.objective
    score = FINAL + objective
    crossed = [key for study in manifest.studies for key in study.cross]
    keys = list(dict.fromkeys([*manifest.searches[0].explored, *crossed]))
    if manifest.kind == "sweep":
        keys = keys or _keys(manifest)
    keys = keys[:MOST_CHARTED]
    overview: list[State] = []
    if manifest.kind != "sweep":
        is_tested = any(plan.test_seeds for plan in manifest.searches)
        bars = [score, TEST_MEAN + objective] if is_tested else [score]
        overview = [{"type": "BAR", "metricKey": each} for each in bars]
    if keys:
        overview.append({"type": "PARALLEL", "selectedParams": keys, "selectedMetrics": [score]})
    against = {"type": "SCATTER", "yaxis": {"type": "METRIC", "key": score}}
    scatters = [against | {"xaxis": {"type": "PARAM", "key": key}} for key in keys]
    line = {"type": "LINE", "xAxisKey": "step", "lineSmoothness": 0}
    curves = [line | {"metricKey": f"epoch/{key}"} for key in (objective, "loss")]
    sections = {"Overview": (1, overview), "Each key": (3, scatters), "Learning": (2, curves)}
    return _shared(manifest) | _in_sections(sections) | {"runListHidden": manifest.kind == "sweep"}


def _in_sections(sections: Mapping[str, tuple[int, Sequence[State]]]) -> State:
    """Each section has a number of columns, and its charts. The UI adds its own below them."""
    return {
        "compareRunSections": [
            {"uuid": name, "name": name, "columns": columns, "display": True, "isReordered": True}
            for name, (columns, charts) in sections.items()
            if charts
        ],
        "compareRunCharts": [
            {"uuid": f"{name}{place}", "metricSectionId": name, **chart}
            for name, (_, charts) in sections.items()
            for place, chart in enumerate(charts)
        ],
        "isAccordionReordered": True,
    }
