"""DCMI: dual cross-domain recommendation with multi-channel interaction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from raysbr.data.batches import Batch, Clicks
from raysbr.data.protocol.folds import Cases, Catalogue
from raysbr.errors import InputError
from raysbr.models.base import NeuralModel, Scorer
from raysbr.models.cross_domain.dcmi_channels import (
    CrossAttention,
    Shortlist,
    divergence_losses,
)
from raysbr.models.layers.blocks import Fusion, GatedGnn, Readout
from raysbr.models.layers.contrast import contrastive_losses
from raysbr.models.layers.head import Candidates, Head, HeadScorer
from raysbr.models.layers.products import Linear
from raysbr.models.session.srgnn import GnnConfig
from raysbr.models.sharing import global_rows

DIRECTIONS = {"both": (0, 1), "first": (0,), "second": (1,)}
MOST_ATTENDED = 2**28  # about 6 GB in a training step
SCORED_AT_ONCE = 512


class DcmiConfig(GnnConfig):
    fewest_epochs: ClassVar[int] = 8  # Each domain's half learns from half of the cases.

    contrastive: bool = Field(default=True, description="the channel of common features")
    adversarial: bool = Field(default=True, description="the channel of specific features")
    attention: bool = Field(default=True, description="the channel of enhanced features")
    alpha: float = Field(default=0.1, ge=0, description="weight of the contrastive loss")
    beta: float = Field(default=0.1, ge=0, description="weight of the divergence loss")
    tau: float = Field(default=0.5, ge=0.001, description="temperature of the contrastive loss")
    divergence: Literal["adversarial", "literal"] = Field(
        default="adversarial", description="the paper's prose, or its formula"
    )
    candidates: int = Field(default=50, ge=2, description="items per domain in the divergence loss")
    fusion: Literal["bilinear", "max", "mean", "concat"] = Field(
        default="bilinear", description="of the channels"
    )
    direction: Literal["both", "first", "second"] = Field(
        default="both", description="the domains that are trained and scored"
    )

    @property
    def has_divergence(self) -> bool:
        # A domain that is only an input has no distribution over its items.
        return self.adversarial and self.beta > 0 and self.direction == "both"

    @property
    def fuses(self) -> bool:
        return self.contrastive or self.attention

    def unused(self, has_time: bool) -> set[str]:
        unused = super().unused(has_time)
        if not self.contrastive:
            unused |= {"alpha", "tau"}
        if not self.has_divergence:
            unused |= {"beta", "divergence", "candidates"}
        if not self.fuses:
            unused |= {"fusion"}
        return unused

    def effective(self, has_time: bool) -> Self:
        return super().effective(has_time).model_copy(update={"adversarial": self.has_divergence})


@dataclass(frozen=True)
class Encoded:
    clicks: Clicks
    states: Tensor  # per click
    session: Tensor  # per row: s_u

    def split(self, domain_rows: Sequence[slice]) -> list["Encoded"]:
        parts = [self.clicks.take(rows) for rows in domain_rows]
        states = self.states.split([len(part.item) for part in parts])
        sessions = self.session.split([part.rows for part in parts])
        return list(map(Encoded, parts, states, sessions))


class Tower(nn.Module):
    """One domain's encoder and, if the domain is scored, its channels and decoder."""

    def __init__(self, config: DcmiConfig, catalogue: Catalogue, scored: bool) -> None:
        super().__init__()
        dim, self.config = config.dim, config
        self.head = Head(config, catalogue, scored)
        self.gnn = GatedGnn(dim, config.steps)
        self.readout = Readout(dim) if scored or config.contrastive else None
        if not scored:
            return
        self.decode = Linear(2 * dim, dim, bias=False)
        if config.contrastive:
            self.common = Linear(2 * dim, 2 * dim, bias=False)
        if config.attention:
            self.attend = CrossAttention(dim)
            self.enhanced_readout = Readout(dim)
        if channels := config.contrastive + config.attention:
            self.fusion = Fusion(config.fusion, 2 * dim, channels, config.unit_fusion)

    def encode(self, clicks: Clicks) -> Encoded:
        states = self.gnn(self.head.embed_nodes(clicks), clicks.graph)
        if self.readout is None:
            return Encoded(clicks, states, states.new_empty(clicks.rows, 0))
        return Encoded(clicks, states, self.readout(states, clicks))

    def vectors(self, own: Encoded, other: Encoded | None) -> Tensor:
        if other is None:
            return self.decode(own.session)
        received = []
        if self.config.contrastive:
            received.append(self.common(other.session))
        if self.config.attention:
            enhanced = self.attend(own.states, own.clicks, other.states, other.clicks)
            received.append(self.enhanced_readout(enhanced, own.clicks))
        return self.decode(self.fusion(own.session, received, other.clicks.length > 0))


