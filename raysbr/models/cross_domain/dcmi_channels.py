"""DCMI's attention and divergence between domains. Equation numbers are the paper's."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raysbr.data.batches import Clicks, unpack
from raysbr.models.layers.fused.cross_attention import LARGEST_EXPONENT, LEAK, Attend
from raysbr.models.layers.head import Candidates, Head
from raysbr.models.layers.kernels import (
    chosen_products,
    top_indices,
    unit,
    weighted_sum,
)
from raysbr.models.layers.products import Linear, linear, rough_products
from raysbr.models.layers.speed import is_fused

PERTURBATION = 0.1  # of the length of the perturbed vector


class CrossAttention(nn.Module):
    """Eq. 13: each click attends to the other domain's clicks, separately in each dimension."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.multiplied = Linear(dim, dim, bias=False)
        self.added = Linear(dim, dim, bias=False)

    def forward(
        self, states: Tensor, clicks: Clicks, other_states: Tensor, other: Clicks
    ) -> Tensor:
        """`sum_j softmax_j(e) e`, for `e = LeakyReLU(states_i * factor_j + term_j)`."""
        both = torch.cat([self.multiplied.weight, self.added.weight])
        maps = linear(other_states, both).unflatten(1, (2, -1))
        if is_fused(states):
            return Attend.apply(states, clicks.owner, maps, other.end)
        pairs = int(clicks.host_length.astype(int) @ other.host_length)
        mine, place = unpack(clicks.spread(other.length), pairs)
        theirs = clicks.spread(other.end - other.length).index_select(0, mine) + place
        factor, term = maps.index_select(0, theirs).unbind(1)
        energy = F.leaky_relu(
            torch.addcmul(term, states.index_select(0, mine), factor + 1), float(LEAK)
        )
        weight = (energy - (energy.detach() - float(LARGEST_EXPONENT)).relu()).exp()
        total = torch.zeros_like(states).index_add(0, mine, weight).clamp(min=1e-12)
        return torch.zeros_like(states).index_add(0, mine, weight * energy) / total


class Shortlist:
    """One domain's top candidates for each row, as its encoder sees them."""

    def __init__(
        self, session: Tensor, decode: nn.Linear, head: Head, candidates: Candidates, size: int
    ) -> None:
        self.session, self.decode, self.head = session, decode, head
        self.query, self.table = head.query(decode(session)), candidates.vectors
        rough = rough_products(self.query, self.table)
        keys = None
        if candidates.weight is not None:  # A second draw of an item is no candidate.
            draws = torch.where(candidates.weight > 0, 1, -1)
            keys = draws.new_zeros(rough.shape[0]), draws
        self.top = top_indices(rough, size, keys)
        self.log_p = self.log_probabilities(self.query)
        self.mean_direction = unit(weighted_sum(self.table, self.top))

    def log_probabilities(self, query: Tensor) -> Tensor:
        return chosen_products(self.table, self.top, query).log_softmax(1)

    def entropy_direction(self) -> Tensor:
        """The unit vector along which the candidates' entropy grows fastest. It has no gradient."""
        log_p = self.log_p.detach()
        p = log_p.exp()
        to_logits = p * ((p * log_p).sum(1, keepdim=True) - log_p)
        to_query = weighted_sum(self.table.detach(), self.top, to_logits)
        return unit(torch.autograd.grad(self.query, self.session, to_query, retain_graph=True)[0])

    def perturbed_query(self, direction: Tensor) -> Tensor:
        length = self.session.detach().norm(dim=1, keepdim=True)
        return self.head.query(self.decode(self.session + PERTURBATION * length * direction))


def divergence_losses(first: Shortlist, second: Shortlist, reading: str) -> Tensor:
    """Eq. 12, per row: a KL term, plus the cosine of the two candidate sets' mean embeddings."""
    if reading == "literal":
        kl = _kl(first.log_p.sort(1).values, second.log_p.sort(1).values)
    else:
        kl = _shift_under(first, second) + _shift_under(second, first)
    return kl + (first.mean_direction * second.mean_direction).sum(1)


def _shift_under(own: Shortlist, other: Shortlist) -> Tensor:
    return _kl(own.log_p, own.log_probabilities(own.perturbed_query(other.entropy_direction())))


def _kl(log_p: Tensor, log_q: Tensor) -> Tensor:
    return (log_p.exp() * (log_p - log_q)).sum(1)
