"""Packed batches: flat tensors with offsets, built on the device by array operations.

Every size is worked out from host copies of the lengths, so building a batch never waits for a GPU.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysbr.data.dataset import MICROSECONDS
from raysbr.data.protocol.folds import Cases, Stream


@dataclass(frozen=True)
class Graph:
    """The session graphs of a batch. Edge `i` joins the nodes of clicks `i` and `i + 1`."""

    item: Tensor  # per node
    node: Tensor  # per click
    position: Tensor  # per click
    by_node: Tensor  # the clicks, node after node
    start: Tensor  # per node: where its clicks begin in `by_node`

    @cached_property
    def incoming(self) -> Tensor:
        """Per edge: 1 / in-degree of its end, or 0 between two sessions."""
        return self._share_of_degree(self.node[1:])

    @cached_property
    def outgoing(self) -> Tensor:
        """Per edge: 1 / out-degree of its start, or 0 between two sessions."""
        return self._share_of_degree(self.node[:-1])

    def _share_of_degree(self, ends: Tensor) -> Tensor:
        is_edge = (self.position[1:] > 0).float()
        degree = is_edge.new_zeros(len(self.item)).index_add_(0, ends, is_edge)
        return (is_edge / degree.index_select(0, ends).clamp_(min=1))[:, None]


class Distinct:
    """Each input's distinct items, in the order of the graph's nodes."""

    def __init__(self, graph: Graph, owner: Tensor, length: Tensor) -> None:
        self._graph, self._length, self.item = graph, length, graph.item
        self.first = graph.by_node.index_select(0, graph.start)  # of its clicks in the batch
        self.owner = owner.index_select(0, self.first)

    @cached_property
    def count(self) -> Tensor:
        """Each item's number of clicks."""
        start = self._graph.start
        return start.diff(append=start.new_full((1,), len(self._graph.node)))

    @cached_property
    def latest(self) -> Tensor:
        return self._graph.by_node.index_select(0, self._graph.start + self.count - 1)

    @cached_property
    def back(self) -> Tensor:
        """How far back each item's latest click lies."""
        position = self._graph.position.index_select(0, self.latest)
        return self._length.index_select(0, self.owner) - 1 - position


@dataclass(frozen=True)
class Steps:
    """Clicks by position, for a recurrence. Long inputs come first, so a step's rows are a prefix
    of the step before. There is always one step, so that an empty batch uses every parameter.
    """

    order: Tensor  # the clicks, step after step
    sizes: list[int]

    def split(self, values: Tensor) -> tuple[Tensor, ...]:
        return values.index_select(0, self.order).split(self.sizes)

    def restore(self, values: Tensor) -> Tensor:
        """Puts values from this order into the clicks' own."""
        return torch.empty_like(values).index_copy_(0, self.order, values)


