"""One epoch of training. It knows nothing of who runs it, or of when the last one has come."""

import math
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from raysbr.data.batches import Batch, Batcher
from raysbr.data.protocol.folds import Cases, Fold
from raysbr.errors import InputError, RunError
from raysbr.models.base import CountingModel, NeuralModel
from raysbr.models.config import ModelConfig, NeuralConfig
from raysbr.models.layers.event_kinds import EventKinds
from raysbr.models.layers.head import Head
from raysbr.models.layers.item_table import ItemTable
from raysbr.models.layers.products import product_dtype
from raysbr.models.layers.speed import with_compiled_kernels
from raysbr.models.registry import build_model, model_class, short_name
from raysbr.training.devices import Placement, memory_of
from raysbr.training.health import measure_health
from raysbr.training.optimizer import Adam, learning_rate
from raysbr.training.pausing import Begun, is_past, random_state, set_random_state

SAMPLED_CASES = 64


@dataclass(frozen=True)
class EpochStats:
    loss: float
    seconds: float
    cpu_seconds: float
    loss_terms: dict[str, float]


def epochs_of(config: ModelConfig) -> int:
    return config.epochs if isinstance(config, NeuralConfig) else 1


def drawn_places(count: int, recency: float, rng: np.random.Generator) -> NDArray[np.intp]:
    """An epoch's cases by their place from the oldest. Without `recency`, each comes once."""
    if not recency:
        return np.arange(count)
    # Evenly spaced quantiles of the density exp(recency * place), so each gets close to its share.
    quantile = (np.arange(count) + rng.random()) / count
    place = np.log1p(quantile * np.expm1(recency)) / recency
    return np.minimum(place * count, count - 1).astype(np.intp)


def _under_ddp(model: NeuralModel, tables: list[ItemTable]) -> nn.Module:
    """Tables that move by rows exchange those rows themselves, so DDP must pass them over."""
    by_rows = [table.weight.requires_grad_(False) for table in tables if table.by_rows]
    has_dense = any(parameter.requires_grad for parameter in model.parameters())
    # A user's model may leave the types' embeddings unused.
    has_kinds = any(isinstance(each, EventKinds) for each in model.modules())
    options: dict[str, Any] = {"forward_sync_buffers": False, "find_unused_parameters": has_kinds}
    wrapped = DistributedDataParallel(model, **options) if has_dense else model
    for weight in by_rows:
        weight.requires_grad_()
    return wrapped


