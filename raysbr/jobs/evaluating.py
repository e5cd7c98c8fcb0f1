"""Saved models on a newer log: their scores, and paired verdicts against the first."""

from collections.abc import Mapping, Sequence
from typing import NotRequired, TypedDict

import numpy as np
import pandas as pd

from raysbr.analysis.statistics import Verdict, case_weights, paired_difference
from raysbr.data.options import DataOptions
from raysbr.data.prepare import read_events, to_log
from raysbr.errors import InputError
from raysbr.jobs.options import EvaluateOptions
from raysbr.limits import DEFAULT_OBJECTIVE
from raysbr.metrics import Metrics, metric_label, metric_named
from raysbr.report.result_tables import metrics_table
from raysbr.report.table import Table, percent, span
from raysbr.serving.logs import ScoredLog, as_remembered, refuse_cuts, score_newer
from raysbr.serving.recommender import Recommender


class ModelRow(TypedDict):
    name: str
    fitted_on: str
    metrics: Metrics
    delta: float | None  # against the first, which has none
    interval: list[float] | None
    verdict: Verdict | None


class LogScore(TypedDict):
    test: Metrics  # of the first model
    fitted_on: str
    notes: list[str]
    simulated: bool
    objective: NotRequired[str]
    rows: NotRequired[list[ModelRow]]  # with several models


def score_tables(result: LogScore) -> list[Table]:
    rows = result.get("rows", [])
    scores = {row["name"]: row["metrics"] for row in rows} or {"test": result["test"]}
    tables = [metrics_table({**scores})]
    if rows:
        cells = [
            [r["name"], percent(r["delta"], "+"), span(r["interval"]), r["verdict"] or ""]
            for r in rows[1:]
        ]
        columns = ["Model", "Delta", "95% interval", "Verdict"]
        tables.append(Table("", f"Against {rows[0]['name']}", columns, cells))
    return tables


def score_models(
    recommenders: Mapping[str, Recommender],
    asked: EvaluateOptions,
    given: DataOptions,
    frames: Sequence[pd.DataFrame] = (),
) -> LogScore:
    """All are scored on the same cases: the events that are newer than every one of them."""
    if asked.objective and len(recommenders) < 2:
        raise InputError("--objective is the metric of the verdicts, which need several models")
    objective, fresh_reading = asked.objective or DEFAULT_OBJECTIVE, asked.fresh_reading
    refuse_cuts(given, "scored")
    first, *others = recommenders.values()
    if others and given.unknown_targets == "drop":
        raise InputError("under --unknown-targets drop, each model would have cases of its own")
    with as_remembered(first, given, fresh_reading) as options:
        events, draft = read_events(options, frames)
    log, notes = to_log(events, options, draft), draft.notes
    if any(each.reading != first.reading for each in others) and not fresh_reading:
        notes.append("The models' logs were read differently. This one is read as the first's was.")
    ends = [each.saved.fitted_until for each in recommenders.values()]
    newer = np.ones(len(log.item), bool)
    if log.time is None or None in ends:
        notes.append("Without times on both sides, events that a model has seen cannot be found.")
    if log.time is not None and (known := [end for end in ends if end is not None]):
        newer = log.time > max(known)
        if seen := int((~newer).sum()):
            notes.append(f"{seen:,} events are no newer than a model's data. They are input only.")
    scored = {name: score_newer(each, log, newer, options) for name, each in recommenders.items()}
    base = next(iter(scored.values()))
    result: LogScore = {
        "test": base.metrics,
        "fitted_on": first.saved.describe(),
        "notes": notes,
        "simulated": any(each.saved.simulated for each in recommenders.values()),
    }
    if others:
        result["objective"], result["rows"] = objective, []
        for name, each in scored.items():
            row: ModelRow = {
                "name": name,
                "fitted_on": recommenders[name].saved.describe(),
                "metrics": each.metrics,
                "delta": None,
                "interval": None,
                "verdict": None,
            }
            if each is not base:
                _add_contrast(row, each, base, objective, len(others))
            result["rows"].append(row)
        notes.append(
            f"Verdicts are on {metric_label(objective)}. An interval covers the cases and not the "
            "seeds, so it compares these fitted models, and not their settings."
        )
    return result


def _add_contrast(
    row: ModelRow, ours: ScoredLog, base: ScoredLog, objective: str, comparisons: int
) -> None:
    shared = (ours.rank > 0) & (base.rank > 0)
    if not shared.any():
        row["verdict"] = "not applicable"
        return
    gains = metric_named(objective).of_cases(ours.rank[shared]) - metric_named(objective).of_cases(
        base.rank[shared]
    )
    group, domain = base.group[shared], base.domain[shared]
    row["delta"], row["verdict"] = float(gains @ case_weights(domain)), "inconclusive"
    if difference := paired_difference(gains[None], group, domain, comparisons):
        row["interval"], row["verdict"] = list(difference.interval), difference.verdict