@dataclass(frozen=True)
class Clicks:
    """One domain's inputs, oldest click first. An input may be empty."""

    item: Tensor  # per click
    owner: Tensor  # per click: its row of the batch
    position: Tensor  # per click: 0 for the first
    time: Tensor | None  # per click, in microseconds
    length: Tensor  # per row
    host_length: NDArray[np.int32]
    host_nodes: NDArray[np.int32]  # distinct items per row
    kind: Tensor | None = None  # per click: its type of event, or -1 where that is not known

    @property
    def rows(self) -> int:
        return len(self.host_length)

    @cached_property
    def end(self) -> Tensor:
        return self.length.cumsum(0)

    @cached_property
    def back(self) -> Tensor:
        """How far back each click lies: 0 for the last."""
        return self.spread(self.length) - 1 - self.position

    @cached_property
    def graph(self) -> Graph:
        key, order = (self.owner << 32 | self.item).sort(stable=True)
        is_first = key.diff(prepend=key.new_full((1,), -1)) != 0
        start = is_first.nonzero_static(size=int(self.host_nodes.sum()))[:, 0]
        node = torch.empty_like(order).scatter_(0, order, is_first.cumsum(0) - 1)
        item = key.index_select(0, start) & (2**32 - 1)
        return Graph(item, node, self.position, order, start)

    @cached_property
    def distinct(self) -> Distinct:
        return Distinct(self.graph, self.owner, self.length)

    @cached_property
    def previous(self) -> Tensor:
        """Per click, its row's latest earlier click of the same item or, if none, itself."""
        order, start = self.graph.by_node, self.graph.start
        before = order.roll(1).scatter_(0, start, self.distinct.first)
        return torch.empty_like(before).scatter_(0, order, before)

    @cached_property
    def steps(self) -> Steps:
        ended = np.bincount(self.host_length, minlength=2).cumsum()[:-1]
        key = (self.position << 48) - (self.spread(self.length) << 32) + self.owner
        return Steps(key.argsort(), (self.rows - ended).tolist())

    def dwell_seconds(self) -> Tensor:
        """The gap to the next click of the input, and 0 for its last click."""
        assert self.time is not None
        return ((self.time.roll(-1) - self.time) * (self.back > 0)).float() / MICROSECONDS

    def span(self, rows: slice) -> slice:
        """These rows' clicks."""
        first = int(self.host_length[: rows.start].sum())
        return slice(first, first + int(self.host_length[rows].sum()))

    def take(self, rows: slice) -> "Clicks":
        span = self.span(rows)
        part = Clicks(
            item=self.item[span],
            owner=self.owner[span] - rows.start,
            position=self.position[span],
            time=None if self.time is None else self.time[span],
            length=self.length[rows],
            host_length=self.host_length[rows],
            host_nodes=self.host_nodes[rows],
            kind=None if self.kind is None else self.kind[span],
        )
        if "graph" in vars(self):  # Cutting it is cheaper than building it again.
            whole, first = self.graph, int(self.host_nodes[: rows.start].sum())
            nodes = slice(first, first + int(part.host_nodes.sum()))
            by_node, start = whole.by_node[span] - span.start, whole.start[nodes] - span.start
            vars(part)["graph"] = Graph(
                whole.item[nodes], whole.node[span] - first, part.position, by_node, start
            )
        return part

    def narrowed(self, code_of: Tensor, max_length: int) -> "Clicks":
        """These clicks in a smaller vocabulary, in which an item with the code -1 is skipped."""
        item = code_of.index_select(0, self.item)
        is_known = (item >= 0).long()
        known = self.sum(is_known)
        later = self.spread(known.cumsum(0)) - is_known.cumsum(0)
        kept = (item >= 0) & (later < max_length)
        length = known.clamp(max=max_length)
        owner, position = unpack(length, int(length.sum()))
        nodes = ((owner << 32 | item[kept]).unique() >> 32).bincount(minlength=self.rows)
        return Clicks(
            item=item[kept],
            owner=owner,
            position=position,
            time=None if self.time is None else self.time[kept],
            length=length,
            host_length=length.int().cpu().numpy(),
            host_nodes=nodes.int().cpu().numpy(),
            kind=None if self.kind is None else self.kind[kept],
        )

    def sum(self, values: Tensor) -> Tensor:
        """Per row, the sum over its clicks."""
        return values.new_zeros(self.rows, *values.shape[1:]).index_add_(0, self.owner, values)

    def last(self, values: Tensor) -> Tensor:
        """Per row, its last click's vector, or zeros for an empty input."""
        if self.host_length.all():
            return values.index_select(0, self.end - 1)
        return self.sum(values * (self.back == 0)[:, None])

    def first(self, values: Tensor) -> Tensor:
        return self.sum(values * (self.position == 0)[:, None])

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self.length.clamp(min=1)[:, None]

    def spread(self, values: Tensor) -> Tensor:
        """Per click, its row's value."""
        return values.index_select(0, self.owner)

    def highest(self, values: Tensor) -> Tensor:
        """Per click, the highest of its row's numbers, without a gradient."""
        highest = values.new_zeros(self.rows)
        highest.scatter_reduce_(0, self.owner, values.detach(), "amax", include_self=False)
        return self.spread(highest)

    def softmax(self, values: Tensor) -> Tensor:
        """The softmax of one number per click, within each row."""
        weight = (values - self.highest(values)).exp()
        return weight / self.spread(self.sum(weight))

    def pad(self, values: Tensor) -> Tensor:
        """Rows by positions, with zeros on the right."""
        longest = int(self.host_length.max(initial=1))
        flat = values.new_zeros(self.rows * longest, *values.shape[1:])
        flat.index_copy_(0, self.owner * longest + self.position, values)
        return flat.unflatten(0, (self.rows, longest))

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.owner * padded.shape[1] + self.position)


