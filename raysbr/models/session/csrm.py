"""CSRM (Wang et al., 2019)."""

from collections.abc import Sequence

from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.layers.blocks import Fusion
from raysbr.models.layers.memory import MemoryConfig, SessionMemory
from raysbr.models.session.narm import Narm, NarmConfig


class CsrmConfig(MemoryConfig, NarmConfig):
    pass


class Csrm(Narm):
    """NARM, gated with the nearest of a memory of recent sessions."""

    Config = CsrmConfig

    def __init__(self, config: CsrmConfig, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        self.memory = SessionMemory(config)
        self.fusion = Fusion("gate", config.dim, 1, config.unit_fusion)

    def encode(self, batch: Batch) -> Tensor:
        inner = super().encode(batch)
        outer, found = self.memory(inner, batch)
        return self.fusion(inner, [outer], found)

    def after_step(self) -> None:
        self.memory.commit()
