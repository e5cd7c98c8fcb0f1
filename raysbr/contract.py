"""What every model must do, as pytest tests. For your own model:

class TestMine(raysbr.contract.ModelContract):
    model = "mine.py:Mine"
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
import torch.distributed as dist

from raysbr.data.batches import Batcher
from raysbr.data.dataset import FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.protocol.folds import Fold, make_fold
from raysbr.data.shop import Shop
from raysbr.lists.lister import Lister
from raysbr.models.base import Model, NeuralModel
from raysbr.models.registry import model_class, resolve
from raysbr.record.folder import Folder
from raysbr.serving.recommender import Recommender
from raysbr.spaces.files import load_space
from raysbr.training.devices import Placement
from raysbr.training.diagnosis import collapse
from raysbr.training.evaluation import evaluate
from raysbr.training.fitting import Fit
from raysbr.training.saved import TrainingData, save_model
from raysbr.training.trainer import Trainer

SMALL = {"dim": 32, "epochs": 3, "batch_size": 64, "memory_size": 500, "neighbors": 16}
SPARSE = Shop(
    sessions=2500, items=4000, topics=200, min_clicks=3, max_clicks=8,
    transitions=0, order=0, dwell=0, cross_domain=0,
)  # fmt: skip
SPARSE_EPOCHS, SHARE_OF_ITEM_KNN = 6, 0.9


@cache
def _fold(domains: int, items_table: bool) -> Fold:
    shop = Shop(
        sessions=300,
        items=40,
        domains=domains,
        transitions=0.8,
        order=0,
        dwell=0,
        items_table=items_table,
        content=0,
    )
    return _validation_fold(DataOptions(shop=shop))


@cache
def _sparse_fold(domains: int) -> tuple[Fold, float]:
    """The sparse shop's fold, and Item-KNN's Recall@20 on it."""
    shop = SPARSE.model_copy(update={"domains": domains})
    fold = _validation_fold(DataOptions(shop=shop, min_item_count=1, min_length=2))
    counting = _fitted(Trainer("itemknn", model_class("itemknn").Config(), fold, 0))
    return fold, evaluate(counting.model, fold).metrics["recall_at_20"]


def _fitted(trainer: Trainer) -> Trainer:
    Fit(trainer).run()
    return trainer


def _validation_fold(options: DataOptions) -> Fold:
    dataset = prepare(options)
    return make_fold(dataset.log, FoldSpec.scoring(Period.VALIDATION, dataset.rules))


def _trainer(reference: str, placement: Placement | None = None) -> tuple[Trainer, Fold]:
    name = resolve(reference)
    kind = model_class(name)
    small = {key: value for key, value in SMALL.items() if key in kind.Config.model_fields}
    config = kind.Config.parse(load_space(name, fixed=small).defaults, name)
    fold = _fold(1 + kind.cross_domain, kind.needs_items)
    return Trainer(name, config, fold, 0, placement), fold


@cache
def _trained(reference: str) -> tuple[Model, Fold]:
    trainer, fold = _trainer(reference)
    return _fitted(trainer).model, fold


def _scores(model: Model, fold: Fold, size: int, step: int = 1) -> np.ndarray:
    rows = np.flatnonzero(fold.scored.domain == 0)[:60][::step].copy()
    batcher = Batcher(fold.scored, model.config.max_length)
    chunks = Lister(model, 0).lists(fold.scored, batcher, rows, size)
    return np.concatenate([each.scores.numpy() for each in chunks])[::step]


def _train_as_rank(rank: int, references: Sequence[str], folder: Path) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", (folder / "store").as_uri(), rank=rank, world_size=2)
    for reference in references:
        trainer, _ = _trainer(reference, Placement(rank=rank, workers=2))
        first, second = trainer.train_epoch(), trainer.train_epoch()
        assert second.loss < first.loss, f"{reference} does not learn under DDP"
        for key, ours in trainer.model.state_dict().items():
            theirs = ours.clone()
            dist.broadcast(theirs, 0)
            assert torch.equal(ours, theirs), f"{key} of {reference} differs between workers"
    dist.destroy_process_group()


def check_ddp(references: Sequence[str], folder: Path) -> None:
    """The neural ones among these models train in one group of two workers, which stay equal."""
    neural = [each for each in references if issubclass(model_class(resolve(each)), NeuralModel)]
    torch.multiprocessing.spawn(_train_as_rank, (neural, folder), nprocs=2)


class ModelContract:
    model: ClassVar[str]
    learns_transitions: ClassVar[bool] = True

    def test_it_learns_the_planted_pattern(self) -> None:
        mrr = evaluate(*_trained(self.model)).metrics["mrr_at_20"]
        assert (mrr > 0.3) == self.learns_transitions, f"MRR@20 is {mrr:.2f}, and chance is 0.09"

    def test_it_trains_soundly_on_a_sparse_shop(self) -> None:
        """The model has its own defaults.

        The shop has thousands of items that are clicked a few times each.
        """
        name = resolve(self.model)
        kind = model_class(name)
        fold, counted = _sparse_fold(1 + kind.cross_domain)
        config = kind.Config.parse(load_space(name, epochs=SPARSE_EPOCHS).defaults, name)
        trainer = _fitted(Trainer(name, config, fold, 0))
        assert not (sign := collapse(trainer.health())), sign
        recall = evaluate(trainer.model, fold).metrics["recall_at_20"]
        message = f"Recall@20 is {recall:.2f}, and Item-KNN's is {counted:.2f}"
        assert (recall > SHARE_OF_ITEM_KNN * counted) == self.learns_transitions, message

    def test_scores_do_not_depend_on_the_batch(self) -> None:
        model, fold = _trained(self.model)
        alone = _scores(model, fold, size=1)
        np.testing.assert_allclose(_scores(model, fold, 512), alone, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(_scores(model, fold, 7, step=-1), alone, rtol=1e-4, atol=1e-4)

    def test_save_and_load_give_the_same_scores(self, tmp_path: Path) -> None:
        model, fold = _trained(self.model)
        loaded = self._reloaded(tmp_path).model
        np.testing.assert_array_equal(_scores(loaded, fold, 512), _scores(model, fold, 512))

    def test_unknown_items_and_one_click_inputs(self, tmp_path: Path) -> None:
        recommender = self._reloaded(tmp_path)
        catalogue = recommender.model.catalogues[0]
        known, domain = catalogue.ids[0], catalogue.domain
        one_click = recommender.recommend([known], domain=domain)
        assert len(set(one_click.items)) == 20
        assert np.isfinite(one_click.scores).all()
        mixed = recommender.recommend(["?", known], domain=domain)
        assert (mixed.unknown, mixed.popular) == (["?"], False)
        listed = [item for item in mixed.items if item != "?"]
        assert listed == one_click.items[: len(listed)]
        lost = recommender.recommend(["?"], domain=domain, exclude_seen=True)
        assert lost.popular
        assert lost.scores == sorted(catalogue.counts, reverse=True)[:20]

    def test_it_trains_under_ddp(self, tmp_path: Path) -> None:
        check_ddp([self.model], tmp_path)

    def _reloaded(self, folder: Path) -> Recommender:
        save_model(
            Folder.at(folder),
            resolve(self.model),
            _trained(self.model)[0],
            TrainingData(simulated=True),
        )
        return Recommender(Folder.at(folder))
