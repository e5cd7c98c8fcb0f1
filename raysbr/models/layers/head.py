"""The shared head: item embeddings, scores and the main loss."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from raysbr.data.batches import Batch, Clicks
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.event_kinds import EventKinds
from raysbr.models.layers.factored_scores import FactoredScores
from raysbr.models.layers.fused.softmax import LogPartition
from raysbr.models.layers.input_skip import InputSkip
from raysbr.models.layers.item_content import ItemContent
from raysbr.models.layers.item_table import ItemTable
from raysbr.models.layers.kernels import MASKED, chosen_products, dropout, log_sum_by_row, unit
from raysbr.models.layers.probe import Probe
from raysbr.models.layers.products import linear
from raysbr.models.layers.repeats import RepeatBonus
from raysbr.models.layers.speed import is_fused

ITEMS_AT_ONCE = 65_536
SAMPLING_POWER = 0.5  # negatives are drawn in proportion to clicks raised to this power


@dataclass(frozen=True)
class Candidates:
    """The items that one training step scores."""

    vectors: Tensor
    items: Tensor | None = None  # sorted; None means the whole catalogue
    weight: Tensor | None = None  # how many items each stands for; 0 for a second draw of one

    def locate(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """Each item's column, and whether it is a candidate at all."""
        if self.items is None:
            return items, torch.ones_like(items, dtype=torch.bool)
        column = torch.searchsorted(self.items, items).clamp_(max=len(self.items) - 1)
        return column, self.items[column] == items

    def log_partition(self, queries: Tensor, row: Tensor, item: Tensor, exact: Tensor) -> Tensor:
        """Each query's `logsumexp`, in which the `exact` logits stand for their rows' items."""
        bias = None if self.weight is None else self.weight.log().clamp_(min=MASKED)
        if is_fused(queries):
            given = exact, row, item, self.items, bias, MASKED
            return LogPartition.apply(queries, self.vectors, *given)
        column, present = self.locate(item)
        logits = linear(queries, self.vectors, bias)
        logits = logits.index_put(
            (row, column), (present * MASKED).to(logits.dtype), accumulate=True
        )
        return torch.logaddexp(logits.logsumexp(1), log_sum_by_row(exact, row, len(queries)))


