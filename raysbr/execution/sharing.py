"""Sweeps on one cluster tell each other what they use, and each keeps to a fair share."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from pydantic import BaseModel

from raysbr.execution.ray_internals import post, posted
from raysbr.execution.resources import Compute

LAPSE_SECONDS = 30.0  # after which a claim's driver counts as gone


class Claim(BaseModel):
    time: float
    wants: dict[str, float]  # the resources of its trials, at work or not
    is_short: bool  # It waits for room, and has less than its share.
    is_idle: bool  # None of its trials is at work.


def fair_share(total: float, others_want: Iterable[float]) -> float:
    """An even part of the total, with what more modest sweeps leave of theirs."""
    wants = sorted(others_want)
    while wants and wants[0] < total / (len(wants) + 1):
        total -= wants.pop(0)
    return total / (len(wants) + 1)


def resources_of(computes: Iterable[Compute]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in computes:
        total.update({name: count * each.workers for name, count in each.bundle.items()})
    return total


class Sharing:
    def __init__(self, nodes: Callable[[], Sequence[Mapping[str, float]]]) -> None:
        self.nodes, self.key = nodes, uuid.uuid4().hex
        self.others: list[Claim] = []

    def exchange(self, asked: Sequence[Compute], at_work: Sequence[Compute], waits: bool) -> None:
        """Posts this sweep's claim, and reads the others'."""
        claims = {k: Claim.model_validate_json(v) for k, v in posted().items() if k != self.key}
        for key in [k for k, claim in claims.items() if time.time() - claim.time > LAPSE_SECONDS]:
            post(key, None)
            del claims[key]
        self.others = [claim for claim in claims.values() if claim.wants]
        # Nobody can give up what no node has.
        fitting = [each for each in asked if each.capacity(self.nodes())]
        is_short = waits and len(fitting) > len(at_work) and self.is_below_share(at_work)
        claim = Claim(
            time=time.time(), wants=resources_of(fitting), is_short=is_short, is_idle=not at_work
        )
        post(self.key, claim.model_dump_json())

    def leave(self) -> None:
        post(self.key, None)

    @property
    def is_another_short(self) -> bool:
        return any(claim.is_short for claim in self.others)

    def is_below_share(self, computes: Iterable[Compute]) -> bool:
        """A share need not be whole trials, so a sweep may end up one trial above it."""
        used = resources_of(computes)
        return not self.others or all(used[name] < self._share(name) - 1e-6 for name in used)

    def must_take_turns(self, compute: Compute) -> bool:
        """Whether even this one trial is above the share, while another sweep runs none."""
        used = resources_of([compute])
        is_above = any(used[name] > self._share(name) for name in used)
        return is_above and any(claim.is_short and claim.is_idle for claim in self.others)

    def _share(self, resource: str) -> float:
        total = sum(node.get(resource, 0) for node in self.nodes())
        return fair_share(total, (claim.wants.get(resource, 0) for claim in self.others))
