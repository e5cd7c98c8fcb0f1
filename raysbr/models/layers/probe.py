"""Marks values inside a model that the health check of each epoch reads."""

from typing import Literal

from torch import Tensor, nn


class Probe(nn.Module):
    """Passes its values through. Whoever wants them adds a forward hook."""

    def __init__(self, kind: Literal["session", "gate"]) -> None:
        super().__init__()
        self.kind = kind

    def forward(self, values: Tensor) -> Tensor:
        return values
