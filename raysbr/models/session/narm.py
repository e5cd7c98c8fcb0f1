"""NARM (Li et al., 2017)."""

from collections.abc import Sequence

from pydantic import Field
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.base import EncoderModel
from raysbr.models.layers.blocks import Gru, Readout
from raysbr.models.layers.kernels import dropout
from raysbr.models.layers.products import Linear
from raysbr.models.session.gru4rec import RecurrentConfig


class NarmConfig(RecurrentConfig):
    width: int = Field(default=1, ge=1, le=8, description="of the GRU's state, in multiples of dim")


class Narm(EncoderModel):
    """A GRU's last state and an attention sum of its states, scored bilinearly."""

    Config = NarmConfig

    def __init__(self, config: NarmConfig, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        hidden = config.width * config.dim
        self.gru = Gru(config.dim, hidden)
        self.readout = Readout(hidden)
        self.project = Linear(2 * hidden, config.dim, bias=False)

    def encode(self, batch: Batch) -> Tensor:
        clicks = batch.clicks
        joined = self.readout(self.gru(self.head.embed_clicks(clicks), clicks), clicks)
        return self.project(dropout(joined, self.config.state_dropout, self.training))
