"""The highest scores of each row, and how many lie above a given one."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysbr.models.layers.fused.jit import (
    Array,
    flipped,
    helper,
    kernel,
    narrow,
    ordered,
    require,
    wide,
)

LOWEST, HIGHEST = -(2**31), 2**31 - 1


@helper
def _floor(keys: Array, size: Any, count: int, spare: int) -> Any:
    """By bisection: a key that `count` keys reach, and at most `spare` more unless they tie."""
    low, high = np.int32(HIGHEST), np.int32(LOWEST)
    for j in range(size):
        low, high = min(low, keys[j]), max(high, keys[j])
    while low < high:
        middle, reached = np.int32((low + high + 1) >> 1), np.int32(0)
        for j in range(size):
            reached = np.int32(reached + (keys[j] >= middle))
        if reached < count:
            high = np.int32(middle - 1)
        elif reached > count + spare:
            low = middle
        else:
            return middle
    return low


@helper
def _mask(row: Array, key: Any, column_keys: Array, masked: Any) -> None:
    for j in range(len(column_keys)):
        row[j] = masked if (column_keys[j] == key) | (column_keys[j] < 0) else row[j]


@kernel
def _top(
    scores: Array, row_keys: Array, column_keys: Array, masked: Any, groups: int, result: Array,
    scratch: Array,
) -> None:  # fmt: skip
    """The highest scores lie in the groups with the highest maxima, so few are looked at twice."""
    width, count = scores.shape[1], result.shape[1]
    maxima, best, keys, columns = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(len(scores)):
        row = scores[i]
        if len(column_keys):  # Here, while the row is in the cache.
            _mask(row, row_keys[i], column_keys, narrow(masked, scores))
        for j in range(groups):
            maxima[j] = LOWEST
        for first in range(0, width, groups):
            part = row[first : first + groups]
            for j in range(len(part)):
                maxima[j] = max(maxima[j], ordered(wide(part[j])))
        floor = _floor(maxima, groups, count, count // 16)
        kept = found = np.uint64(0)  # Unsigned indices spare a test for negative ones.
        # These loops write always and advance sometimes: a branch would be mispredicted.
        for j in range(groups):
            best[kept] = j
            kept += np.uint64(maxima[j] >= floor)
        for first in range(0, width, groups):
            for k in range(kept):
                column = np.uint64(first + best[k])
                if column < np.uint64(width):
                    key = ordered(wide(row[column]))
                    keys[found], columns[found] = key, column
                    found += np.uint64(key >= floor)
        floor, taken = _floor(keys, np.int64(found), count, 0), 0
        for k in range(found):
            if keys[k] > floor:
                result[i, taken] = columns[k]
                taken += 1
        for k in range(found):
            if keys[k] == floor and taken < count:
                result[i, taken] = columns[k]
                taken += 1


def top_indices(
    scores: Tensor, count: int, keys: tuple[Tensor, Tensor] | None, masked: float
) -> Tensor:
    require(
        not keys or (*keys[0].shape, *keys[1].shape) == scores.shape,
        "a key for each row and column",
    )
    given = [each.int() for each in keys] if keys else [np.empty(0, np.int32)] * 2
    width, result = scores.shape[1], torch.empty(scores.shape[0], count, dtype=torch.long)
    groups = min(-(-math.isqrt(width * count) // 64) * 64, width)  # balances the two scalar loops
    _top(scores.detach(), *given, masked, groups, result, np.empty((4, width + 1), np.int32))
    return result


@kernel
def survey(block: Array, own: Array, counts: Array, maxima: Array) -> None:
    """Per row: how many scores exceed its `own`, how many equal it, and each group's highest."""
    for i in range(len(block)):
        above, level, score = np.int32(0), np.int32(0), own[i, 0]
        for group in range(block.shape[1]):
            highest = np.int32(LOWEST)
            for j in range(block.shape[2]):
                above = np.int32(above + (block[i, group, j] > score))
                level = np.int32(level + (block[i, group, j] == score))
                highest = max(highest, ordered(block[i, group, j]))
            maxima[i, group] = np.int32(flipped(highest)).view(np.float32)
        counts[0, i], counts[1, i] = above, level
