"""NISER+ (Gupta et al., 2019)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.session.srgnn import GnnConfig, SrGnn


class Niser(SrGnn):
    """SR-GNN with unit-length vectors, dropout and positions counted from the first click."""

    def __init__(self, config: GnnConfig, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        self.positions = nn.Parameter(torch.empty(config.max_length, config.dim))

    def encode(self, batch: Batch) -> Tensor:
        clicks = batch.clicks
        states = self.states(clicks) + self.positions.index_select(0, clicks.position)
        return self.project(self.readout(states, clicks))