class Learner:
    """Gradient steps for one neural model."""

    def __init__(self, model: NeuralModel, cases: Cases, placement: Placement) -> None:
        self.model, self.placement = model, placement
        self.rows = np.flatnonzero(np.isin(cases.domain, model.scored_domains))
        self.is_scored_kind = cases.is_scored_kind
        self.by_age = self.rows[np.argsort(cases.moment[self.rows], kind="stable")]
        self.batcher = Batcher(cases, model.config.max_length, placement.device)
        model.read_fitted(cases)
        self.optimizer = Adam(model)
        self.heads = [each for each in model.modules() if isinstance(each, Head)]
        self.tables = [each for each in model.modules() if isinstance(each, ItemTable)]
        self.speed = partial(
            with_compiled_kernels, product_dtype(model.config.precision, placement.device)
        )
        self.loss_of = _under_ddp(model, self.tables) if placement.workers > 1 else model
        for table in self.tables:
            table.deferring = table.by_rows or placement.workers == 1

    def sample_batches(self) -> dict[int, Batch]:
        """For each domain, the same few training cases at every call."""
        batches = {}
        for domain in self.model.scored_domains:
            rows = self.rows[self.batcher.domain[self.rows] == domain]
            spaced = rows[:: max(len(rows) // SAMPLED_CASES, 1)][:SAMPLED_CASES]
            batches[domain] = next(self.batcher.batches(spaced, SAMPLED_CASES))
        return batches

    def backward(self, batch: Batch) -> Tensor:
        workers = self.placement.workers
        with self.speed():
            loss = self.loss_of(batch)
            # DDP averages the workers' gradients, and their losses are parts of a sum.
            (loss if workers == 1 else loss * workers).backward()
            for table in self.tables:
                table.settle(workers)
        return loss.detach()

    def step(self, batch: Batch, rate: float) -> Tensor:
        loss = self.backward(batch)
        with self.speed():
            self.optimizer.step(rate)
            self.model.after_step()
        return loss

    def thinned(self, order: NDArray[np.intp]) -> NDArray[np.intp]:
        """Targets of other types count less by coming less often. Every epoch is equally long."""
        if self.is_scored_kind is None:
            return order
        wanted = int(self.is_scored_kind[self.rows].sum())
        if not wanted:
            raise InputError(
                "no event of the --target-event's type follows a click in the fitted period"
            )
        weight = np.where(self.is_scored_kind[order], 1, self.model.config.other_events).cumsum()
        count = round(wanted + self.model.config.other_events * (len(self.rows) - wanted))
        return order[np.searchsorted(weight, (np.arange(count) + 0.5) * weight[-1] / count)]

    def train_until(self, deadline: float, seed: list[int], epoch: int, begun: Begun) -> None:
        """Takes the epoch's next steps, and adds them to `begun`.

        All randomness follows from the seed and the epoch, so only a pause has to keep any.
        """
        config, rank, workers = self.model.config, self.placement.rank, self.placement.workers
        rng = np.random.default_rng([*seed, epoch])
        order = rng.permutation(self.by_age[drawn_places(len(self.rows), config.recency, rng)])
        order = self.thinned(order)
        for head in self.heads:
            head.generator.manual_seed(int(rng.integers(2**62)))
        torch.manual_seed(int(rng.integers(2**62)) + rank)
        generators = [head.generator for head in self.heads]
        set_random_state(begun.random, generators, self.placement)

        self.model.train()
        self.model.logged_terms.clear()
        begun.steps = steps = -(-len(order) // config.batch_size)
        total = torch.zeros((), device=self.placement.device)
        order = order[begun.step * config.batch_size :]
        for batch in self.batcher.batches(order, config.batch_size, rank, workers):
            total += self.step(batch, learning_rate(config, epoch * steps + begun.step, steps))
            begun.step += 1
            if is_past(deadline, begun.step, self.placement):
                break
        if workers > 1:
            dist.all_reduce(total)
        begun.loss += float(total) / steps
        for name, each in self._summed_terms().items():
            begun.loss_terms[name] = begun.loss_terms.get(name, 0) + each / steps
        begun.random = random_state(generators, self.placement)

    def _summed_terms(self) -> Counter[str]:
        """The logged terms of all workers, which need not each have met every term."""
        parts: list[Any] = [{name: float(each) for name, each in self.model.logged_terms.items()}]
        if self.placement.workers > 1:
            own, parts = parts[0], [None] * self.placement.workers
            dist.all_gather_object(parts, own)
        summed: Counter[str] = Counter()
        for part in parts:
            summed.update(part)
        return summed


def _check_cases(config: ModelConfig, fold: Fold) -> None:
    for index, catalogue in enumerate(fold.catalogues):
        if not (fold.fitted.domain == index).any():
            where = f" in {catalogue.domain}" if len(fold.catalogues) > 1 else ""
            raise InputError(
                f"there is no case to fit{where}, on items with {config.min_item_count} or more "
                "clicks (min_item_count)"
            )


def _check_memory(name: str, config: ModelConfig, fold: Fold, placement: Placement) -> None:
    kind, sizes = model_class(name), [len(catalogue) for catalogue in fold.catalogues]
    needed = sum(map(partial(kind.bytes_needed, config), sizes, fold.fitted.streams))
    has = memory_of(placement.device if issubclass(kind, NeuralModel) else torch.device("cpu"))
    if needed > has:
        raise InputError(
            f"{short_name(name)} needs {needed / 1e9:,.1f} GB or more for {sum(sizes):,} items "
            f"with these settings, and this machine has {has / 1e9:,.1f} GB. "
            "Lower batch_size, max_length or dim, or leave fewer items with --min-item-count"
        )


class Trainer:
    def __init__(
        self,
        name: str,
        config: ModelConfig,
        fold: Fold,
        seed: int,
        placement: Placement | None = None,
    ) -> None:
        self.seed, self.placement, self.epoch = seed, placement or Placement(), 0
        self.examples = 0  # that it has trained on
        self.begun = Begun()  # of its next epoch
        config = config.sized(len(fold.fitted))
        _check_cases(config, fold)
        model_class(name).check_limits(config, lambda: fold.fitted)
        _check_memory(name, config, fold, self.placement)
        torch.manual_seed(seed)
        self.model = build_model(name, config, fold.catalogues, fold.has_time)
        self.model.to(self.placement.device)
        parts = self.model.parts(fold.fitted)
        self.counters = [(m, cases) for m, cases in parts if isinstance(m, CountingModel)]
        self.learners = [
            Learner(m, cases, self.placement) for m, cases in parts if isinstance(m, NeuralModel)
        ]
        while self.learners and self.counters:
            counter, cases = self.counters.pop()
            counter.fit(cases)  # now, so that a checkpoint finds its buffers in their shapes

    def train_epoch(self) -> EpochStats:
        stats = self.train_for(math.inf)
        assert stats
        return stats

    def train_for(self, seconds: float) -> EpochStats | None:
        """Trains to the end of the epoch, or pauses after `seconds` and returns None."""
        started, cpu_started, begun = time.perf_counter(), time.process_time(), self.begun
        for model, cases in self.counters:
            with with_compiled_kernels():
                model.fit(cases)
            self.examples += len(cases)
        for learner in self.learners[begun.learner :]:
            learner.train_until(started + seconds, [self.seed, begun.learner], self.epoch, begun)
            if begun.step < begun.steps:
                break
            begun.learner, begun.step, begun.random = begun.learner + 1, 0, {}
            self.examples += len(learner.thinned(learner.rows))
        begun.seconds += time.perf_counter() - started
        begun.cpu_seconds += time.process_time() - cpu_started
        if not np.isfinite(begun.loss):
            raise RunError(f"the loss became {begun.loss} in epoch {self.epoch + 1}")
        if begun.learner < len(self.learners):
            return None
        self.epoch, self.begun = self.epoch + 1, Begun()
        # The record is JSON, which has no NaN.
        terms = {name: each for name, each in begun.loss_terms.items() if np.isfinite(each)}
        return EpochStats(begun.loss, begun.seconds, begun.cpu_seconds, terms)

    @property
    def begun_share(self) -> float:
        """About how much of its next epoch it has behind it."""
        begun = self.begun
        return (begun.learner + begun.step / begun.steps) / max(len(self.learners), 1)

    @property
    def epochs(self) -> int:
        return epochs_of(self.model.config)

    def health(self) -> dict[str, float]:
        return measure_health([(each.model, each.sample_batches()) for each in self.learners])

    def tensors(self) -> dict[str, Tensor]:
        """The live tensors that, with the epoch, are all that training needs in order to go on."""
        tensors = {f"model.{key}": value for key, value in self.model.state_dict().items()}
        for index, learner in enumerate(self.learners):
            tensors |= {f"adam{index}.{k}": v for k, v in learner.optimizer.state.items()}
        return tensors
