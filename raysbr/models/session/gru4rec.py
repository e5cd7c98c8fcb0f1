"""GRU4Rec (Hidasi et al., 2016; Hidasi and Karatzoglou, 2018)."""

from collections.abc import Sequence

from pydantic import Field
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.base import EncoderModel
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.blocks import Gru
from raysbr.models.layers.kernels import dropout


class RecurrentConfig(NeuralConfig):
    state_dropout: float = Field(default=0.1, ge=0, lt=1, description="on the session's state")


class Gru4Rec(EncoderModel):
    """A GRU whose last state scores the same embeddings that it reads."""

    Config = RecurrentConfig

    def __init__(
        self, config: RecurrentConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        self.gru = Gru(config.dim, config.dim)

    def encode(self, batch: Batch) -> Tensor:
        clicks = batch.clicks
        last = clicks.last(self.gru(self.head.embed_clicks(clicks), clicks))
        return dropout(last, self.config.state_dropout, self.training)
