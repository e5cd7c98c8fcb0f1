"""MIFN (Ma et al., 2022), built from descriptions of it."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn

from raysbr.data.batches import Batch, Clicks
from raysbr.data.protocol.folds import Cases, Catalogue, Stream
from raysbr.data.reading.triples import digest_of, read_triples
from raysbr.errors import InputError
from raysbr.models.base import CrossDomainEncoder, Scorer
from raysbr.models.config import NeuralConfig
from raysbr.models.counting.sessions import Sessions, cooccurrence_bytes
from raysbr.models.cross_domain.item_graph import ItemGraph
from raysbr.models.cross_domain.knowledge_graph import item_links
from raysbr.models.cross_domain.merged import UNTIMED_NOTE, Merged
from raysbr.models.cross_domain.mifn_decoder import GraphChoice, GraphDecoder, Subgraph
from raysbr.models.layers.blocks import Gru
from raysbr.models.layers.gru_kernels import gru_steps
from raysbr.models.layers.kernels import MASKED
from raysbr.models.layers.products import Linear

SHRINKAGE = 5.0  # users added to each item's, so that one shared user is no strong edge
OPEN = 30.0  # a gate's input at which its sigmoid is 1


class MifnConfig(NeuralConfig):
    graph: str = Field(default="", description="a head,relation,tail file; else co-occurrence")
    graph_sha256: str = Field(default="", description="of that file; filled in for you")
    neighbors: int = Field(default=10, ge=1, le=1000, description="per click in each domain")
    entities: int = Field(default=200, ge=4, description="the most in a subgraph")

    @property
    def seeds(self) -> int:
        """The latest clicks of each domain that the subgraph grows from."""
        return min(max(self.entities // (4 * self.neighbors), 1), self.max_length)

    def pinned(self) -> Self:
        if not self.graph:
            return self.model_copy(update={"graph_sha256": ""})
        path = Path(self.graph).expanduser().resolve()
        read_triples(path)
        return self.model_copy(update={"graph": str(path), "graph_sha256": digest_of(path)})

    def notes(self, has_time: bool) -> list[str]:
        source = Path(self.graph).name or "co-occurrence in the fitted period"
        untimed = [] if has_time else [UNTIMED_NOTE.format("MIFN")]
        return [f"MIFN's graph is {source}.", *untimed]


class TransferUnit(nn.Module):
    """Carries one domain's states to the other, through a gate that sees the receiver's state."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.from_sender = Linear(dim, 2 * dim)
        self.from_receiver = Linear(dim, dim, bias=False)
        self.from_carried = Linear(dim, 2 * dim, bias=False)
        self.gru = Gru(dim, dim)

    def forward(self, sent: Tensor, receiver: Tensor, clicks: Clicks) -> Tensor:
        gate, fresh = self.from_sender(sent).chunk(2, dim=1)
        # The unit is a GRU cell whose reset gate stays open.
        mapped = [torch.full_like(gate, OPEN), gate + self.from_receiver(receiver), fresh]
        weight = F.pad(self.from_carried.weight, (0, 0, sent.shape[1], 0))
        steps, no_bias = clicks.steps, weight.new_zeros(len(weight))
        carried = gru_steps(torch.cat(mapped, dim=1)[steps.order], weight, no_bias, steps.sizes)
        return clicks.last(self.gru(steps.restore(carried), clicks))


