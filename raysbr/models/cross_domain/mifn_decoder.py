"""MIFN's knowledge transfer, its decoder over a subgraph, and the switch between decoders."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raysbr.models.cross_domain.knowledge_graph import RELATIONS
from raysbr.models.layers.kernels import MASKED, unit
from raysbr.models.layers.products import Linear


@dataclass(frozen=True)
class Subgraph:
    """One domain's latest clicks and their neighbours in each domain, by row, seed and place."""

    seed: Tensor  # embeddings, zero where the input is shorter
    item: Sequence[Tensor]
    entity: Sequence[Tensor]  # embeddings
    weight: Sequence[Tensor]  # 0 in an empty place
    relation: Sequence[Tensor]


@dataclass(frozen=True)
class GraphChoice:
    item: Tensor  # per row and place; an item may have several places
    log_p: Tensor  # that the graph decoder is chosen, and picks this place
    log_sequence: Tensor  # per row: that the sequence decoder is chosen


class GraphDecoder(nn.Module):
    def __init__(self, dim: int, seeds: int, domain: int) -> None:
        super().__init__()
        self.domain = domain
        self.from_session = Linear(dim, 3 * dim)
        self.from_seed = Linear(dim, 2 * dim)
        self.inside, self.across = (Linear(dim, dim, bias=False) for _ in range(2))
        self.query = Linear(dim, dim, bias=False)
        self.switch = Linear(2 * dim, 1)
        self.trust = nn.Parameter(torch.ones(()))
        self.by_relation = nn.Parameter(torch.zeros(RELATIONS))
        self.by_seed = nn.Parameter(torch.zeros(2 * seeds))

    def forward(self, vectors: Tensor, subgraphs: Sequence[Subgraph]) -> GraphChoice:
        session, own = unit(vectors), self.domain
        attends, gates, asks = self.from_session(session)[:, None].chunk(3, dim=2)
        seeds, logits = [], []
        for source, graph in enumerate(subgraphs):
            priors = list(map(self._prior, graph.weight, graph.relation))
            heard = [
                _weighted((_products(entity, attends) + prior).softmax(2) * (weight > 0), entity)
                for entity, prior, weight in zip(graph.entity, priors, graph.weight, strict=True)
            ]
            state, gate = self.from_seed(graph.seed).chunk(2, dim=2)
            inside, across = self.inside(heard[source]), self.across(heard[1 - source])
            seeds.append((state + torch.lerp(across, inside, (gate + gates).sigmoid())).tanh())
            logits.append(_products(graph.entity[own], self.query(seeds[-1]) + asks) + priors[own])
        logit = (torch.cat(logits, dim=1) + self.by_seed[:, None]).flatten(1)
        switch = self.switch(torch.cat([session, torch.cat(seeds, dim=1).mean(1)], dim=1))
        switch = switch.masked_fill(logit.amax(1, keepdim=True) < MASKED / 2, MASKED)
        item = torch.cat([graph.item[own] for graph in subgraphs], dim=1).flatten(1)
        log_p = F.logsigmoid(switch) + logit.log_softmax(1)
        return GraphChoice(item, log_p, F.logsigmoid(-switch)[:, 0])

    def _prior(self, weight: Tensor, relation: Tensor) -> Tensor:
        by_relation = self.by_relation.index_select(0, relation.flatten()).view_as(weight)
        prior = self.trust * weight.clamp(min=1e-6).log() + by_relation
        return prior.masked_fill(weight == 0, MASKED)


def _products(entity: Tensor, query: Tensor) -> Tensor:
    return (entity * query[..., None, :]).sum(3)


def _weighted(share: Tensor, entity: Tensor) -> Tensor:
    return (share[..., None] * entity).sum(2)