@dataclass(frozen=True)
class Batch:
    """One worker's share of a global batch, sorted by the target's domain."""

    sides: tuple[Clicks, ...]  # each row's input in each domain
    target: Tensor
    group: Tensor
    domain_rows: tuple[slice, ...]
    workers: int
    offset: int  # where this share starts in the global batch
    global_counts: tuple[int, ...]  # targets per domain in the global batch

    @property
    def clicks(self) -> Clicks:
        return self.sides[0]

    @property
    def global_rows(self) -> int:
        return sum(self.global_counts)

    def own_clicks(self, domain: int) -> Clicks:
        """In this domain, the inputs of the rows whose target lies in it."""
        return self.sides[domain].take(self.domain_rows[domain])

    def own_targets(self, domain: int) -> Tensor:
        return self.target[self.domain_rows[domain]]

    def sum_of_domain_means(self, losses: Sequence[Tensor]) -> Tensor:
        """This worker's part of it, from each domain's loss per row."""
        counts = (max(count, 1) for count in self.global_counts)
        return torch.stack([each.sum() / n for each, n in zip(losses, counts, strict=True)]).sum()

    def narrowed(self, codes: Sequence[Tensor], max_length: int) -> "Batch":
        """The batch as a model with smaller vocabularies reads it. It serves only for scoring."""
        sides = zip(self.sides, codes, strict=True)
        return replace(self, sides=tuple(side.narrowed(each, max_length) for side, each in sides))

    def alone(self, domain: int) -> "Batch":
        """A batch whose targets are all in `domain`, as a single-domain model sees it."""
        return replace(
            self,
            sides=(self.sides[domain],),
            domain_rows=(self.domain_rows[domain],),
            global_counts=(self.global_counts[domain],),
        )


def unpack(length: Tensor, total: int) -> tuple[Tensor, Tensor]:
    """For runs of these lengths laid end to end: each element's run, and its place in the run."""
    run = torch.repeat_interleave(length, output_size=total)
    start = length.cumsum(0) - length
    return run, torch.arange(total, device=length.device) - start.index_select(0, run)


class _Side:
    def __init__(self, stream: Stream, max_length: int, device: torch.device) -> None:
        self.host_length = np.minimum(stream.end - stream.start, max_length)
        start = stream.end - self.host_length
        self.host_nodes = _distinct_items(stream.item, start, self.host_length)
        self.item = torch.tensor(stream.item, device=device)
        self.time = None if stream.time is None else torch.tensor(stream.time, device=device)
        self.kind = None if stream.kind is None else torch.tensor(stream.kind, device=device)
        self.start = torch.tensor(start, device=device)
        self.length = torch.tensor(self.host_length, device=device)

    def clicks(self, host_rows: NDArray[np.intp], rows: Tensor) -> Clicks:
        host_length = self.host_length[host_rows]
        length = self.length.index_select(0, rows).long()
        owner, position = unpack(length, int(host_length.sum()))
        event = self.start.index_select(0, rows).index_select(0, owner) + position
        return Clicks(
            item=self.item.index_select(0, event).long(),
            owner=owner,
            position=position,
            time=None if self.time is None else self.time.index_select(0, event),
            length=length,
            host_length=host_length,
            host_nodes=self.host_nodes[host_rows],
            kind=None if self.kind is None else self.kind.index_select(0, event).long(),
        )


def _distinct_items(
    item: NDArray[np.int32], start: NDArray[np.int32], length: NDArray[np.int32]
) -> NDArray[np.int32]:
    order = np.argsort(item, kind="stable").astype(np.int32)
    previous = np.full(len(item), -1, np.int32)
    previous[order[1:]] = np.where(item[order[1:]] == item[order[:-1]], order[:-1], -1)
    distinct = np.zeros(len(start), np.int32)
    rows = np.arange(len(start))
    for position in range(int(length.max(initial=0))):
        rows = rows[length[rows] > position]
        distinct[rows] += previous[start[rows] + position] < start[rows]
    return distinct


class Batcher:
    """Holds cases on a device and cuts them into batches."""

    def __init__(self, cases: Cases, max_length: int, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.sides = [_Side(stream, max_length, self.device) for stream in cases.streams]
        self.domain = cases.domain
        self.target = torch.tensor(cases.target, device=device)
        self.group = torch.tensor(cases.group, device=device)

    def batches(
        self, order: NDArray[np.intp], size: int, rank: int = 0, workers: int = 1
    ) -> Iterator[Batch]:
        """This worker's share, perhaps empty, of each global batch of `size` cases."""
        if len(self.sides) > 1:
            order = order[np.lexsort((self.domain[order], np.arange(len(order)) // size))]
        device_order = torch.tensor(order, device=self.device)
        for first in range(0, len(order), size):
            domain = self.domain[order[first : first + size]]
            low, high = (len(domain) * edge // workers for edge in (rank, rank + 1))
            share = slice(first + low, first + high)
            rows = device_order[share]
            edges = np.searchsorted(domain[low:high], np.arange(len(self.sides) + 1)).tolist()
            yield Batch(
                sides=tuple(side.clicks(order[share], rows) for side in self.sides),
                target=self.target.index_select(0, rows).long(),
                group=self.group.index_select(0, rows).long(),
                domain_rows=tuple(map(slice, edges, edges[1:])),
                workers=workers,
                offset=low,
                global_counts=tuple(np.bincount(domain, minlength=len(self.sides)).tolist()),
            )
