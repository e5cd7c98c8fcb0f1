"""SR-GTM: a session graph, dwell time and a memory of other sessions."""

import math
from collections.abc import Sequence
from typing import Literal, Self

import torch
from pydantic import Field
from torch import Tensor, nn

from raysbr.data.batches import Batch, Clicks
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.layers.blocks import Fusion
from raysbr.models.layers.memory import MemoryConfig, SessionMemory
from raysbr.models.session.srgnn import GnnConfig, SrGnn

MAX_DWELL_SECONDS = 600
BUCKETS_PER_DOUBLING = 2
UNKNOWN_DWELL = int(math.log2(1 + MAX_DWELL_SECONDS) * BUCKETS_PER_DOUBLING) + 1


class SrGtmConfig(MemoryConfig, GnnConfig):
    positions: Literal["reverse", "forward", "none"] = Field(
        default="reverse", description="counted from the last click or from the first"
    )
    dwell: Literal["query", "weight", "none"] = Field(
        default="query", description="enters the memory's query, or weighs each click"
    )
    memory: bool = Field(default=True, description="read other sessions (OFEM)")
    fusion: Literal["gate", "max", "concat"] = Field(
        default="gate", description="of inner and outer"
    )

    @property
    def fuses(self) -> bool:
        return self.memory

    def unused(self, has_time: bool) -> set[str]:
        of_memory = {"memory_size", "neighbors", "intensity", "fusion"}
        return super().unused(has_time) | (set() if self.memory else of_memory)

    def effective(self, has_time: bool) -> Self:
        reaches_scores = has_time and (self.memory or self.dwell == "weight")
        config = super().effective(has_time)
        return config if reaches_scores else config.model_copy(update={"dwell": "none"})

    def notes(self, has_time: bool) -> list[str]:
        if has_time or self.dwell == "none":
            return []
        return ["The data has no timestamps, so SR-GTM runs without dwell time."]


def dwell_buckets(clicks: Clicks) -> Tensor:
    """Log-scale buckets. The last click's dwell is in the future, so it gets the others' mean."""
    if clicks.time is None:
        return torch.full_like(clicks.item, UNKNOWN_DWELL)
    seconds = clicks.dwell_seconds().clamp_(0, MAX_DWELL_SECONDS)
    others = (clicks.length - 1)[clicks.owner]
    mean = clicks.sum(seconds)[clicks.owner] / others.clamp(min=1)
    seconds = torch.where(clicks.back == 0, mean, seconds)
    bucket = (torch.log2(1 + seconds) * BUCKETS_PER_DOUBLING).long()
    return bucket.masked_fill_(others == 0, UNKNOWN_DWELL)


class SrGtm(SrGnn):
    """SR-GNN with positions, dwell time and a memory of recent sessions."""

    Config = SrGtmConfig
    config: SrGtmConfig

    def __init__(
        self, config: SrGtmConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        self.dwell = config.effective(has_time).dwell
        if config.positions != "none":
            self.positions = nn.Parameter(torch.empty(config.max_length, config.dim))
        if self.dwell == "query":
            self.dwell_embeddings = nn.Parameter(torch.empty(UNKNOWN_DWELL + 1, config.dim))
        elif self.dwell == "weight":
            self.dwell_log_weight = nn.Parameter(torch.zeros(UNKNOWN_DWELL + 1))
        if config.memory:
            self.memory = SessionMemory(config)
            self.fusion = Fusion(config.fusion, config.dim, 1, config.unit_fusion)

    def encode(self, batch: Batch) -> Tensor:
        clicks = batch.clicks
        states = self.states(clicks)
        if self.dwell == "weight":
            weight = self.dwell_log_weight.exp()
            states = states * weight.index_select(0, dwell_buckets(clicks))[:, None]
        if self.config.positions != "none":
            place = clicks.back if self.config.positions == "reverse" else clicks.position
            states = states + self.positions.index_select(0, place)
        inner = query = self.project(self.readout(states, clicks))
        if not self.config.memory:
            return inner
        if self.dwell == "query":
            timed = states + self.dwell_embeddings.index_select(0, dwell_buckets(clicks))
            query = self.project(self.readout(timed, clicks))
        outer, found = self.memory(query, batch)
        return self.fusion(inner, [outer], found)

    def after_step(self) -> None:
        if self.config.memory:
            self.memory.commit()
