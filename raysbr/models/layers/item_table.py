"""Item embeddings whose lookups share one gradient buffer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from raysbr.models.layers.fused import item_rows
from raysbr.models.layers.kernels import unit
from raysbr.models.layers.speed import is_fused
from raysbr.models.sharing import from_all_workers


class _Gradient(NamedTuple):
    items: Tensor
    grad: Tensor
    of_unit_rows: bool = False


class ItemTable(nn.Module):
    """Plain autograd gives every lookup a gradient as large as the table, and then adds them up.

    While `deferring`, lookups keep only their own rows' gradients, and `settle` adds those in.
    """

    _slot: Tensor

    def __init__(self, items: int, dim: int, by_rows: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(items, dim))
        self.by_rows = by_rows  # a step touches few rows, so no dense gradient is needed at all
        self.deferring = False
        self.row_gradients: tuple[Tensor, Tensor] | None = None
        self._lookups: list[tuple[Tensor, Tensor, bool]] = []
        self.register_buffer("_slot", torch.zeros(items, dtype=torch.long), persistent=False)

    def __len__(self) -> int:
        return self.weight.shape[0]

    def forward(self, items: Tensor, unit_length: bool = False) -> Tensor:
        defers = self.deferring and torch.is_grad_enabled()
        table = self.weight.detach() if defers else self.weight
        # The fused sum of gradients also takes them back through the scaling.
        at_once = defers and unit_length and is_fused(table)
        rows = item_rows.unit_rows(table, items) if at_once else table.index_select(0, items)
        if defers:
            self._lookups.append((items, rows.requires_grad_(), at_once))
        return unit(rows) if unit_length and not at_once else rows

    @torch.no_grad()
    def settle(self, workers: int = 1) -> None:
        """Call after the backward pass. Leaves `row_gradients` if `by_rows`, else `weight.grad`.

        Row gradients are averaged over the workers here, as DDP averages the dense ones.
        """
        used = [_Gradient(i, rows.grad, u) for i, rows, u in self._lookups if rows.grad is not None]
        self._lookups.clear()
        if not self.by_rows:
            if used:
                dense = (
                    torch.zeros_like(self.weight) if self.weight.grad is None else self.weight.grad
                )
                self.weight.grad = dense.index_add_(0, *self._summed(used))
            return
        if self.weight.grad is not None:  # A model read the whole table.
            touched = self.weight.grad.any(1).nonzero()[:, 0]
            used.append(_Gradient(touched, self.weight.grad.index_select(0, touched)))
            self.weight.grad = None
        rows, grad = self._summed(used or [_Gradient(self._slot[:0], self.weight[:0])])
        if workers > 1:
            everyones = _Gradient(from_all_workers(rows), from_all_workers(grad / workers))
            rows, grad = self._summed([everyones])
        self.row_gradients = (rows, grad) if rows.shape[0] else None

    def _summed(self, used: list[_Gradient]) -> tuple[Tensor, Tensor]:
        """Each row with the sum of its gradients.

        On a GPU, counting distinct rows would wait for it. A row may then come again, with zeros.
        """
        size, dim = sum(each.items.shape[0] for each in used), self.weight.shape[1]
        if is_fused(self.weight):
            rows, total, count = torch.empty(size, dtype=torch.long), torch.empty(size, dim), 0
            for each in used:
                count = item_rows.add_gradients(self.weight, *each, self._slot, rows, total, count)
            return rows[:count], total[:count]
        rows, grads = (
            torch.cat([each.items for each in used]),
            torch.cat([each.grad for each in used]),
        )
        return rows, torch.zeros_like(grads).index_add_(0, self.slots(rows), grads)

    def slots(self, rows: Tensor) -> Tensor:
        """For each of these rows, its last place among them."""
        places = torch.arange(rows.shape[0], device=rows.device)
        return self._slot.scatter_reduce_(0, rows, places, "amax", include_self=False)[rows]
