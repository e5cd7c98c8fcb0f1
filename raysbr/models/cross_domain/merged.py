"""Both domains' inputs as one sequence."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from raysbr.data.batches import Clicks, unpack

UNTIMED_NOTE = "The data has no timestamps, so {} takes the two domains' clicks in turn."
SECOND_DOMAIN = 1 << 31  # added to its items, which are never the first domain's


@dataclass(frozen=True)
class Merged:
    """In time order, the first domain first among equals. Without times, in turn from the end."""

    clicks: Clicks
    order: Tensor  # per click: its place in the two sides laid end to end
    sizes: list[int]  # clicks of each side

    @classmethod
    def of(cls, sides: Sequence[Clicks]) -> "Merged":
        first, second = sides
        times = [side.time for side in sides if side.time is not None]
        moment = torch.cat(times if len(times) == 2 else [-first.back, -second.back])
        order = moment.argsort(stable=True)
        order = order[torch.cat([first.owner, second.owner])[order].argsort(stable=True)]
        length = first.length + second.length
        owner, position = unpack(length, len(order))
        clicks = Clicks(
            item=torch.cat([first.item, second.item + SECOND_DOMAIN])[order],
            owner=owner,
            position=position,
            time=None,
            length=length,
            host_length=first.host_length + second.host_length,
            host_nodes=first.host_nodes + second.host_nodes,
        )
        return cls(clicks, order, [len(first.item), len(second.item)])

    @property
    def in_second(self) -> Tensor:
        return self.order >= self.sizes[0]

    def join(self, by_side: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(by_side)).index_select(0, self.order)

    def part(self, values: Tensor) -> tuple[Tensor, ...]:
        """The inverse of `join`."""
        return torch.empty_like(values).index_copy_(0, self.order, values).split(self.sizes)
