"""DDGHM (Zheng et al., 2022), built from descriptions of it."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from raysbr.data.batches import Batch, Clicks
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.base import CrossDomainEncoder
from raysbr.models.config import NeuralConfig
from raysbr.models.cross_domain.dynamic_graph import DynamicGraph
from raysbr.models.cross_domain.merged import UNTIMED_NOTE, Merged
from raysbr.models.layers.blocks import Readout
from raysbr.models.layers.contrast import contrastive_losses
from raysbr.models.layers.head import Head
from raysbr.models.layers.kernels import unit
from raysbr.models.layers.products import Linear

IMPOSTORS = 64  # items drawn per step to estimate a target's rank


class DdghmConfig(NeuralConfig):
    alpha: float = Field(default=0.5, ge=0, description="weight of the contrastive loss")
    tau: float = Field(default=0.5, ge=0.001, description="temperature of the contrastive loss")
    mask_rate: float = Field(default=0.3, gt=0, lt=1, description="of clicks, in the second view")
    beta: float = Field(default=0.05, ge=0, description="weight of the margin loss")
    margin: float = Field(default=1.5, ge=0, description="in squared distance of unit vectors")

    def unused(self, has_time: bool) -> set[str]:
        unused = super().unused(has_time) | (set() if self.alpha else {"tau", "mask_rate"})
        return unused | (set() if self.beta else {"margin"})

    def notes(self, has_time: bool) -> list[str]:
        return [] if has_time else [UNTIMED_NOTE.format("DDGHM")]


class Tower(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.graph = DynamicGraph(dim, gated=True)
        self.readout = Readout(dim)
        self.project = Linear(4 * dim, dim)


class Ddghm(CrossDomainEncoder):
    """Dynamic graphs of each domain and of both, with a margin loss and a contrastive one.

    States have a dimension for views: the input and, in training, a copy with masked clicks.
    """

    Config = DdghmConfig
    config: DdghmConfig
    merges_domains = True

    def __init__(
        self, config: DdghmConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        self.global_graph = DynamicGraph(config.dim, gated=False)
        self.global_readout = Readout(config.dim)
        self.query = Linear(config.dim, config.dim)
        self.towers = [Tower(config.dim) for _ in catalogues]
        self.registered_towers = nn.ModuleList(self.towers)
        if config.alpha:
            self.mask = nn.Parameter(torch.empty(1, config.dim))

    def encode(self, batch: Batch) -> list[Tensor]:
        return [views[:, 0] for views in self._encode_views(batch, masked=False)]

    def forward(self, batch: Batch) -> Tensor:
        config = self.config
        views = self._encode_views(batch, masked=config.alpha > 0)
        vectors = [each[:, 0] for each in views]
        loss = self.head_loss(batch, vectors)
        self.log_term("main", loss)
        if config.beta:
            margins = [
                margin_losses(vectors[domain], batch.own_targets(domain), head, config.margin)
                for domain, head in enumerate(self.heads)
            ]
            margin = batch.sum_of_domain_means(margins)
            self.log_term("margin", margin)
            loss = loss + config.beta * margin
        if config.alpha:
            clean, masked = torch.cat(views).unbind(1)
            every = torch.ones_like(batch.group, dtype=torch.bool)
            contrast = contrastive_losses(clean, masked, every, batch, config.tau)
            self.log_term("contrastive", contrast.sum() / batch.global_rows)
            loss = loss + config.alpha * contrast.sum() / batch.global_rows
        return loss

    def _encode_views(self, batch: Batch, masked: bool) -> list[Tensor]:
        merged = Merged.of(batch.sides)
        items = [
            self._views(head.embed_clicks(side), masked)
            for head, side in zip(self.heads, batch.sides, strict=True)
        ]
        arrived, final = self.global_graph(merged.join(items), merged.clicks)
        whole = _read_out(self.global_readout, final, merged.clicks)
        offers, vectors = merged.part(self._attend_so_far(arrived, merged.clicks)), []
        for domain, (tower, rows) in enumerate(zip(self.towers, batch.domain_rows, strict=True)):
            own, span = batch.own_clicks(domain), batch.sides[domain].span(rows)
            _, states = tower.graph(items[domain][span], own, offers[domain][span])
            local = _read_out(tower.readout, states, own)
            vectors.append(tower.project(torch.cat([local, whole[rows]], dim=2)))
        return vectors

    def _views(self, items: Tensor, masked: bool) -> Tensor:
        if not masked:
            return items[:, None]
        hidden = torch.rand(len(items), 1, device=items.device) < self.config.mask_rate
        return torch.stack([items, torch.where(hidden, self.mask, items)], dim=1)

    def _attend_so_far(self, states: Tensor, clicks: Clicks) -> Tensor:
        """What the merged graph offers each click: attention over it and the clicks before it."""
        queries, keys = (clicks.pad(each).transpose(1, 2) for each in (self.query(states), states))
        offers = F.scaled_dot_product_attention(queries, keys, keys, is_causal=True, scale=1)
        return clicks.unpad(offers.transpose(1, 2))


def _read_out(readout: Readout, states: Tensor, clicks: Clicks) -> Tensor:
    return torch.stack([readout(view, clicks) for view in states.unbind(1)], dim=1)


def margin_losses(vectors: Tensor, target: Tensor, head: Head, margin: float) -> Tensor:
    """Per row, the nearest impostor's violation, times the log of the target's estimated rank."""
    drawn = torch.randint(len(head.items), (IMPOSTORS,), generator=head.generator).to(target.device)
    sessions = unit(vectors)
    of_target = (sessions * unit(head.items(target))).sum(1, keepdim=True)
    # The squared distance of two unit vectors is 2 - 2 cos.
    violation = (margin + 2 * (sessions @ unit(head.items(drawn)).T - of_target)).relu()
    violation = violation * (drawn != target[:, None])
    rank = (violation > 0).sum(1) * (len(head.items) / IMPOSTORS)
    return rank.log1p() * violation.amax(1)
