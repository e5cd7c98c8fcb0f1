"""Fused Adam, whose work on a sampled item table follows the rows that a step touched."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from raysbr.models.base import NeuralModel
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.item_table import ItemTable
from raysbr.models.layers.parametrisation import rate_factors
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

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients and clear them."""
        by_factor, write_back = defaultdict(list), []
        for name, parameter in self.parameters.items():
            tensors = [parameter, self.state[f"mean.{name}"], self.state[f"square.{name}"]]
            if name in self.by_rows and (touched := self.by_rows[name].take_touched_rows()):
                rows, grad = touched
                parts = [whole.index_select(0, rows) for whole in tensors]
                write_back += [(w, rows, part) for w, part in zip(tensors, parts, strict=True)]
                tensors = parts
            elif parameter.grad is not None:
                grad, parameter.grad = parameter.grad, None
            else:
                continue
            state = [tensors[0], grad, *tensors[1:], self.state[f"step.{name}"]]
            by_factor[self.factors[name]].append(state)
        decoupled = self.config.optimizer == "adamw"
        for factor, states in by_factor.items():
            fused_adam(states, rate * factor, self.config.weight_decay, decoupled)
        for whole, rows, part in write_back:
            whole.index_copy_(0, rows, part)
