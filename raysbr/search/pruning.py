"""Asynchronous successive halving, decided from the record so that it survives a restart."""

import math
from collections.abc import Iterable, Sequence

from raysbr.spaces.space import Pruning


def should_prune(curve: Sequence[float], rivals: Iterable[Sequence[float]], rule: Pruning) -> bool:
    """Whether a trial stops after its latest epoch. Curves are compared by their best so far."""
    epoch, rung = len(curve), rule.grace_epochs
    while rung < epoch:
        rung *= rule.reduction_factor
    if not rule.enabled or rung != epoch:
        return False
    reached = [max(rival[:epoch]) for rival in rivals if len(rival) >= epoch]
    better = sum(value > max(curve) for value in reached)
    return better >= math.ceil((len(reached) + 1) / rule.reduction_factor)
