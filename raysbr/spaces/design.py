"""Balanced designs: which value of each explored key each trial takes.

A design's row has a number for each key, which is the place of a value among the key's values.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, count

import numpy as np
from numpy.typing import NDArray

SETTLING_SHARE, DESIGN_SHARE = 0.25, 0.5  # of a sweep's budget
LARGEST_SHARE = 0.7  # that the smallest design may take
RESTARTS, SMALL = 12, 30  # The first rows of a small design are sought afresh this often.
MAIN_VARIANCE, PAIR_VARIANCE = 1000, 10  # expected of effects, over that of the noise

Rows = NDArray[np.intp]


def fewest_rows(sizes: Sequence[int]) -> int:
    """The smallest design that tries each value twice, and can tell effects from noise.

    `sizes` has each key's number of values. With many keys, the weak ones help to show the noise.
    """
    unknowns = 1 + sum(size - 1 for size in sizes)
    return max(unknowns + max(7 - len(sizes), 2), 2 * max(sizes))


def fewest_trials(sizes: Sequence[int]) -> int:
    """The smallest budget of a sweep that has room for a design."""
    return math.ceil(round(fewest_rows(sizes) / LARGEST_SHARE, 6))


def indicators(rows: Rows, sizes: Sequence[int]) -> NDArray[np.float64]:
    """The columns of an additive model: for each value of each key, 1 in the rows that have it."""
    columns = np.zeros((len(rows), sum(sizes)))
    np.put_along_axis(columns, rows + np.cumsum([0, *sizes[:-1]]), 1, axis=1)
    return columns


def balanced_rows(sizes: Sequence[int], seed: int) -> Iterator[list[int]]:
    """An endless design. Wherever it is cut, a key's values came equally often, give or take one.

    Each key goes through its values in rounds. A block of rows at a time, values change places
    within their round for as long as that separates the keys' effects better.
    """
    rng, block = np.random.default_rng([seed, *sizes]), fewest_rows(sizes)
    ahead: list[list[int]] = [[] for _ in sizes]  # for each key, the rest of its round
    rows = np.empty((0, len(sizes)), np.intp)
    for start in count(0, block):
        tries = []
        for _ in range(RESTARTS if start == 0 and block <= SMALL else 1):
            columns = [_with_rounds(*pair, block, rng) for pair in zip(ahead, sizes, strict=True)]
            tries.append((_improve(columns, sizes, start, block, rows), columns))
        columns = max(tries, key=lambda pair: pair[0])[1]
        rows = np.array([column[:block] for column in columns]).T
        ahead = [column[block:] for column in columns]
        yield from rows.tolist()


def _information(rows: Rows) -> float:
    """What the rows tell of large main effects and small interactions (Bayesian D-optimality)."""
    shared = (rows[:, None] == rows[None]).sum(2)
    covariance = MAIN_VARIANCE * shared + PAIR_VARIANCE * shared * (shared - 1) / 2
    return float(np.linalg.slogdet(np.eye(len(rows)) + covariance)[1])


def _with_rounds(begun: list[int], size: int, length: int, rng: np.random.Generator) -> list[int]:
    column = list(begun)
    while len(column) < length:
        column += rng.permutation(size).tolist()
    return column


def _improve(
    columns: list[list[int]],
    sizes: Sequence[int],
    start: int,
    block: int,
    earlier: Rows,
) -> float:
    """Swaps values in place until no swap helps. Returns the information that it reached."""

    def quality() -> float:
        return _information(np.vstack([earlier, np.array([each[:block] for each in columns]).T]))

    swaps = [
        (column, first, second)
        for column, size in zip(columns, sizes, strict=True)
        for first, second in combinations(range(len(column)), 2)
        if (start + first) // size == (start + second) // size
    ]
    best, before = quality(), -math.inf
    while best > before:
        before = best
        for column, first, second in swaps:
            column[first], column[second] = column[second], column[first]
            if (reached := quality()) > best + 1e-6:
                best = reached
            else:
                column[first], column[second] = column[second], column[first]
    return round(best, 6)  # so that rounding decides no tie between tries