class Dcmi(NeuralModel):
    """Two session-graph encoders that inform each other through three channels."""

    Config = DcmiConfig
    config: DcmiConfig
    cross_domain = True

    def __init__(self, config: DcmiConfig, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        self.reads_other = config.contrastive or config.attention
        self.towers: dict[int, Tower] = {}
        for domain, catalogue in enumerate(catalogues):
            scored = domain in self.scored_domains
            if scored or self.reads_other:
                self.towers[domain] = Tower(config, catalogue, scored)
                self.add_module(f"tower{domain}", self.towers[domain])

    @classmethod
    def check_limits(cls, config: DcmiConfig, fitted: Callable[[], Cases]) -> None:
        """Attention pairs every click with each of the other domain's, in every dimension."""
        super().check_limits(config, fitted)
        per_pair = max(config.batch_size, SCORED_AT_ONCE) * config.dim
        if not config.attention or per_pair * config.max_length**2 <= MOST_ATTENDED:
            return
        first, second = (np.minimum(s.end - s.start, config.max_length) for s in fitted().streams)
        if (attended := per_pair * np.mean(first * second.astype(float))) > MOST_ATTENDED:
            raise InputError(
                f"DCMI's attention would hold {attended:,.0f} numbers for each batch of these "
                f"histories, and the limit is {MOST_ATTENDED:,}. "
                "Lower max_length, dim or batch_size"
            )

    @property
    def scored_domains(self) -> Sequence[int]:
        return DIRECTIONS[self.config.direction]

    def forward(self, batch: Batch) -> Tensor:
        crosses = self.reads_other or self.config.has_divergence
        encoded = [self._encode(batch, domain) for domain in (0, 1)] if crosses else []
        by_target = [side.split(batch.domain_rows) for side in encoded]
        losses, candidates = [], []
        for domain in self.scored_domains:
            tower, target = self.towers[domain], batch.own_targets(domain)
            own = by_target[domain][domain] if crosses else tower.encode(batch.own_clicks(domain))
            other = by_target[1 - domain][domain] if self.reads_other else None
            candidates.append(tower.head.candidates())
            vectors = tower.vectors(own, other)
            each = tower.head.loss(vectors, own.clicks, target, candidates[-1])
            losses.append(each.sum() / max(batch.global_counts[domain], 1))
        main = sum(losses[1:], losses[0])
        self.log_term("main", main)
        if self.config.contrastive or self.config.has_divergence:
            return main + self._auxiliary_loss(batch, encoded, candidates)
        return main

    def scorer(self, domain: int) -> Scorer:
        tower = self.towers[domain]

        def encode(batch: Batch) -> Tensor:
            other = self._encode(batch, 1 - domain) if self.reads_other else None
            return tower.vectors(self._encode(batch, domain), other)

        return HeadScorer(tower.head, domain, encode)

    def _encode(self, batch: Batch, domain: int) -> Encoded:
        return self.towers[domain].encode(batch.sides[domain])

    def _auxiliary_loss(
        self, batch: Batch, encoded: list[Encoded], candidates: list[Candidates]
    ) -> Tensor:
        config, (first, second) = self.config, encoded
        paired = (first.clicks.length > 0) & (second.clicks.length > 0)
        all_pairs = global_rows(paired.int(), batch).sum().clamp(min=1)
        total = first.session.new_zeros(())
        if config.contrastive:
            common = contrastive_losses(first.session, second.session, paired, batch, config.tau)
            common = (common * paired).sum()
            self.log_term("contrastive", common / all_pairs)
            total = total + config.alpha * common
        if config.has_divergence:
            pairs = np.count_nonzero(first.clicks.host_length * second.clicks.host_length)
            rows = paired.nonzero_static(size=int(pairs))[:, 0]
            size = min(config.candidates, *(len(each.vectors) for each in candidates))
            shortlists = [
                Shortlist(side.session.index_select(0, rows), tower.decode, tower.head, among, size)
                for side, tower, among in zip(
                    encoded, self.towers.values(), candidates, strict=True
                )
            ]
            specific = divergence_losses(shortlists[0], shortlists[1], config.divergence).sum()
            self.log_term("adversarial", specific / all_pairs)
            total = total + config.beta * specific
        return total / all_pairs
