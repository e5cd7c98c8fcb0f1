"""Lets a loss or a memory see the global batch when workers hold only their share of it."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from raysbr.data.batches import Batch


class _SumOverWorkers(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _SumOverWorkers.forward(ctx, grad)


def global_rows(values: Tensor, batch: Batch) -> Tensor:
    """Every worker's rows in the global batch's order, with gradients. All workers must call it."""
    if batch.workers == 1:
        return values
    before = values.new_zeros(batch.offset, *values.shape[1:])
    after = values.new_zeros(batch.global_rows - batch.offset - len(values), *values.shape[1:])
    return _SumOverWorkers.apply(torch.cat([before, values, after]))


def from_all_workers(values: Tensor) -> Tensor:
    """Every worker's rows, however many each has, without gradients. All workers must call it."""
    counts = [
        torch.zeros(1, dtype=torch.long, device=values.device) for _ in range(dist.get_world_size())
    ]
    dist.all_gather(counts, counts[0] + len(values))
    sizes = [int(count) for count in counts]
    padded = torch.cat([values, values.new_zeros(max(sizes) - len(values), *values.shape[1:])])
    parts = [torch.empty_like(padded) for _ in sizes]
    dist.all_gather(parts, padded)
    return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])
