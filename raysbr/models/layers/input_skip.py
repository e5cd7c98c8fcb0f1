"""A path from the input's own embeddings to the session vector, around the encoder.

With few clicks for each item, an encoder does not learn to pass its input through. The idea is
CORE's (Hou et al., 2022).
"""

import torch
from torch import Tensor, nn

from raysbr.data.batches import Clicks
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.fused.own_items import RecencySum
from raysbr.models.layers.kernels import unit
from raysbr.models.layers.speed import is_fused


class InputSkip(nn.Module):
    def __init__(self, config: NeuralConfig) -> None:
        super().__init__()
        self.by_cosine = config.scoring == "cosine"
        # A click starts with the weight 1 / (1 + clicks after it).
        self.log_weight = nn.Parameter(-torch.arange(config.max_length).float().log1p())
        self.log_encoder_weight = nn.Parameter(torch.zeros(1))

    def forward(self, encoded: Tensor, embeddings: Tensor, clicks: Clicks) -> Tensor:
        """`embeddings` are those of `clicks.distinct`."""
        if is_fused(embeddings):
            skipped = RecencySum.apply(self.log_weight, embeddings, clicks)
        else:
            weight = clicks.softmax(self.log_weight.index_select(0, clicks.back))
            skipped = clicks.sum(weight[:, None] * embeddings.index_select(0, clicks.graph.node))
        if self.by_cosine:  # Lengths are free there, so either part could drown the other.
            skipped, encoded = unit(skipped), unit(encoded)
        return torch.addcmul(skipped, encoded, self.log_encoder_weight.exp())
