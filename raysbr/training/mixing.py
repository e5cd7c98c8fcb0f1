"""Chooses an ensemble's members and weights from their scores on some cases."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from raysbr.data.batches import Batcher
from raysbr.data.protocol.folds import Cases
from raysbr.models.ensemble import Ensemble
from raysbr.models.layers.speed import with_compiled_kernels

SHORTLIST = 64  # items of a case: any mix draws nearly all of its first 20 from these
MOST_CASES = 20_000
SCORES_AT_ONCE = 1 << 24
LEAST_GAIN = 0.001  # in mean log-likelihood, for one more member
FARTHEST = 50.0  # below a row's best score, which keeps minus infinity out of the fit


@dataclass(frozen=True)
class Shortlists:
    """Every candidate's scores for the items that any of them ranks high."""

    scores: Tensor  # candidates by cases by items
    target: Tensor  # its place in the shortlist, or -1

    def fitted(self, members: Sequence[int]) -> tuple[dict[int, float], float]:
        """The weights under which the targets are most likely, and the mean log-likelihood."""
        listed = self.target >= 0
        scores, target = self.scores[list(members)][:, listed], self.target[listed]
        at_target = scores[:, torch.arange(len(target)), target].double().mean(1)
        flat = scores.flatten(1)

        def loss(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            weights = torch.from_numpy(values)
            mixed = (weights.float() @ flat).view(scores.shape[1:])
            expected = flat @ mixed.softmax(1).flatten() / len(target)
            total = mixed.logsumexp(1).double().mean() - weights @ at_target
            return float(total), (expected - at_target).numpy()

        start, bounds = np.full(len(members), 1 / len(members)), [(0, None)] * len(members)
        found = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-5)
        return dict(zip(members, found.x.tolist(), strict=True)), -float(found.fun)


@torch.no_grad()
@with_compiled_kernels()
def shortlists(candidates: Ensemble, cases: Cases, device: torch.device) -> Shortlists | None:
    """The shortlists of the cases whose list depends on the mix.

    None if no target is in its shortlist.
    """
    usable = (cases.input_length > 0) & (cases.target >= 0)
    usable &= np.isin(cases.domain, candidates.scored_domains)
    chosen = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(usable))[:MOST_CASES])
    batcher = Batcher(cases, candidates.config.max_length, device)
    size = min(SHORTLIST, *map(len, candidates.catalogues))
    credit = 1 / torch.arange(2, size + 2, device=device)
    scores, targets = [], []
    for domain in candidates.scored_domains:
        scorers = [candidates.member_scorer(member, domain) for member in candidates.members]
        rows = SCORES_AT_ONCE // (len(scorers) * len(candidates.catalogues[domain]))
        for batch in batcher.batches(
            chosen[cases.domain[chosen] == domain], min(max(rows, 8), 512)
        ):
            each = [score(batch) for score in scorers]
            credits = torch.zeros_like(each[0])
            for own in each:
                credits.scatter_add_(1, own.topk(size).indices, credit.expand(len(own), -1))
            items = credits.topk(size).indices
            near = torch.stack([own.gather(1, items) for own in each])
            near = (near - near.amax(2, keepdim=True)).nan_to_num(0).clamp(min=-FARTHEST)
            is_target, place = (items == batch.target[:, None]).max(1)
            scores.append(near.cpu())
            targets.append(torch.where(is_target, place, -1).cpu())
    if not any((target >= 0).any() for target in targets):
        return None
    return Shortlists(torch.cat(scores, 1), torch.cat(targets))


def choose_mix(lists: Shortlists, is_allowed: Callable[[list[int]], bool]) -> dict[int, float]:
    """Adds the candidate that raises the likelihood most, while one does. Weights add up to 1."""
    weights: dict[int, float] = {}
    reached = -np.inf
    for _ in lists.scores:
        options = [[*weights, new] for new in range(len(lists.scores)) if new not in weights]
        fits = [lists.fitted(members) for members in options if is_allowed(members)]
        best, likelihood = max(fits, key=lambda fit: fit[1], default=({}, -np.inf))
        if not likelihood > reached + LEAST_GAIN:
            break
        weights, reached = {k: weight for k, weight in best.items() if weight > 0}, likelihood
    return {key: weight / sum(weights.values()) for key, weight in weights.items()}