class Head(nn.Module):
    """One domain's items. With `scores=False` they are only ever an input."""

    def __init__(self, config: NeuralConfig, catalogue: Catalogue, scores: bool = True) -> None:
        super().__init__()
        self.config = config
        # An item without a click is no negative: it had no chance to be a target.
        clicked = np.flatnonzero(catalogue.counts)
        self.sampled = config.loss == "sampled" and config.negatives < len(clicked)
        self.clicked = torch.from_numpy(clicked) if len(clicked) < len(catalogue) else None
        self.items = ItemTable(len(catalogue), config.dim, by_rows=self.sampled)
        self.bonus = RepeatBonus(config, catalogue) if config.repeat_bonus and scores else None
        self.skip = InputSkip(config) if config.input_skip and scores else None
        self.content = None if catalogue.source is None else ItemContent(config, catalogue)
        self.kinds = (
            EventKinds(config, len(catalogue.kinds), scores)
            if catalogue.kinds and config.event_types
            else None
        )
        self.probe = Probe("session")
        popularity = catalogue.counts.astype(np.float64) ** SAMPLING_POWER
        self.probability = popularity / popularity.sum()
        self.cumulative = self.probability.cumsum()[: clicked.max(initial=0) + 1]
        # Apart from dropout's random stream, so that every worker draws the same negatives.
        self.generator = torch.Generator()

    def embed(self, items: Tensor) -> Tensor:
        """Input embeddings: of unit length under cosine scoring, then dropout."""
        return dropout(self.look_up(items), self.config.dropout, self.training)

    def embed_clicks(self, clicks: Clicks) -> Tensor:
        """As `embed`, for each click of the inputs, and with its type of event."""
        vectors = self.embed(clicks.item)
        return vectors if self.kinds is None else vectors + self.kinds.of_clicks(clicks)

    def embed_nodes(self, clicks: Clicks) -> Tensor:
        """As `embed`, for each node of the inputs' graphs, and with its clicks' types of event."""
        vectors = self.embed(clicks.graph.item)
        return vectors if self.kinds is None else vectors + self.kinds.of_nodes(clicks)

    def look_up(self, items: Tensor) -> Tensor:
        """Embeddings without dropout, for items in any shape."""
        if items.dim() != 1:
            return self.look_up(items.flatten()).unflatten(0, items.shape)
        if self.content is None:
            return self.items(items, self.config.scoring == "cosine")
        return self._with_content(self.items(items), items)

    def _with_content(self, own: Tensor, items: Tensor) -> Tensor:
        assert self.content is not None
        vectors = self.content(own, items)
        if self.config.scoring == "cosine":
            return self.content.at_unit_length(vectors, items)
        return vectors

    def _session(self, encoded: Tensor, own_items: Tensor, clicks: Clicks) -> Tensor:
        """The vector that scores the items, from the encoder's and those of `clicks.distinct`."""
        encoded = self.probe(encoded)
        return encoded if self.skip is None else self.skip(encoded, own_items, clicks)

    def _own_logits(
        self, bonus: RepeatBonus, queries: Tensor, own_items: Tensor, clicks: Clicks
    ) -> tuple[Tensor, Tensor]:
        """For each of `clicks.distinct`, its logit without the bonus, and the bonus."""
        owner = clicks.distinct.owner[:, None]
        logits = chosen_products(queries, owner, own_items).flatten()
        if self.config.scoring == "cosine":
            cosine = logits / self.config.scale
        else:
            cosine = chosen_products(unit(queries), owner, unit(own_items)).flatten()
        if self.kinds is None:
            return logits, bonus(cosine, clicks)
        return logits, bonus(cosine, clicks) + self.kinds.bonus(clicks)

    def query(self, vectors: Tensor) -> Tensor:
        """What is multiplied with item vectors to give logits."""
        return unit(vectors, self.config.scale) if self.config.scoring == "cosine" else vectors

    def all_items(self) -> Tensor:
        if self.content is None:
            table = self.items.weight
            return unit(table) if self.config.scoring == "cosine" else table
        every = torch.arange(len(self.items), device=self.items.weight.device)
        parts = zip(self.items.weight.split(ITEMS_AT_ONCE), every.split(ITEMS_AT_ONCE), strict=True)
        return torch.cat([self._with_content(*part) for part in parts])

    def scores(self, vectors: Tensor, clicks: Clicks, all_items: Tensor) -> Tensor:
        return self.factored_scores(vectors, clicks, all_items).whole()

    def factored_scores(self, vectors: Tensor, clicks: Clicks, all_items: Tensor) -> FactoredScores:
        own = clicks.distinct
        own_items = all_items.index_select(0, own.item)
        queries = self.query(self._session(vectors, own_items, clicks))
        bonus = queries.new_zeros(len(own.item))
        if self.bonus is not None:
            _, bonus = self._own_logits(self.bonus, queries, own_items, clicks)
        return FactoredScores(queries, all_items, own.owner, own.item, bonus)

    def candidates(self) -> Candidates:
        if not self.sampled:
            if self.clicked is None:
                return Candidates(self.all_items())
            self.clicked = self.clicked.to(self.items.weight.device)
            return Candidates(self.look_up(self.clicked), self.clicked)
        count = self.config.negatives
        # Evenly spaced points from one random offset: the draws come sorted, with little variance.
        offset = float(torch.rand((), generator=self.generator, dtype=torch.float64))
        items = np.searchsorted(self.cumulative[:-1], (np.arange(count) + offset) / count, "right")
        is_first = np.r_[True, items[1:] != items[:-1]]
        stands_for = is_first / np.minimum(self.probability[items] * count, 1)
        table = self.items.weight
        drawn = torch.from_numpy(items).to(table.device, non_blocking=True)
        weight = torch.from_numpy(stands_for).to(table.dtype).to(table.device, non_blocking=True)
        return Candidates(self.look_up(drawn), drawn, weight)

    def loss(
        self, vectors: Tensor, clicks: Clicks, target: Tensor, candidates: Candidates
    ) -> Tensor:
        """Each row's softmax cross-entropy."""
        return self.smoothed(*self.log_probabilities(vectors, clicks, target, candidates))

    def smoothed(self, of_target: Tensor, mean: Tensor) -> Tensor:
        share = self.config.label_smoothing
        return -torch.lerp(of_target, mean, share) if share else -of_target

    def log_probabilities(
        self, vectors: Tensor, clicks: Clicks, target: Tensor, candidates: Candidates
    ) -> tuple[Tensor, Tensor]:
        """Per row, its target's, and the mean of all items', which only label smoothing reads.

        The target and the items that get a bonus are scored exactly. They hold much of the mass,
        and an estimate of it would teach too high a bonus for items that are seldom drawn.
        """
        reads_input = self.bonus is not None or self.skip is not None
        own_items = self.look_up(clicks.distinct.item) if reads_input else vectors[:0]
        queries = self.query(self._session(vectors, own_items, clicks))
        target_logit = (queries * self.look_up(target)).sum(1)
        mean_logit = self._mean_logit(queries, candidates)
        row, item, exact = torch.arange(clicks.rows, device=target.device), target, target_logit
        if self.bonus is not None:
            own = clicks.distinct
            logits, bonus = self._own_logits(self.bonus, queries, own_items, clicks)
            is_target = own.item == target.index_select(0, own.owner)
            target_logit = target_logit.index_add(0, own.owner, bonus * is_target)
            if self.config.label_smoothing:
                mean_logit = mean_logit.index_add(0, own.owner, bonus / len(self.items))
            row, item = torch.cat([row, own.owner]), torch.cat([item, own.item])
            exact = torch.cat([target_logit, (logits + bonus).masked_fill(is_target, MASKED)])
        total = candidates.log_partition(queries, row, item, exact)
        return target_logit - total, mean_logit - total

    def _mean_logit(self, queries: Tensor, candidates: Candidates) -> Tensor:
        if not self.config.label_smoothing:
            return queries.new_zeros(len(queries))
        if (weight := candidates.weight) is None:
            return queries @ candidates.vectors.mean(0)
        return queries @ (weight @ candidates.vectors / weight.sum())


class HeadScorer:
    """A model's scorer for one domain, whose scores can also be had in blocks."""

    def __init__(self, head: Head, side: int, encode: Callable[[Batch], Tensor]) -> None:
        self.head, self.side, self.encode, self.items = head, side, encode, head.all_items()

    def factored(self, batch: Batch) -> FactoredScores:
        return self.head.factored_scores(self.encode(batch), batch.sides[self.side], self.items)

    def __call__(self, batch: Batch) -> Tensor:
        return self.head.scores(self.encode(batch), batch.sides[self.side], self.items)
