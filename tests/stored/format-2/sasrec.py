"""SASRec (Kang and McAuley, 2018) as a model of your own: `raysbr sweep sasrec.py:SasRec`."""

import torch
from pydantic import Field
from torch import Tensor, nn

from raysbr.data.batches import Batch
from raysbr.models.base import EncoderModel
from raysbr.models.config import NeuralConfig


class SasRecConfig(NeuralConfig):
    layers: int = Field(default=1, ge=1, description="self-attention blocks")
    heads: int = Field(default=2, ge=1, description="must divide dim")
    positions: bool = Field(default=True, description="learned, counted from the last click")


class SasRec(EncoderModel):
    """Causal self-attention over the clicks. The last click's state scores the items."""

    Config = SasRecConfig

    def __init__(self, config: SasRecConfig, catalogues: list, has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        dim = config.dim
        # Create only the parameters that this config uses, or DDP fails on the others.
        self.positions = nn.Embedding(config.max_length, dim) if config.positions else None
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(dim, config.heads, dim, dropout=0, batch_first=True)
            for _ in range(config.layers)
        )

    def encode(self, batch: Batch) -> Tensor:
        clicks = batch.clicks
        states = self.head.embed_clicks(clicks)
        if self.positions is not None:
            states = states + self.positions(clicks.back)
        # Batches are packed. Padding on the right is harmless, since no click looks ahead.
        padded = clicks.pad(states)
        longest = padded.shape[1]
        ahead = torch.ones(longest, longest, dtype=torch.bool, device=states.device).triu(1)
        for block in self.blocks:
            padded = block(padded, ahead, is_causal=True)
        return clicks.last(clicks.unpad(padded))
