"""An ensemble's scores and its choice of members."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from raysbr.data.batches import Batcher
from raysbr.data.dataset import FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.protocol.folds import make_fold
from raysbr.data.shop import Shop
from raysbr.models.ensemble import Ensemble, EnsembleConfig, Member
from raysbr.record.folder import Folder
from raysbr.record.schema import Candidate, Pool
from raysbr.training.devices import Placement
from raysbr.training.ensembling import choose_ensemble
from raysbr.training.evaluation import evaluate
from raysbr.training.mixing import Shortlists, choose_mix
from raysbr.training.saved import TrainingData, load_model, save_model
from tests.helpers import trainer_for


@cache
def fold_at(threshold, domains=1):
    dataset = prepare(DataOptions(shop=Shop(sessions=300, items=200, domains=domains)))
    spec = FoldSpec.scoring(Period.VALIDATION, dataset.rules)
    return make_fold(dataset.log, spec.with_threshold(threshold))


def fitted(name, domains=1, weight=1.0, **settings):
    trainer = trainer_for(name, fold_at(settings.get("min_item_count", 1), domains), **settings)
    trainer.train_epoch()
    params = trainer.model.config.model_dump()
    return Member(model=name, params=params, epochs=1, weight=weight), trainer.model.eval()


def mixed(*pairs):
    members, models = zip(*pairs, strict=True)
    return Ensemble.of(EnsembleConfig.of(members), models)


def all_of(cases, domain, max_length):
    rows = np.flatnonzero(cases.domain == domain)
    return next(Batcher(cases, max_length).batches(rows, len(rows)))


@pytest.mark.parametrize(("name", "domains"), [("srgtm", 1), ("mifn", 2), ("narm", 2)])
@torch.no_grad()
def test_a_member_with_fewer_items_and_a_shorter_input_scores_as_it_does_alone(name, domains):
    with torch.enable_grad():
        narrow = fitted(name, domains, min_item_count=7, max_length=3)
    ensemble, member = mixed(narrow, fitted("stan", domains, max_length=1000)), narrow[1]
    for domain in range(domains):
        own_batch = all_of(fold_at(7, domains).scored, domain, 3)
        alone = member.scorer(domain)(own_batch)
        batch = all_of(fold_at(1, domains).scored, domain, 1000)
        within, columns = ensemble.member_scorer(member, domain)(batch), ensemble.columns(member)
        assert alone.shape[1] < within.shape[1]
        knows = own_batch.sides[domain].length > 0
        torch.testing.assert_close(within[knows][:, columns[domain]], alone[knows])
        assert not within[~knows].any()


def test_a_saved_ensemble_ranks_as_before(tmp_path):
    members = fitted("stamp", 2, 0.7, min_item_count=3, blend=0.1), fitted("itemknn", 2, 0.3)
    ensemble, fold = mixed(*members), fold_at(1, 2)
    save_model(Folder.at(tmp_path), "ensemble", ensemble, TrainingData(simulated=True))
    loaded, _ = load_model(Folder.at(tmp_path))
    assert (evaluate(loaded, fold).rank == evaluate(ensemble, fold).rank).all()
    assert (evaluate(loaded, fold).rank != evaluate(members[1][1], fold).rank).any()


def test_an_ensemble_of_counting_models_keeps_their_fallback():
    member = fitted("stan")
    ranks = [evaluate(model, fold_at(1)).rank for model in (member[1], mixed(member, member))]
    assert (ranks[0] == ranks[1]).all()


def test_the_mix_finds_planted_weights_and_leaves_out_noise():
    generator = torch.Generator().manual_seed(0)
    scores = 2 * torch.randn(4, 4000, 30, generator=generator)
    truth = (0.75 * scores[1] + 0.25 * scores[3]).softmax(1)
    target = torch.multinomial(truth, 1, generator=generator)[:, 0]
    lists = Shortlists(scores, target)
    assert choose_mix(lists, lambda _: True) == pytest.approx({1: 0.75, 3: 0.25}, abs=0.02)
    assert choose_mix(lists, lambda members: len(members) < 2) == {1: 1}


def test_held_back_sessions_judge_the_ensemble_and_do_not_choose_it():
    pairs = [fitted(name) for name in ("stamp", "itemknn", "spop")]
    candidates = [
        Candidate(trial=member.model, member=member, latency_ms=1, final_seconds=1)
        for member, _ in pairs
    ]
    limits = {"most_members": 3, "max_latency_ms": None, "most_seconds": None}
    pool = Pool(candidates=candidates, rival=candidates[1], **limits)
    fold, models = fold_at(1), [model for _, model in pairs]
    target = np.where(fold.scored.is_held_back, 0, fold.scored.target)
    changed = replace(fold, scored=replace(fold.scored, target=target))

    def choose(fold, **limits):
        limited = pool.model_copy(update=limits)
        return choose_ensemble(
            limited, "mrr_at_20", models, models[1], lambda _: fold, Placement()
        )[1]

    one, other = choose(fold), choose(changed)
    assert len(one.trials) > 1
    assert one.params == other.params
    assert one.score > other.score
    for limit in ({"most_members": 1}, {"max_latency_ms": 1.5}, {"most_seconds": 1.5}):
        assert len(choose(fold, **limit).trials) == 1
