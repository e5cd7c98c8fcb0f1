"""The list that a user gets: by falling score, then in vocabulary order. NaN comes last.

Scores stay on their device. Only counts, and a few scores near the top, go to the host.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MISS = np.iinfo(np.int32).max  # the rank of a target outside the vocabulary
CACHED_SCORES = 1 << 16  # compared at once on a CPU
WIDEST_BLOCK = 1 << 20  # so that a count is exact as a float
GROUP = 128


def comparable(scores: Tensor) -> tuple[Tensor, bool]:
    """The scores with NaN as the lowest value, and whether there was any."""
    if scores.numel() and scores.amax().isnan():
        return scores.masked_fill(scores.isnan(), -torch.inf), True
    return scores, False


def target_ranks(scores: Tensor, target: NDArray[np.integer]) -> NDArray[np.int32]:
    """Each target's place in its list, from 1."""
    rows, width = scores.shape
    column = torch.tensor(np.maximum(target, 0), dtype=torch.long, device=scores.device)[:, None]
    own = scores.gather(1, column)
    size = min(max(CACHED_SCORES // rows, GROUP) if scores.is_cpu else WIDEST_BLOCK, width)
    flags, counts = scores.new_empty(rows, size), []  # Floats are summed faster than booleans.
    for block in scores.split(size, dim=1):
        out = flags[:, : block.shape[1]]
        counts += [torch.gt(block, own, out=out).sum(1), torch.eq(block, own, out=out).sum(1)]
    above, level = torch.stack(counts).unflatten(0, (-1, 2)).long().unbind(1)
    # Of equal scores, those in earlier blocks come first, and the earlier ones in its own block.
    own_block = column.T // size
    earlier = torch.arange(len(level), device=scores.device)[:, None] < own_block
    rank = 1 + (above + level * earlier).sum(0)
    if len(tied := (level.gather(0, own_block)[0] > 1).nonzero()[:, 0]):
        places = (own_block.T * size)[tied] + torch.arange(size, device=scores.device)
        equal = scores[tied[:, None], places.clamp(max=width - 1)] == own[tied]
        rank[tied] += (equal & (places < column[tied])).sum(1)
    return np.where(target < 0, MISS, rank.cpu().numpy()).astype(np.int32)


def top_items(scores: Tensor, count: int) -> NDArray[np.intp]:
    """The first `count` items of each list, or all if the catalogue is smaller."""
    rows, width = scores.shape
    if width < (16 if scores.is_cpu else 2) * count * GROUP:
        return _top_on_host(scores.cpu().numpy(), count)
    # They lie in the `count` groups of columns with the highest maxima, or after the last group.
    whole = width - width % GROUP
    maxima = scores[:, :whole].unflatten(1, (-1, GROUP)).amax(2)
    groups = np.sort(_top_on_host(maxima.cpu().numpy(), count), axis=1)
    members = (groups[:, :, None] * GROUP + np.arange(GROUP)).reshape(rows, -1)
    columns = np.hstack([members, np.tile(np.arange(whole, width), (rows, 1))])
    near_top = scores.gather(1, torch.from_numpy(columns).to(scores.device))
    return np.take_along_axis(columns, _top_on_host(near_top.cpu().numpy(), count), axis=1)


def _top_on_host(scores: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    count = min(count, scores.shape[1])
    # The best of a few blocks bounds the cut from below, and leaves very few items to sort.
    blocks = min(scores.shape[1], 8 * count)
    edges = np.arange(blocks) * scores.shape[1] // blocks
    floor = np.partition(np.maximum.reduceat(scores, edges, axis=1), -count, axis=1)[:, [-count]]
    kept = scores >= floor
    found = np.bitwise_count(np.packbits(kept, axis=1)).sum(axis=1, dtype=np.int64)
    for row in np.flatnonzero(found > 8 * count):
        kept[row, np.flatnonzero(scores[row] == floor[row])[count:]] = False
    rows, items = np.divmod(np.flatnonzero(kept), scores.shape[1])
    order = np.lexsort((-scores[rows, items], rows))
    first = np.searchsorted(rows, np.arange(len(scores)))
    return items[order][first[:, None] + np.arange(count)]
