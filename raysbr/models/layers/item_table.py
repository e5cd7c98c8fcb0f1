"""Item embeddings whose lookups share one gradient buffer."""

import torch
from torch import Tensor, nn


class ItemTable(nn.Module):
    """Plain autograd gives every lookup a gradient as large as the table, and then adds them up.

    While `deferring`, lookups keep only their own rows' gradients, and `settle` adds those in.
    """

    def __init__(self, items: int, dim: int, by_rows: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(items, dim))
        self.by_rows = by_rows  # a step touches few rows, so no dense gradient is needed at all
        self.deferring = False
        self.row_gradients: tuple[Tensor, Tensor] | None = None
        self._lookups: list[tuple[Tensor, Tensor]] = []

    def __len__(self) -> int:
        return len(self.weight)

    def forward(self, items: Tensor) -> Tensor:
        if not (self.deferring and torch.is_grad_enabled()):
            return self.weight.index_select(0, items)
        rows = self.weight.detach().index_select(0, items).requires_grad_()
        self._lookups.append((items, rows))
        return rows

    def settle(self) -> None:
        """Call after the backward pass. Leaves either `weight.grad` or `row_gradients`."""
        used = [(items, rows.grad) for items, rows in self._lookups if rows.grad is not None]
        self._lookups.clear()
        if not used:
            return
        if self.by_rows and self.weight.grad is None:
            self.row_gradients = _merge(*(torch.cat(parts) for parts in zip(*used, strict=True)))
            return
        if self.weight.grad is None:
            self.weight.grad = torch.zeros_like(self.weight)
        for items, grad in used:
            self.weight.grad.index_add_(0, items, grad)

    def take_touched_rows(self) -> tuple[Tensor, Tensor] | None:
        """The rows that have a gradient, and those gradients, which are then cleared."""
        touched, dense = self.row_gradients, self.weight.grad
        self.row_gradients = self.weight.grad = None
        if dense is None:
            return touched
        rows = dense.any(1).nonzero()[:, 0]
        return rows, dense.index_select(0, rows)


def _merge(rows: Tensor, grads: Tensor) -> tuple[Tensor, Tensor]:
    """Each row with the sum of its gradients."""
    if rows.device.type == "cpu":
        rows, slot = rows.unique(return_inverse=True)
        grads = grads.new_zeros(len(rows), grads.shape[1]).index_add_(0, slot, grads)
        moved = grads.abs().amax(1) != 0  # as under DDP, which knows only the gradient
        return (rows, grads) if moved.all() else (rows[moved], grads[moved])
    # Counting distinct rows would wait for the device, so a row may come twice, with one sum.
    slot = torch.searchsorted(rows.sort().values, rows)
    return rows, torch.zeros_like(grads).index_add_(0, slot, grads).index_select(0, slot)
