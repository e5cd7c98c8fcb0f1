"""FPMC (Rendle et al., 2010), without its user term."""

from collections.abc import Sequence

from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.base import EncoderModel
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.head import Head


class Fpmc(EncoderModel):
    """Factorised transitions from the last click to the next."""

    def __init__(
        self, config: NeuralConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        self.source = Head(config, catalogues[0], scores=False)

    def encode(self, batch: Batch) -> Tensor:
        clicks = batch.clicks
        return self.source.embed(clicks.last(clicks.item[:, None])[:, 0])
