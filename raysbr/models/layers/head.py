"""The shared head: item embeddings, scores and the main loss."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from raysbr.data.batches import Clicks
from raysbr.data.protocol.folds import Catalogue
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.input_skip import InputSkip
from raysbr.models.layers.item_table import ItemTable
from raysbr.models.layers.kernels import MASKED, dropout, log_partition, log_sum_by_row, unit
from raysbr.models.layers.probe import Probe
from raysbr.models.layers.repeats import RepeatBonus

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


def product_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` takes bf16 only where the hardware has it: emulated, it is slower than fp32."""
    if precision == "auto":
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            capabilities = torch.cpu.get_capabilities()
            native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
        precision = "bf16" if native else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


class Head(nn.Module):
    """One domain's items. With `scores=False` they are only ever an input."""

    probability: Tensor
    cumulative: Tensor

    def __init__(self, config: NeuralConfig, catalogue: Catalogue, scores: bool = True) -> None:
        super().__init__()
        self.config = config
        self.sampled = config.loss == "sampled" and config.negatives < len(catalogue)
        self.items = ItemTable(len(catalogue), config.dim, by_rows=self.sampled)
        self.bonus = RepeatBonus(config, catalogue) if config.repeat_bonus and scores else None
        self.skip = InputSkip(config) if config.input_skip and scores else None
        self.probe = Probe("session")
        popularity = torch.tensor(catalogue.counts, dtype=torch.float64) ** SAMPLING_POWER
        probability = popularity / popularity.sum()
        self.register_buffer("probability", probability, persistent=False)
        self.register_buffer("cumulative", probability.cumsum(0), persistent=False)
        # Apart from dropout's random stream, so that every worker draws the same negatives.
        self.generator = torch.Generator()

    def embed(self, items: Tensor) -> Tensor:
        """Input embeddings: of unit length under cosine scoring, then dropout."""
        return dropout(self.look_up(items), self.config.dropout, self.training)

    def look_up(self, items: Tensor) -> Tensor:
        """Embeddings without dropout, for items in any shape."""
        return self._scaled(self.items(items.flatten())).unflatten(0, items.shape)

    def session(self, encoded: Tensor, clicks: Clicks) -> Tensor:
        """The vector that scores the items, from the encoder's."""
        encoded = self.probe(encoded)
        return (
            encoded if self.skip is None else self.skip(encoded, self.look_up(clicks.item), clicks)
        )

    def query(self, vectors: Tensor) -> Tensor:
        """What is multiplied with item vectors to give logits."""
        return unit(vectors) * self.config.scale if self.config.scoring == "cosine" else vectors

    def all_items(self) -> Tensor:
        return self._scaled(self.items.weight)

    def scores(self, vectors: Tensor, clicks: Clicks, all_items: Tensor) -> Tensor:
        vectors = self.session(vectors, clicks)
        logits = self.query(vectors) @ all_items.T
        if self.bonus is not None:
            own = clicks.distinct
            bonus = self.bonus(all_items.index_select(0, own.item), vectors, clicks)
            logits.index_put_((own.owner, own.item), bonus, accumulate=True)
        return logits

    def candidates(self) -> Candidates:
        if not self.sampled:
            return Candidates(self.all_items())
        count = self.config.negatives
        # Evenly spaced points from one random offset: the draws come sorted, with little variance.
        offset = float(torch.rand((), generator=self.generator, dtype=torch.float64))
        points = torch.arange(count, device=self.cumulative.device, dtype=torch.float64)
        items = torch.searchsorted(self.cumulative, (points + offset) / count)
        items.clamp_(max=len(self.cumulative) - 1)
        is_first = items != items.roll(1)
        is_first[0] = True
        inclusion = (self.probability[items] * count).clamp_(max=1)
        vectors = self.look_up(items)
        return Candidates(vectors, items, (is_first / inclusion).to(vectors.dtype))

    def loss(
        self, vectors: Tensor, clicks: Clicks, target: Tensor, candidates: Candidates
    ) -> Tensor:
        """Each row's softmax cross-entropy."""
        return self.smoothed(*self.log_probabilities(vectors, clicks, target, candidates))

    def smoothed(self, of_target: Tensor, mean: Tensor) -> Tensor:
        return -torch.lerp(of_target, mean, self.config.label_smoothing)

    def log_probabilities(
        self, vectors: Tensor, clicks: Clicks, target: Tensor, candidates: Candidates
    ) -> tuple[Tensor, Tensor]:
        """Per row, its target's, and the mean of all items', which only label smoothing reads.

        The target and the items that get a bonus are scored exactly. They hold much of the mass,
        and an estimate of it would teach too high a bonus for items that are seldom drawn.
        """
        vectors = self.session(vectors, clicks)
        queries = self.query(vectors)
        target_logit = (queries * self.look_up(target)).sum(1)
        mean_logit = self._mean_logit(queries, candidates)
        rows, exact, parts = torch.arange(len(target), device=target.device), target, []
        if self.bonus is not None:
            own = clicks.distinct
            items = self.look_up(own.item)
            bonus = self.bonus(items, vectors, clicks)
            is_target = own.item == target.index_select(0, own.owner)
            logits = (queries.index_select(0, own.owner) * items).sum(1) + bonus
            parts.append(
                log_sum_by_row(logits.masked_fill(is_target, MASKED), own.owner, len(rows))
            )
            target_logit = target_logit.index_add(0, own.owner, bonus * is_target)
            mean_logit = mean_logit.index_add(0, own.owner, bonus / len(self.items))
            rows, exact = torch.cat([rows, own.owner]), torch.cat([exact, own.item])

        column, present = candidates.locate(exact)
        bias = None if candidates.weight is None else candidates.weight.log().clamp_(min=MASKED)
        cells = rows * len(candidates.vectors) + column
        dtype = product_dtype(self.config.precision, queries.device)
        parts.append(log_partition(queries, candidates.vectors, bias, cells, present, dtype))
        total = torch.stack([target_logit, *parts]).logsumexp(0)
        return target_logit - total, mean_logit - total

    def _mean_logit(self, queries: Tensor, candidates: Candidates) -> Tensor:
        if not self.config.label_smoothing:
            return queries.new_zeros(len(queries))
        if (weight := candidates.weight) is None:
            return queries @ candidates.vectors.mean(0)
        return queries @ (weight @ candidates.vectors / weight.sum())

    def _scaled(self, vectors: Tensor) -> Tensor:
        return unit(vectors) if self.config.scoring == "cosine" else vectors
