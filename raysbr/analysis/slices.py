"""Test results by input length, item popularity and repeat or new target."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from raysbr.analysis.seed_results import CaseTable, SeedResult, seed_results
from raysbr.analysis.studies import distinct_variants, runs_of
from raysbr.analysis.sweep_result import BASELINE_NAMES
from raysbr.metrics import metric_named
from raysbr.record.experiment import Experiment

LENGTHS = ((0, 1), (2, 2), (3, 5), (6, 10), (11, None))


@dataclass(frozen=True)
class SlicedScores:
    cases: dict[str, int]  # by slice
    scores: dict[str, list[float | None]]  # for each tested config, in the order of the slices


def sliced_scores(experiment: Experiment) -> SlicedScores | None:
    """Each tested config's scores, averaged over its seeds. None if nothing has been tested."""
    tested = {
        name: [run.cases for run in runs] for name, runs in _tested(experiment).items() if runs
    }
    if not tested:
        return None
    metric, scores = metric_named(experiment.metric), {}
    slices = {name: rows for name, rows in _slices(next(iter(tested.values()))[0]) if rows.any()}
    for label, tables in tested.items():
        values = np.mean([metric.of_cases(table["rank"]) for table in tables], axis=0)
        parts = [values[each & (tables[0]["rank"] > 0)] for each in slices.values()]
        scores[label] = [float(part.mean()) if len(part) else None for part in parts]
    return SlicedScores({name: int(rows.sum()) for name, rows in slices.items()}, scores)


def _tested(experiment: Experiment) -> dict[str, list[SeedResult]]:
    manifest = experiment.manifest
    if manifest.kind == "sweep":
        searches = {"winner": manifest.searches[0]} | {
            BASELINE_NAMES[s.model]: s for s in manifest.baselines
        }
        return {name: seed_results(experiment, search) for name, search in searches.items()}
    return {name: runs_of(experiment, v) for name, v in distinct_variants(experiment).items()}


def _slices(cases: CaseTable) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    length = cases["input_length"]
    for low, high in LENGTHS:
        span = f"{low}+" if high is None else f"{high}" if high - low <= 1 else f"{low}-{high}"
        yield f"Length {span}", (length >= low) & (length <= (high or length.max()))
    clicks = cases["target_clicks"]
    known = clicks > 0
    yield "Unknown", ~known
    third = np.searchsorted(
        np.quantile(clicks[known] if known.any() else 0, [1 / 3, 2 / 3]), clicks
    )
    for index, name in enumerate(("Rare", "Middling", "Popular")):
        yield name, known & (third == index)
    yield "Repeat", cases["repeat"]
    yield "New", ~cases["repeat"]
