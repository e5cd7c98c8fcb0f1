"""Crossed studies and curves: their cells, main effects and interaction, all on validation."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from raysbr.analysis.effects import effect, is_clear, noise_clause, points, sentence
from raysbr.analysis.result_types import Cell, Crossed, CurvePoint
from raysbr.analysis.statistics import mean_and_spread
from raysbr.record.experiment import Experiment
from raysbr.record.schema import Study

ERROR_RATE = 0.05
Scores = NDArray[np.float64]  # by seed, and then by the value of each key


def crossed_result(experiment: Experiment, study: Study) -> Crossed:
    """Effects need every cell, so they come from the seeds on which no cell failed."""
    objective, by_cell = experiment.manifest.objective, []
    cells: list[Cell] = []
    for variant in study.variants:
        winners = filter(None, map(experiment.winner, variant.searches))
        by_cell.append({winner.seed: max(winner.curve(objective)) for winner in winners})
        mean, spread = mean_and_spread(list(by_cell[-1].values()))
        cells.append(
            {"values": variant.values, "mean": mean, "spread": spread, "seeds": len(by_cell[-1])}
        )
    result: Crossed = {
        "study": study.name,
        "keys": study.cross,
        "cells": cells,
        "main_effects": {},
        "interaction": None,
        "sentences": {},
    }
    if seeds := [seed for seed in by_cell[0] if all(seed in each for each in by_cell)]:
        _add_effects(result, np.array([[each[seed] for each in by_cell] for seed in seeds]))
    return result


def curve_points(crossed: Crossed) -> list[CurvePoint]:
    [key] = crossed["keys"]
    return [
        {
            "study": crossed["study"],
            "key": key,
            "value": cell["values"][key],
            "seeds": cell["seeds"],
            "mean": cell["mean"],
            "spread": cell["spread"],
        }
        for cell in crossed["cells"]
    ]


def split_effects(scores: Scores) -> list[tuple[Scores, float | None]]:
    """Each key's deltas and, with several keys, each cell's distance from the sum of those.

    Each comes with half the width of its intervals, by a repeated-measures analysis: a term is
    judged against how its noisiest value varies between seeds. Bonferroni's correction covers all.
    """
    sizes, axes = scores.shape[1:], range(1, scores.ndim)
    centred = scores - scores.mean(tuple(axes), keepdims=True)
    terms = [centred.mean(tuple(a for a in axes if a != axis), keepdims=True) for axis in axes]
    degrees = [size - 1 for size in sizes]
    if len(sizes) > 1:
        terms.append(centred - sum(terms))
        degrees.append(terms[-1][0].size - 1 - sum(degrees))
    seeds, intervals = len(scores), sum(term[0].size for term in terms)
    found = []
    for term, degree in zip(terms, degrees, strict=True):
        reach = None
        if seeds > 1:
            quantile = stdtrit(max(degree, 1) * (seeds - 1), 1 - ERROR_RATE / intervals / 2)
            reach = float(quantile * np.sqrt(term.var(0, ddof=1).max() / seeds))
        found.append((term.mean(0).ravel(), reach))
    return found


def _add_effects(result: Crossed, by_seed: Scores) -> None:
    cells = [cell["values"] for cell in result["cells"]]
    values = {key: list(dict.fromkeys(cell[key] for cell in cells)) for key in result["keys"]}
    terms = split_effects(by_seed.reshape(-1, *map(len, values.values())))
    for key, (deltas, reach) in zip(values, terms, strict=False):
        effects = [effect(*pair, reach) for pair in zip(values[key], deltas, strict=True)]
        result["main_effects"][key] = effects
        if len(effects) > 1:
            result["sentences"][key] = sentence(effects)
    if len(values) > 1:
        deltas, reach = terms[-1]
        effects = [effect(*pair, reach) for pair in zip(cells, deltas, strict=True)]
        largest = points(np.abs(deltas).max())
        text = f"every cell is within {largest} of the effects' sum, {noise_clause(effects)}"
        if is_clear(effects):
            text = f"the keys' effects do not add up, and a cell is {largest} from their sum"
        result["interaction"], result["sentences"]["interaction"] = effects, text
