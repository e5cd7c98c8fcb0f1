"""SR-GNN (Wu et al., 2019)."""

from collections.abc import Sequence

from pydantic import Field
from torch import Tensor

from raysbr.data.batches import Batch, Clicks
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.base import EncoderModel
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.blocks import GatedGnn, Readout
from raysbr.models.layers.products import Linear


class GnnConfig(NeuralConfig):
    steps: int = Field(default=1, ge=0, le=10, description="of the gated GNN; 0 leaves it out")


class SrGnn(EncoderModel):
    """A gated GNN over the session graph, with an attention readout."""

    Config = GnnConfig

    def __init__(self, config: GnnConfig, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        self.gnn = GatedGnn(config.dim, config.steps)
        self.readout = Readout(config.dim)
        self.project = Linear(2 * config.dim, config.dim)

    def states(self, clicks: Clicks) -> Tensor:
        return self.gnn(self.head.embed_nodes(clicks), clicks.graph)

    def encode(self, batch: Batch) -> Tensor:
        return self.project(self.readout(self.states(batch.clicks), batch.clicks))