class Mifn(CrossDomainEncoder):
    """GRUs joined by a transfer unit, and a switch between their decoder and one over a graph."""

    Config = MifnConfig
    counts_items = True
    config: MifnConfig
    merges_domains = True

    def __init__(self, config: MifnConfig, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        dim = config.dim
        self.grus = nn.ModuleList(Gru(dim, dim) for _ in catalogues)
        self.transfers = nn.ModuleList(TransferUnit(dim) for _ in catalogues)
        self.project = nn.ModuleList(Linear(2 * dim, dim) for _ in catalogues)
        self.decoders = nn.ModuleList(GraphDecoder(dim, config.seeds, d) for d in (0, 1))
        self.graphs = {
            (source, sink): ItemGraph(len(catalogues[source]), config.neighbors)
            for source, sink in product((0, 1), repeat=2)
        }
        self.registered_graphs = nn.ModuleList(self.graphs.values())

    @classmethod
    def bytes_needed(cls, config: MifnConfig, items: int, fitted: Stream) -> int:
        graph = 0 if config.graph else cooccurrence_bytes(items, fitted)
        return super().bytes_needed(config, items, fitted) + graph

    def read_fitted(self, cases: Cases) -> None:
        if self.config.graph:
            path = Path(self.config.graph)
            if self.config.graph_sha256 not in ("", digest_of(path)):
                raise InputError(f"{path} has changed since the experiment began")
            links = item_links(read_triples(path), self.catalogues, self.config.neighbors)
            for pair, graph in self.graphs.items():
                graph.take(*links[pair])
            return
        sizes = map(len, self.catalogues)
        holders = [each.incidence() for each in map(Sessions.of, cases.streams, sizes)]
        for (source, sink), graph in self.graphs.items():
            graph.count(holders[0].shape[0], partial(_cosines, holders[source], holders[sink]))

    def encode(self, batch: Batch) -> list[Tensor]:
        merged = Merged.of(batch.sides)
        states = [
            gru(head.embed_clicks(side), side)
            for gru, head, side in zip(self.grus, self.heads, batch.sides, strict=True)
        ]
        places, vectors = merged.part(merged.clicks.position), []
        for domain, rows in enumerate(batch.domain_rows):
            own, other = batch.sides[domain], batch.sides[1 - domain]
            span, sender = other.span(rows), other.take(rows)
            # For each of the other domain's clicks, the state that this domain had then.
            earlier = (places[1 - domain] - other.position)[span]
            latest = (other.spread(own.end - own.length)[span] + earlier) * (earlier > 0)
            receiver = F.pad(states[domain], (0, 0, 1, 0)).index_select(0, latest)
            received = self.transfers[domain](states[1 - domain][span], receiver, sender)
            joined = torch.cat([own.last(states[domain])[rows], received], dim=1)
            vectors.append(self.project[domain](joined))
        return vectors

    def forward(self, batch: Batch) -> Tensor:
        losses = []
        for domain, (head, vectors) in enumerate(zip(self.heads, self.encode(batch), strict=True)):
            target, choice = batch.own_targets(domain), self._choose(batch, domain, vectors)
            clicks, candidates = batch.own_clicks(domain), head.candidates()
            by_sequence, mean = head.log_probabilities(vectors, clicks, target, candidates)
            by_graph = choice.log_p.masked_fill(choice.item != target[:, None], MASKED).logsumexp(1)
            mixed = torch.logaddexp(choice.log_sequence + by_sequence, by_graph)
            losses.append(head.smoothed(mixed, choice.log_sequence + mean))
        return batch.sum_of_domain_means(losses)

    def scorer(self, domain: int) -> Scorer:
        head = self.heads[domain]
        items = head.all_items()

        def score(batch: Batch) -> Tensor:
            vectors = self.encode(batch)[domain]
            choice = self._choose(batch, domain, vectors)
            by_sequence = head.scores(vectors, batch.sides[domain], items).log_softmax(1)
            by_graph = torch.zeros_like(by_sequence).scatter_add_(
                1, choice.item, choice.log_p.exp()
            )
            return torch.logaddexp(choice.log_sequence[:, None] + by_sequence, by_graph.log())

        return score

    def _choose(self, batch: Batch, domain: int, vectors: Tensor) -> GraphChoice:
        rows, subgraphs = batch.domain_rows[domain], []
        back = torch.arange(self.config.seeds, device=vectors.device)
        for source, side in enumerate(batch.sides):
            present = back < side.length[rows, None]
            seed = F.pad(side.item, (1, 0))[(side.end[rows, None] - back) * present]
            found = [self.graphs[source, sink](seed, batch.group[rows, None]) for sink in (0, 1)]
            item, weight, relation = zip(*found, strict=True)
            subgraph = Subgraph(
                seed=self.heads[source].look_up(seed) * present[..., None],
                item=item,
                entity=[head.look_up(each) for head, each in zip(self.heads, item, strict=True)],
                weight=[each * present[..., None] for each in weight],
                relation=relation,
            )
            subgraphs.append(subgraph)
        return self.decoders[domain](vectors, subgraphs)


def _cosines(
    source: sparse.csr_array, sink: sparse.csr_array, counted: NDArray[np.float32]
) -> sparse.csr_array:
    scaled = [
        sparse.diags_array(counted)
        @ each
        @ sparse.diags_array((counted @ each + SHRINKAGE) ** -0.5)
        for each in (source, sink)
    ]
    cosines = scaled[0].T @ scaled[1]
    return cosines - sparse.diags_array(cosines.diagonal()) if source is sink else cosines
