"""The sparse counting models against loops over sessions."""

import math
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from raysbr.data.dataset import DAY
from raysbr.errors import InputError
from raysbr.training import trainer as training
from tests.helpers import inputs, shop_fold, some_batch, trainer_for

FOLD = shop_fold(sessions=150, items=70, min_clicks=2, max_clicks=9)
STREAM, CLICKS = FOLD.fitted.streams[0], FOLD.catalogues[0].counts
SESSIONS = [STREAM.item[a:b].tolist() for a, b in pairwise(STREAM.bounds)]
AGES = [(STREAM.time.max() - STREAM.time[end - 1]) / DAY for end in STREAM.bounds[1:]]


def scored(model, fold=FOLD, **settings):
    trainer, batch = trainer_for(model, fold, **settings), some_batch(FOLD.scored, 50)
    trainer.train_epoch()
    scores = trainer.model.scorer(0)(batch).numpy()
    return zip([each.tolist() for each in inputs(batch.clicks)], scores, strict=True)


def assert_votes(scores, votes):
    np.testing.assert_allclose(scores.clip(min=0), votes, rtol=1e-4)
    rest = np.flatnonzero(votes == 0)
    assert not scores[rest].any()


def test_spop():
    for items, scores in scored("spop"):
        own = Counter(items)
        expected = sorted(range(len(scores)), key=lambda item: (-own[item], -CLICKS[item]))
        assert np.argsort(-scores, kind="stable").tolist() == expected


@pytest.mark.parametrize("itself", [True, False])
def test_itemknn(itself):
    holders = [{n for n, s in enumerate(SESSIONS) if item in s} for item in range(len(CLICKS))]
    for items, scores in scored("itemknn", shrinkage=3, itself=itself):
        last = holders[items[-1]]
        votes = np.array(
            [len(last & h) / math.sqrt((len(last) + 3) * (len(h) + 3)) for h in holders]
        )
        votes[items[-1]] *= itself
        assert_votes(scores, votes)


def test_itemknn_keeps_the_nearest():
    for (_, every), (_, few) in zip(scored("itemknn"), scored("itemknn", neighbors=4), strict=True):
        assert sorted(few[few > 0]) == sorted(every[every > 0])[-4:]


def last_positions(items):
    return {item: place for place, item in enumerate(items)}


@pytest.mark.parametrize(
    ("neighbors", "candidates", "timed"), [(500, 500, 1), (4, 9, 1), (4, 9, 0)]
)
def test_stan(neighbors, candidates, timed):
    fold, ages = FOLD, AGES
    if not timed:
        untimed = replace(FOLD.fitted, streams=(replace(STREAM, time=None),))
        fold, ages = replace(FOLD, fitted=untimed), [0] * len(AGES)
    decays = {"position_decay": 2, "age_decay": 20, "distance_decay": 1.5}
    newest_first = sorted(range(len(SESSIONS)), key=lambda n: (ages[n], -n))
    for items, scores in scored("stan", fold, neighbors=neighbors, candidates=candidates, **decays):
        own, similarity = last_positions(items), {}
        for n in [n for n in newest_first if own.keys() & SESSIONS[n]][:candidates]:
            shared = sum(math.exp((own[i] + 1 - len(items)) / 2) for i in own.keys() & SESSIONS[n])
            similarity[n] = shared / math.sqrt(len(set(SESSIONS[n]))) * math.exp(-ages[n] / 20)
        votes = np.zeros(len(scores))
        for n in sorted(similarity, key=lambda n: -similarity[n])[:neighbors]:
            theirs = last_positions(SESSIONS[n])
            anchor = theirs[max(own.keys() & theirs.keys(), key=own.get)]
            for item, place in theirs.items():
                votes[item] += similarity[n] * math.exp(-abs(place - anchor) / 1.5)
        assert_votes(scores, votes / max(similarity.values()))


def test_slist():
    one_hot, rows = np.eye(len(CLICKS)), []
    for session, age in zip(SESSIONS, AGES, strict=True):
        whole, fresh = one_hot[session].max(0), math.exp(-age / 15)
        rows.append((whole, whole, 0.3 * fresh))
        for place, item in enumerate(session[:-1]):
            later = sum(one_hot[i] * math.exp(-d / 2) for d, i in enumerate(session[place + 1 :]))
            rows.append((one_hot[item], later, 0.7 * fresh))
    x, y, weight = map(np.array, zip(*rows, strict=True))
    matrix = np.linalg.solve(x.T * weight @ x + 2 * one_hot, x.T * weight @ y)
    decays = {"distance_decay": 2, "position_decay": 3, "age_decay": 15}
    for items, scores in scored("slist", balance=0.3, penalty=2, **decays):
        expected = sum(matrix[item] * math.exp(-back / 3) for back, item in enumerate(items[::-1]))
        np.testing.assert_allclose(scores, expected, atol=1e-5)


@pytest.mark.parametrize(("model", "settings"), [("slist", {}), ("srgnn", {"dim": 4096})])
def test_a_model_too_large_for_the_machine_is_refused_before_it_is_built(
    model, settings, monkeypatch
):
    monkeypatch.setattr(training, "build_model", None)
    [catalogue] = FOLD.catalogues
    huge = replace(FOLD, catalogues=(replace(catalogue, ids=range(10**9)),))
    with pytest.raises(InputError, match=rf"{model} needs [\d,.]+ GB or more for 1,000,000,000"):
        trainer_for(model, huge, **settings)
