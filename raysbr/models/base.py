"""The model interface."""

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from raysbr.data.batches import Batch
from raysbr.data.protocol.folds import Cases, Catalogue, Stream
from raysbr.errors import InputError
from raysbr.models.config import ModelConfig, NeuralConfig
from raysbr.models.layers import parametrisation
from raysbr.models.layers.head import Head, HeadScorer

Scorer = Callable[[Batch], Tensor]
LARGEST_BATCH = 65_536
ANY_VOTE = torch.finfo(torch.float32).tiny  # as a `candidate_floor`
STATES_PER_CLICK = 20  # vectors that a step keeps for its backward pass, in a small encoder


class Model(nn.Module):
    Config: ClassVar[type[ModelConfig]] = ModelConfig
    cross_domain: ClassVar[bool] = False
    needs_items: ClassVar[bool] = False  # an item table
    counts_items: ClassVar[bool] = False  # a neural model with a graph of the fitted items
    merges_domains: ClassVar[bool] = False  # reads both domains' clicks as one sequence
    gives_votes = False  # its scores are counts or similarities, and not log-probabilities
    # If set, only an item with at least this score is one that the model chose.
    candidate_floor: float | None = None
    rest_by_clicks = False  # The items below that floor go by their clicks, and not their scores.

    def __init__(self, config: Any, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__()
        self.config = config
        self.catalogues = tuple(catalogues)
        self.has_time = has_time

    @classmethod
    def bytes_needed(cls, config: Any, items: int, fitted: Stream) -> int:
        """About the least memory in which it fits one domain."""
        return 0

    @classmethod
    def check_limits(cls, config: Any, fitted: Callable[[], Cases]) -> None:
        """Raises InputError if the config, on the cases that `fitted` builds, is past a limit."""

    @property
    def scored_domains(self) -> Sequence[int]:
        return range(len(self.catalogues))

    def parts(self, cases: Cases) -> "list[tuple[Model, Cases]]":
        """The models in it that are fitted, each with its cases."""
        return [(self, cases)]

    def scorer(self, domain: int) -> Scorer:
        """A function from a batch of this domain's cases to a score for each of its items."""
        raise NotImplementedError


class CountingModel(Model):
    """Fits in one step. Its buffers may have any shape."""

    gives_votes = True

    def __init__(self, config: Any, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        self.register_load_state_dict_pre_hook(_take_stored_shapes)

    def fit(self, cases: Cases) -> None:
        raise NotImplementedError


def _take_stored_shapes(model: nn.Module, stored: dict[str, Tensor], prefix: str, *_: Any) -> None:
    for name, _buffer in list(model.named_buffers(recurse=False)):
        if prefix + name in stored:
            setattr(model, name, torch.empty_like(stored[prefix + name]))


class NeuralModel(Model):
    """Trained by gradient steps."""

    Config: ClassVar[type[ModelConfig]] = NeuralConfig

    def __init__(self, config: Any, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        self.logged_terms: dict[str, Tensor] = {}  # summed over an epoch's steps

    @classmethod
    def bytes_needed(cls, config: Any, items: int, fitted: Stream) -> int:
        """The item table with Adam's two moments, and a step's states and logits."""
        table = 3 * 4 * items * config.dim
        rows = min(config.batch_size, len(fitted.start))
        clicks = np.minimum(fitted.end - fitted.start, config.max_length).mean()
        states = int(4 * rows * clicks * config.dim * STATES_PER_CLICK)
        return table + states + 2 * rows * items * (config.loss == "full")

    @classmethod
    def check_limits(cls, config: Any, fitted: Callable[[], Cases]) -> None:
        if config.batch_size > LARGEST_BATCH:
            raise InputError(
                f"batch_size is {config.batch_size:,}, and the limit is {LARGEST_BATCH:,}"
            )

    def read_fitted(self, cases: Cases) -> None:
        """Called before training, for what is counted and not learned, such as a graph."""

    def forward(self, batch: Batch) -> Tensor:
        """This worker's part of the global batch's loss: the parts add up to the loss."""
        raise NotImplementedError

    def log_term(self, name: str, value: Tensor) -> None:
        """Records this worker's part of one term of the loss, which MLflow shows as `loss/NAME`."""
        if name not in self.logged_terms and not re.fullmatch(r"\w[\w -]{0,99}", name, re.ASCII):
            raise InputError(
                f"log_term: {name!r} cannot be a term's name. Use up to 100 letters, digits, "
                "spaces, dashes and underscores"
            )
        if value.numel() != 1:
            raise InputError(f"log_term: {name} must be one number, not {tuple(value.shape)}")
        self.logged_terms[name] = self.logged_terms.get(name, 0) + value.detach().float()

    def after_step(self) -> None:
        """Update state that has no gradient."""

    def initialise(self) -> None:
        """Called once, after construction. Draws every matrix from a normal distribution."""
        parametrisation.initialise(self, self.config)


class EncoderModel(NeuralModel):
    """A single-domain model that only turns a batch into session vectors for the shared head."""

    def __init__(self, config: Any, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        self.head = Head(config, catalogues[0])

    def encode(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        vectors = self.encode(batch)
        losses = self.head.loss(vectors, batch.clicks, batch.target, self.head.candidates())
        return losses.sum() / batch.global_rows

    def scorer(self, domain: int) -> Scorer:
        return HeadScorer(self.head, 0, self.encode)


class CrossDomainEncoder(NeuralModel):
    """A model that reads both domains, and gives session vectors to each domain's head."""

    cross_domain = True

    def __init__(self, config: Any, catalogues: Sequence[Catalogue], has_time: bool) -> None:
        super().__init__(config, catalogues, has_time)
        self.heads = [Head(config, catalogue) for catalogue in catalogues]
        self.registered_heads = nn.ModuleList(self.heads)

    def encode(self, batch: Batch) -> list[Tensor]:
        """For each domain, one vector for each of the rows whose target lies in it."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        return self.head_loss(batch, self.encode(batch))

    def head_loss(self, batch: Batch, vectors: Sequence[Tensor]) -> Tensor:
        losses = [
            head.loss(vectors[d], batch.own_clicks(d), batch.own_targets(d), head.candidates())
            for d, head in enumerate(self.heads)
        ]
        return batch.sum_of_domain_means(losses)

    def scorer(self, domain: int) -> Scorer:
        return HeadScorer(self.heads[domain], domain, lambda batch: self.encode(batch)[domain])


class PerDomain(Model):
    """A single-domain model on two domains: one independent copy for each."""

    def __init__(self, members: Sequence[Model]) -> None:
        catalogues = [member.catalogues[0] for member in members]
        super().__init__(members[0].config, catalogues, members[0].has_time)
        self.members = list(members)
        self.registered = nn.ModuleList(members)
        self.candidate_floor, self.gives_votes = members[0].candidate_floor, members[0].gives_votes
        self.rest_by_clicks = members[0].rest_by_clicks

    def parts(self, cases: Cases) -> list[tuple[Model, Cases]]:
        return [part for d, each in enumerate(self.members) for part in each.parts(cases.alone(d))]

    def scorer(self, domain: int) -> Scorer:
        score = self.members[domain].scorer(0)
        return lambda batch: score(batch.alone(domain))
