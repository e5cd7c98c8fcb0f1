"""Fused Adam, whose work on a sampled item table follows the rows that a step touched."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from raysbr.models.base import NeuralModel
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.fused import item_rows
from raysbr.models.layers.item_table import ItemTable
from raysbr.models.layers.parametrisation import rate_factors
from raysbr.models.layers.speed import is_fused
from raysbr.models.layers.torch_internals import fused_adam

WARM_UP_SHARE = 0.1


def learning_rate(config: NeuralConfig, step: int, steps_per_epoch: int) -> float:
    if config.schedule == "step":
        decays = step // steps_per_epoch // config.decay_every
        return config.learning_rate * config.decay_factor**decays
    if config.schedule == "constant":
        return config.learning_rate
    progress = (step + 0.5) / (steps_per_epoch * config.epochs)
    if progress < WARM_UP_SHARE:
        return config.learning_rate * progress / WARM_UP_SHARE
    cooled = (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE)
    return config.learning_rate * (1 + math.cos(math.pi * cooled)) / 2


class Adam:
    def __init__(self, model: NeuralModel) -> None:
        self.config: NeuralConfig = model.config
        self.parameters = dict(model.named_parameters())
        self.factors = rate_factors(model, self.config)
        self.by_rows = {
            f"{name}.weight": module
            for name, module in model.named_modules()
            if isinstance(module, ItemTable) and module.by_rows
        }
        self.state: dict[str, Tensor] = {}
        for name, parameter in self.parameters.items():
            self.state[f"mean.{name}"] = torch.zeros_like(parameter)
            self.state[f"square.{name}"] = torch.zeros_like(parameter)
            self.state[f"step.{name}"] = torch.zeros((), device=parameter.device)
        self._states = {
            name: [
                parameter,
                *(self.state[f"{kind}.{name}"] for kind in ("mean", "square", "step")),
            ]
            for name, parameter in self.parameters.items()
        }
        self._decay = self.config.weight_decay, self.config.optimizer == "adamw"

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients and clear them."""
        by_factor = defaultdict(list)
        for name, (parameter, *others) in self._states.items():
            if (grad := parameter.grad) is not None:
                by_factor[self.factors[name]].append([parameter, grad, *others])
                parameter.grad = None
        for factor, states in by_factor.items():
            fused_adam(states, rate * factor, *self._decay)
        for name, table in self.by_rows.items():
            if table.row_gradients:
                self._move_rows(
                    table, *table.row_gradients, self._states[name], rate * self.factors[name]
                )
                table.row_gradients = None

    def _move_rows(
        self, table: ItemTable, rows: Tensor, grad: Tensor, state: list[Tensor], rate: float
    ) -> None:
        if is_fused(grad):
            item_rows.adam(rows, grad, state, rate, *self._decay)
            return
        *wholes, steps = state
        parts = [whole.index_select(0, rows) for whole in wholes]
        grad = grad.index_select(0, table.slots(rows))  # so that a row's copies move alike
        fused_adam([[parts[0], grad, *parts[1:], steps]], rate, *self._decay)
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)
