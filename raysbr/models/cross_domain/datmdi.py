"""DAT-MDI (Chen et al., 2021), built from its abstract."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn

from raysbr.data.batches import Batch, Clicks
from raysbr.data.protocol.folds import Cases, Catalogue
from raysbr.models.base import CrossDomainEncoder
from raysbr.models.counting.sessions import Sessions
from raysbr.models.cross_domain.item_graph import ItemGraph
from raysbr.models.layers.blocks import Fusion, GatedGnn, Gru, GruCell, Readout
from raysbr.models.layers.head import Head
from raysbr.models.layers.kernels import MASKED
from raysbr.models.layers.products import Linear
from raysbr.models.session.srgnn import GnnConfig


class DatMdiConfig(GnnConfig):
    neighbors: int = Field(default=8, ge=1, le=1000, description="per item in the global graph")
    window: int = Field(default=3, ge=1, le=100, description="clicks apart that make an edge")
    slots: int = Field(default=4, ge=1, le=64, description="of the transfer")
    rounds: int = Field(default=2, ge=1, le=10, description="of slot attention")

    @property
    def fuses(self) -> bool:
        return True


class GlobalGnn(nn.Module):
    """Each click attends to its item's neighbours over all users, as its input's mean suggests."""

    def __init__(self, config: DatMdiConfig, items: int) -> None:
        super().__init__()
        self.graph = ItemGraph(items, config.neighbors)
        self.query = Linear(config.dim, config.dim)
        self.trust = nn.Parameter(torch.ones(()))
        self.join = Linear(2 * config.dim, config.dim)

    def forward(self, items: Tensor, clicks: Clicks, user: Tensor, head: Head) -> Tensor:
        neighbor, weight, _ = self.graph(clicks.item, clicks.spread(user))
        others = head.look_up(neighbor)
        query = clicks.spread(self.query(clicks.mean(items)))
        logits = (others @ query[..., None])[..., 0] + self.trust * weight.log1p()
        share = logits.masked_fill(weight == 0, MASKED).softmax(1) * (weight > 0)
        return self.join(torch.cat([items, (share[:, None] @ others)[:, 0]], dim=1)).tanh()


class Tower(nn.Module):
    """One domain's three views of each click, joined by attention."""

    def __init__(self, config: DatMdiConfig, items: int) -> None:
        super().__init__()
        dim = config.dim
        self.session_gnn = GatedGnn(dim, config.steps)
        self.global_gnn = GlobalGnn(config, items)
        self.gru = Gru(dim, dim)
        self.weigh_view = Linear(dim, 1, bias=False)
        self.readout = Readout(dim)
        self.project = Linear(2 * dim, dim)
        self.fusion = Fusion("gate", dim, 1, config.unit_fusion)

    def forward(self, clicks: Clicks, user: Tensor, head: Head) -> tuple[Tensor, Tensor]:
        """Each click's state, and each row's vector."""
        nodes = head.embed_nodes(clicks)
        items = nodes.index_select(0, clicks.graph.node)
        views = [
            self.session_gnn(nodes, clicks.graph),
            self.global_gnn(items, clicks, user, head),
            self.gru(items, clicks),
        ]
        stacked = torch.stack(views)
        states = (self.weigh_view(stacked).softmax(0) * stacked).sum(0)
        return states, self.project(self.readout(states, clicks))


class SlotTransfer(nn.Module):
    """Slots compete for one domain's clicks, and the other domain's vector then reads them."""

    def __init__(self, config: DatMdiConfig) -> None:
        super().__init__()
        dim, self.rounds = config.dim, config.rounds
        self.slots = nn.Parameter(torch.empty(config.slots, dim))
        self.query = Linear(dim, dim, bias=False)
        self.update = GruCell(dim, dim)
        self.mapping = nn.Parameter(torch.empty(dim, dim))  # its transpose maps the other way

    def forward(self, own: Tensor, sent: Tensor, present: Tensor, domain: int) -> Tensor:
        """`sent` is the other domain's vectors by row, of which `present` tells the real ones."""
        slots = self.slots.expand(len(own), -1, -1)
        for _ in range(self.rounds):
            claim = (self.query(slots) @ sent.mT).softmax(1) * present.mT
            slots = self.update(claim @ sent / claim.sum(2, keepdim=True).clamp(min=1e-6), slots)
        mapped = slots @ (self.mapping if domain else self.mapping.T)
        return ((mapped @ own[..., None]).softmax(1) * mapped).sum(1)


class DatMdi(CrossDomainEncoder):
    """Session graph, global graph and GRU in each domain, with slot attention between the two."""

    Config = DatMdiConfig
    counts_items = True

    def __init__(
        self, config: DatMdiConfig, catalogues: Sequence[Catalogue], has_time: bool
    ) -> None:
        super().__init__(config, catalogues, has_time)
        self.towers = [Tower(config, len(catalogue)) for catalogue in catalogues]
        self.registered_towers = nn.ModuleList(self.towers)
        self.transfer = SlotTransfer(config)

    def read_fitted(self, cases: Cases) -> None:
        for tower, stream, known in zip(self.towers, cases.streams, self.catalogues, strict=True):
            sessions = Sessions.of(stream, len(known))
            tower.global_gnn.graph.count(len(sessions.age), partial(self._nearby, sessions))

    def _nearby(self, sessions: Sessions, counted: NDArray[np.float32]) -> sparse.csr_array:
        later = sum(sessions.followers(d, counted) for d in range(1, self.config.window + 1))
        return sparse.csr_array(later) + sparse.csr_array(later).T

    def encode(self, batch: Batch) -> list[Tensor]:
        encoded = [
            tower(side, batch.group, head)
            for tower, side, head in zip(self.towers, batch.sides, self.heads, strict=True)
        ]
        vectors = []
        for domain, rows in enumerate(batch.domain_rows):
            own, (states, session) = encoded[domain][1][rows], encoded[1 - domain]
            side = batch.sides[1 - domain]
            other = side.take(rows)
            states = states[side.span(rows)]
            sent = torch.cat([session[rows, None], other.pad(states)], dim=1)
            present = torch.arange(sent.shape[1], device=own.device) <= other.length[:, None]
            received = self.transfer(own, sent, present[..., None], domain)
            vectors.append(self.towers[domain].fusion(own, [received], other.length > 0))
        return vectors
