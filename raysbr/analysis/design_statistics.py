"""Main effects in a balanced design, with intervals that hold for all of its keys at once.

The effects are those of an additive model. A small design leaves too little over to show the noise,
so a key is also judged against the weakest of the other keys, as in Lenth's method for screening
designs. Choosing the weakest understates the noise, and so the intervals' multiplier is found by
applying the same steps to pure noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth

from raysbr.spaces.design import Rows, indicators

ERROR_RATE = 0.04  # It leaves room under the promised 5% for noise that is not normal.
DRAWS = 10_000
ENOUGH_SPARE = 10  # rows beyond the model's unknowns, from which no key helps to show the noise
Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class KeyEffects:
    """For each of a key's values, its distance from the design's mean and half of its interval."""

    deltas: Matrix
    reaches: Matrix


class AdditiveModel:
    """The analysis of one design. Scores count by their coordinates in the model's own space."""

    def __init__(self, rows: Rows, sizes: Sequence[int]) -> None:
        columns, ends = indicators(rows, sizes), np.cumsum(sizes)[:-1]
        self.basis, unknowns = orth(columns, rcond=1e-9), 1 + sum(sizes) - len(sizes)
        self.spare = len(rows) - unknowns
        self.is_solvable = self.basis.shape[1] == unknowns and self.spare > 0
        solved = np.split(np.linalg.pinv(self.basis.T @ columns), ends)
        shares = np.split(columns.mean(0), ends)
        # For each key, the weights that turn coordinates into its values' deltas.
        self.weights = [each - share @ each for each, share in zip(solved, shares, strict=True)]
        self.lengths = [np.linalg.norm(each, axis=1) for each in self.weights]

    def effects(self, scores: Matrix) -> list[KeyEffects]:
        """It needs `is_solvable`: rows that tell the keys from each other and from the noise."""
        fitted = self.basis.T @ scores
        left_over = np.square(scores - self.basis @ fitted).sum(keepdims=True)
        noise = self._noise_by_key(fitted[:, None], left_over)
        return [
            KeyEffects(each @ fitted, self._multiplier * deviation * length)
            for each, length, deviation in zip(self.weights, self.lengths, noise, strict=True)
        ]

    @cached_property
    def _multiplier(self) -> float:
        rng = np.random.default_rng(0)
        drawn = rng.standard_normal((self.basis.shape[1], DRAWS))
        noise = self._noise_by_key(drawn, rng.chisquare(self.spare, DRAWS))
        largest = [
            np.abs(each @ drawn / length[:, None]).max(0) / deviation
            for each, length, deviation in zip(self.weights, self.lengths, noise, strict=True)
        ]
        return float(np.quantile(np.max(largest, axis=0), 1 - ERROR_RATE))

    def _noise_by_key(self, coordinates: Matrix, left_over: Matrix) -> Matrix:
        """The standard deviation that each key is judged against, for each column of scores."""
        spans = [orth(each.T, rcond=1e-9) for each in self.weights]
        degrees = np.array([span.shape[1] for span in spans])
        squares = np.array([np.square(span.T @ coordinates).sum(0) for span in spans])
        helpers = len(spans) // 2 if self.spare < ENOUGH_SPARE else 0
        deviations = []
        for key in range(len(spans)):
            their_squares, their_degrees = np.delete(squares, key, axis=0), np.delete(degrees, key)
            weakest = np.argsort(their_squares / their_degrees[:, None], axis=0)[:helpers]
            pooled = left_over + np.take_along_axis(their_squares, weakest, axis=0).sum(0)
            deviations.append(np.sqrt(pooled / (self.spare + their_degrees[weakest].sum(0))))
        return np.array(deviations)
