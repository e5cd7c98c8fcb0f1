"""Several models' weighted log-probabilities as one score. `blend` is a case of it."""

import math
from collections.abc import Sequence
from typing import Any, Self

import pandas as pd
import torch
from pydantic import Field
from torch import Tensor, nn

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Cases, Catalogue
from raysbr.models.base import ANY_VOTE, Model, NeuralModel, PerDomain, Scorer
from raysbr.models.config import ModelConfig
from raysbr.models.counting.stan import Stan, StanConfig
from raysbr.settings import Settings

ENSEMBLE = "ensemble"
NO_VOTE = 1e-3  # the share of the votes that an item without any is given


class Member(Settings):
    model: str
    params: dict[str, Any]
    epochs: int  # of its config's, those that it trains
    weight: float = 1.0


class EnsembleConfig(ModelConfig):
    members: list[Member] = Field(min_length=1)
    new_repeats: float = Field(default=0.0, ge=0)  # as a neural model's, whose own plays no part

    @classmethod
    def of(cls, members: Sequence[Member]) -> Self:
        """It reads all that any member reads."""
        params = [member.params for member in members]
        return cls(
            members=list(members),
            max_length=max(each["max_length"] for each in params),
            min_item_count=min(each["min_item_count"] for each in params),
            fallback="session" if any(p["fallback"] == "session" for p in params) else "popular",
        )


class Ensemble(Model):
    """Each member's vocabulary is part of `catalogues`, or all of it."""

    Config = EnsembleConfig

    def __init__(
        self,
        config: ModelConfig,
        catalogues: Sequence[Catalogue],
        members: Sequence[Model],
        weights: Sequence[float],
    ) -> None:
        super().__init__(config, catalogues, members[0].has_time)
        self.members, self.weights = list(members), list(weights)
        self.mixed = nn.ModuleList(members)
        if all(member.gives_votes for member in members):
            self.candidate_floor, self.rest_by_clicks = ANY_VOTE, True

    @classmethod
    def of(cls, config: EnsembleConfig, members: Sequence[Model]) -> Self:
        widest = max(members, key=lambda member: sum(map(len, member.catalogues)))
        return cls(config, widest.catalogues, members, [each.weight for each in config.members])

    @property
    def scored_domains(self) -> Sequence[int]:
        return sorted(set.intersection(*(set(each.scored_domains) for each in self.members)))

    def parts(self, cases: Cases) -> list[tuple[Model, Cases]]:
        """Only for members of one vocabulary. Others are fitted apart, each on its own fold."""
        return [part for member in self.members for part in member.parts(cases)]

    def columns(self, member: Model) -> list[Tensor]:
        """For each domain, the places of the member's items in the whole catalogue."""
        return [
            torch.arange(len(own))
            if own.ids == whole.ids
            else torch.from_numpy(pd.Index(whole.ids).get_indexer(pd.Index(own.ids)))
            for own, whole in zip(member.catalogues, self.catalogues, strict=True)
        ]

    def scorer(self, domain: int) -> Scorer:
        scorers = [self.member_scorer(member, domain) for member in self.members]
        votes = sum(w for w, m in zip(self.weights, self.members, strict=True) if m.gives_votes)

        def score(batch: Batch) -> Tensor:
            total = scorers[0](batch) * self.weights[0]
            for scorer, weight in zip(scorers[1:], self.weights[1:], strict=True):
                total.add_(scorer(batch), alpha=weight)
            if self.candidate_floor is None:
                return total.add_(votes * math.log(NO_VOTE))
            return total

        return score

    def member_scorer(self, member: Model, domain: int) -> Scorer:
        """A member's log-probabilities over the whole catalogue, up to a constant in each row.

        An item that it lacks has no vote or else its mean score. With no known input it abstains.
        """
        own_scorer, columns = member.scorer(domain), self.columns(member)
        sizes = [len(catalogue) for catalogue in self.catalogues]
        codes = [
            torch.full((size,), -1).index_copy_(0, each, torch.arange(len(each)))
            for size, each in zip(sizes, columns, strict=True)
        ]
        length, original = member.config.max_length, member.catalogues[domain].original
        differs = [a.ids != b.ids for a, b in zip(member.catalogues, self.catalogues, strict=True)]
        reads_less = length < self.config.max_length or any(differs)

        def score(batch: Batch) -> Tensor:
            device = batch.target.device
            if reads_less:
                batch = batch.narrowed([each.to(device) for each in codes], length)
            scores = own_scorer(batch).float()
            if member.gives_votes:
                votes = scores.clamp(min=0)
                total = votes[:, original].sum(1, keepdim=True).clamp_(min=1e-9)
                scores = votes.div_(total * NO_VOTE).log1p_()
            scores = scores.to(device)
            if differs[domain]:
                lacking = scores[:, original].nan_to_num(neginf=0).mean(1, keepdim=True)
                whole = (lacking * (not member.gives_votes)).repeat(1, sizes[domain])
                scores = whole.index_copy_(1, columns[domain].to(device), scores)
            if not batch.sides[domain].host_length.all():
                scores = scores.masked_fill(batch.sides[domain].length[:, None] == 0, 0)
            return scores

        return score


def members_of(name: str, model: Model) -> list[tuple[str, Model]]:
    """By name, the trials' models in an ensemble, or else the model itself."""
    if isinstance(model, Ensemble) and isinstance(model.config, EnsembleConfig):
        return list(zip((each.model for each in model.config.members), model.members, strict=True))
    return [(name, model)]


def blended(neural: NeuralModel) -> Ensemble:
    """The model plus `blend` times the log of STAN's share of the votes.

    Training does not see them.
    """
    config = StanConfig(position_decay=1.5, max_length=neural.config.max_length)
    voters = PerDomain([Stan(config, [each], neural.has_time) for each in neural.catalogues])
    return Ensemble(neural.config, neural.catalogues, [neural, voters], [1, neural.config.blend])
