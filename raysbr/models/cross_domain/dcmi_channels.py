"""DCMI's attention and divergence between domains. Equation numbers are the paper's."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raysbr.data.batches import Clicks, unpack
from raysbr.models.layers.head import Candidates, Head
from raysbr.models.layers.kernels import chosen_sum_and_products, top_indices, unit, weighted_sum
from raysbr.models.layers.torch_internals import leaky_relu_backward

PERTURBATION = 0.1  # of the length of the perturbed vector
LEAK = 0.01
LARGEST_EXPONENT = 60.0  # keeps the softmax finite without a pass to find each maximum


class CrossAttention(nn.Module):
    """Eq. 13: each click attends to the other domain's clicks, separately in each dimension."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.multiplied = nn.Linear(dim, dim, bias=False)
        self.added = nn.Linear(dim, dim, bias=False)

    def forward(
        self, states: Tensor, clicks: Clicks, other_states: Tensor, other: Clicks
    ) -> Tensor:
        pairs = int(clicks.host_length.astype(int) @ other.host_length)
        mine, place = unpack(other.length[clicks.owner], pairs)
        theirs = (other.end - other.length)[clicks.owner].index_select(0, mine) + place
        factor, term = self.multiplied(other_states).add_(1), self.added(other_states)
        return _Attend.apply(states, factor, term, mine, theirs)


class _Attend(torch.autograd.Function):
    """`sum_j softmax_j(e) e`, for `e = LeakyReLU(states_i * factor_j + term_j)` over pairs (i, j).

    The pairs are the bulk of DCMI's work, so the backward pass is written out to spare passes.
    """

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, factor: Tensor, term: Tensor, mine: Tensor, theirs: Tensor
    ) -> Tensor:
        my_states, their_factor = states.index_select(0, mine), factor.index_select(0, theirs)
        energy = F.leaky_relu_(term.index_select(0, theirs).addcmul_(my_states, their_factor), LEAK)
        weight = energy.clamp(max=LARGEST_EXPONENT).exp_()
        total = torch.zeros_like(states).index_add_(0, mine, weight).clamp_(min=1e-12)
        result = torch.zeros_like(states).index_add_(0, mine, weight * energy).div_(total)
        ctx.save_for_backward(my_states, their_factor, energy, weight, total, result, mine, theirs)
        ctx.other_shape = factor.shape
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        my_states, their_factor, energy, weight, total, result, mine, theirs = ctx.saved_tensors
        to_pairs = (1 - result).index_select(0, mine).add_(energy).mul_(weight)
        to_pairs.mul_((grad / total).index_select(0, mine))
        to_pairs = leaky_relu_backward(to_pairs, energy, LEAK)
        to_term = grad.new_zeros(ctx.other_shape).index_add_(0, theirs, to_pairs)
        to_factor = grad.new_zeros(ctx.other_shape).index_add_(0, theirs, to_pairs * my_states)
        to_states = torch.zeros_like(result).index_add_(0, mine, to_pairs.mul_(their_factor))
        return to_states, to_factor, to_term, None, None


class Shortlist:
    """One domain's top candidates for each row, as its encoder sees them."""

    def __init__(
        self, session: Tensor, decode: nn.Linear, head: Head, candidates: Candidates, size: int
    ) -> None:
        self.session, self.decode, self.head = session, decode, head
        self.query, self.table = head.query(decode(session)), candidates.vectors
        with torch.no_grad():
            logits = self.query @ self.table.T
            if candidates.weight is not None:
                logits.masked_fill_(candidates.weight == 0, -torch.inf)
            self.top = top_indices(logits, size)
            self.logits = logits.gather(1, self.top)

    def entropy_direction(self) -> Tensor:
        """The unit vector along which the candidates' entropy grows fastest. It has no gradient."""
        log_p = self.logits.log_softmax(1)
        to_logits = log_p.exp() * ((log_p.exp() * log_p).sum(1, keepdim=True) - log_p)
        to_query = weighted_sum(self.table.detach(), self.top, to_logits)
        return unit(torch.autograd.grad(self.query, self.session, to_query, retain_graph=True)[0])

    def view(self, *queries: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The direction of the candidates' mean, and their log-probabilities under each query."""
        total, logits = chosen_sum_and_products(self.table, self.top, torch.stack(queries, dim=1))
        return unit(total), list(logits.log_softmax(2).unbind(1))

    def perturbed_query(self, direction: Tensor) -> Tensor:
        length = self.session.detach().norm(dim=1, keepdim=True)
        return self.head.query(self.decode(self.session + PERTURBATION * length * direction))


def divergence_losses(first: Shortlist, second: Shortlist, reading: str) -> Tensor:
    """Eq. 12, per row: a KL term, plus the cosine of the two candidate sets' mean embeddings."""
    if reading == "literal":
        (mean_a, a), (mean_b, b) = first.view(first.query), second.view(second.query)
        kl = _kl(a[0].sort(1).values, b[0].sort(1).values)
    else:
        mean_a, a = first.view(first.query, first.perturbed_query(second.entropy_direction()))
        mean_b, b = second.view(second.query, second.perturbed_query(first.entropy_direction()))
        kl = _kl(*a) + _kl(*b)
    return kl + (mean_a * mean_b).sum(1)


def _kl(log_p: Tensor, log_q: Tensor) -> Tensor:
    return (log_p.exp() * (log_p - log_q)).sum(1)
