"""The list that a user gets: by falling score, then in vocabulary order. NaN comes last.

Scores stay on their device. Only counts, and a few scores near the top, go to the host.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from raysbr.models.layers.factored_scores import FactoredScores
from raysbr.models.layers.fused import selection
from raysbr.models.layers.speed import is_fused

MISS = np.iinfo(np.int32).max  # the rank of a target outside the vocabulary
SCORES_PER_BLOCK = {"cpu": 1 << 19, "cuda": 1 << 26}
GROUP = 128  # columns, of which one pass keeps only the highest score


def comparable(scores: Tensor) -> tuple[Tensor, bool]:
    """The scores with NaN as the lowest value, and whether there was any."""
    if scores.numel() and scores.amax().isnan():
        return scores.masked_fill(scores.isnan(), -torch.inf), True
    return scores, False


def ranks_and_top_items(
    scores: Tensor | FactoredScores, target: NDArray[np.integer], count: int
) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Each target's place in its list, from 1, and each list's first `count` items."""
    rows, width = scores.shape
    at: Callable[[Tensor], Tensor]
    split: Callable[[int], Iterable[Tensor]]
    if isinstance(scores, Tensor):
        device, at, split = scores.device, partial(scores.gather, 1), partial(scores.split, dim=1)
    else:
        device, at, split = scores.queries.device, scores.at, scores.blocks
    on_device = partial(torch.as_tensor, device=device)
    column = np.maximum(target, 0).astype(np.int64)
    own = at(on_device(column[:, None]))
    size = max(SCORES_PER_BLOCK[device.type] // rows // GROUP, 1) * GROUP
    own_block, place = np.divmod(column, size)
    counts, maxima, rank = [], [], on_device(np.ones(rows, np.int64))
    for index, block in enumerate(split(size)):
        counted, highest = _survey(block, own)
        counts.append(counted)
        maxima.append(highest)
        if len(here := np.flatnonzero((own_block == index) & (target >= 0))):
            theirs, score, at_place = block[here], own[here], on_device(place[here, None])
            is_earlier = torch.arange(block.shape[1], device=device) < at_place
            # Its own cell may have been rounded upwards, and is not ahead of itself.
            itself = theirs.gather(1, at_place) > score
            tied_ahead = ((theirs == score) & is_earlier).sum(1, dtype=torch.int32)
            rank[here] += tied_ahead - itself.sum(1)
    above, level = torch.stack(counts).unbind(1)
    rank += (above + level * on_device(np.arange(len(counts))[:, None] < own_block)).sum(0)
    ranks = np.where(target < 0, MISS, rank.cpu().numpy()).astype(np.int32)

    # The first items lie in the `count` groups with the highest maxima.
    groups = np.sort(top_items(torch.cat(maxima, dim=1).cpu().numpy(), count), axis=1)
    columns = (groups[:, :, None] * GROUP + np.arange(GROUP)).reshape(rows, -1)
    near_top = at(on_device(np.minimum(columns, width - 1))).cpu().numpy()
    near_top[columns >= width] = -np.inf
    return ranks, np.take_along_axis(columns, top_items(near_top, min(count, width)), axis=1)


def _survey(block: Tensor, own: Tensor) -> tuple[Tensor, Tensor]:
    """Per row, the numbers of scores above its `own` and equal to it, and its groups' maxima."""
    missing = -block.shape[1] % GROUP
    grouped = (F.pad(block, (0, missing), value=-torch.inf) if missing else block).unflatten(
        1, (-1, GROUP)
    )
    if not is_fused(block):
        return torch.stack([(block > own).sum(1), (block == own).sum(1)]), grouped.amax(2)
    counts, maxima = torch.empty(2, len(block), dtype=torch.long), torch.empty(grouped.shape[:2])
    selection.survey(grouped, own, counts, maxima)
    return counts, maxima


def top_items(scores: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """The first `count` items of each list, or all if the catalogue is smaller."""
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
