"""A first-in, first-out memory of recent sessions."""

import torch
from pydantic import Field
from torch import Tensor, nn

from raysbr.data.batches import Batch
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.fused.neighbours import ReadNeighbours
from raysbr.models.layers.kernels import (
    MASKED,
    chosen_products,
    top_indices,
    unit,
    weighted_sum,
)
from raysbr.models.layers.products import rough_products, step_dtype
from raysbr.models.layers.speed import is_fused
from raysbr.models.sharing import global_rows

EMPTY = -1


class MemoryConfig(NeuralConfig):
    memory_size: int = Field(default=10_000, ge=1, le=10_000_000, description="entries")
    neighbors: int = Field(default=128, ge=1, description="entries read, k")
    intensity: float = Field(
        default=1.0, ge=0, le=1000, description="sharpens the neighbours' weights"
    )

    @property
    def fuses(self) -> bool:
        return True


class SessionMemory(nn.Module):
    """Written only in training, the same on every worker, and part of the model's state."""

    keys: Tensor
    values: Tensor
    group: Tensor
    written: Tensor

    def __init__(self, config: MemoryConfig) -> None:
        super().__init__()
        size, dim = config.memory_size, config.dim
        self.neighbors = min(config.neighbors, size)
        self.intensity, self.unit_length = config.intensity, config.unit_fusion
        self.register_buffer("keys", torch.zeros(size, dim))
        self.register_buffer("values", torch.zeros(size, dim))
        self.register_buffer("group", torch.full((size,), EMPTY, dtype=torch.int32))
        self.register_buffer("written", torch.zeros((), dtype=torch.long))
        self._pending: tuple[Tensor, Batch] | None = None

    def forward(self, queries: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each query's weighted sum of its nearest entries, and whether it found any."""
        directions = unit(queries)
        keys = self.keys.to(step_dtype(directions, len(self.keys)))
        with torch.no_grad():
            rough = rough_products(directions, keys)
            # A longer prefix of the same session holds a training example's target.
            barred = batch.group if self.training else torch.full_like(batch.group, EMPTY)
            nearest = top_indices(rough, self.neighbors, (barred, self.group))
            readable = rough.gather(1, nearest) > MASKED / 2
        if self.training:
            self._pending = (queries.detach(), batch)
        return self._read(directions, keys, nearest, readable), readable.any(1)

    def _read(self, directions: Tensor, keys: Tensor, nearest: Tensor, readable: Tensor) -> Tensor:
        """`keys` are in the step's precision, and so take less of the cache."""
        if is_fused(directions):
            values = keys if self.unit_length else self.values.to(keys.dtype)
            return ReadNeighbours.apply(
                directions, keys, values, nearest, readable, float(self.intensity)
            )
        logits = self.intensity * chosen_products(self.keys, nearest, directions)
        weights = torch.where(readable, logits, MASKED).softmax(1) * readable
        return weighted_sum(self.values, nearest, weights)

    def commit(self) -> None:
        """Write the last batch's queries. The backward pass still needed the old entries."""
        assert self._pending is not None
        (queries, batch), self._pending = self._pending, None
        size = len(self.group)
        queries = global_rows(queries, batch)[-size:]
        slots = (self.written + torch.arange(len(queries), device=queries.device)) % size
        self.keys.index_copy_(0, slots, keys := unit(queries))
        self.values.index_copy_(0, slots, keys if self.unit_length else queries)
        self.group.index_copy_(0, slots, global_rows(batch.group, batch)[-size:].int())
        self.written += len(queries)
