import json
import tracemalloc
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from raysbr.data.dataset import Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import inspect_data, prepare
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.errors import InputError
from tests.helpers import fold_of


def sizes(dataset, unit="sessions"):
    return [period[unit] for period in dataset.summary["periods"].values()]


@pytest.fixture
def histories():
    """20 users with 5 items on each of 20 days, a day's items sorted by id."""
    rng = np.random.default_rng(1)
    rows = [
        (f"u{user}", item, 1_700_000_000 + day * 86_400)
        for user in range(20)
        for day in range(20)
        for item in sorted(rng.choice(30, 5, replace=False))
    ]
    return pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])


def test_the_simulated_shop_says_what_it_is():
    dataset = prepare(DataOptions(shop={"domains": 2, "sessions": 300}))
    assert dataset.simulated and "simulated" in dataset.notes[0]
    assert dataset.log.domains == ("books", "films")
    assert json.loads(json.dumps(dataset.summary, allow_nan=False)) == dataset.summary


def test_sessions_go_whole_to_the_period_of_their_last_click(clicks, load):
    assert load(clicks).summary["examples"] == {"train": 240, "validation": 30, "test": 30}
    clicks.loc[3, "timestamp"] += 100 * 3600
    dataset = load(clicks)
    assert sizes(dataset) == [80, 10, 10]
    assert (dataset.log.period[:4] == Period.TEST).all()


def test_without_timestamps_the_file_gives_the_order(clicks, load, sequences):
    backwards = clicks.drop(columns="timestamp")[::-1]
    dataset = load(backwards)
    assert sequences(dataset) == backwards.item_id.to_numpy().reshape(100, 4).tolist()
    assert dataset.log.period.tolist() == [0] * 320 + [1] * 40 + [2] * 40


def test_histories_are_cut_by_events_and_never_within_a_moment(histories, load):
    assert sizes(load(histories), "events") == [1500, 300, 200]
    assert sizes(load(histories, test_share=0.12), "events") == [1500, 300, 200]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"test_share": 0.2, "validation_share": 0.3}, [50, 30, 20]),
        ({"test_days": 1, "validation_days": 0.5}, [64, 12, 24]),
        ({"test_from": "2023-11-18", "validation_from": "2023-11-17T01:00+01:00"}, [50, 24, 26]),
        ({"train_fraction": 1 / 3}, [27, 3, 10]),
    ],
)
def test_other_cuts(options, expected, clicks, load):
    assert sizes(load(clicks, **options)) == expected


def test_idle_gaps_cut_sessions_and_types_are_filtered(clicks, load):
    visits = clicks.assign(session_id=clicks.session_id.astype(int) % 7, event="View")
    visits = visits.rename(columns={"session_id": "visitorid"})
    carts = visits[:50].assign(event="addtocart")
    dataset = load(pd.concat([visits, carts]), session_gap=30, event_types=("view",))
    assert (dataset.summary["events"], dataset.summary["sessions"]) == (450, 100)
    assert dataset.summary["dropped"][0] == {"filter": "other event types", "events": 50}
    assert dataset.summary["examples"] == load(clicks).summary["examples"]
    assert load(visits).summary["sessions"] == 7
    with pytest.raises(InputError, match=r"type 'click'.*'view' \(400\)"):
        load(visits, event_types=("click",))


def test_sessions_numbered_within_each_user_stay_apart(clicks, load):
    number = clicks.session_id.astype(int)
    dataset = load(clicks.assign(user_id=number // 5, session_id=number % 5))
    assert sizes(dataset) == [80, 10, 10]


def test_clicks_on_one_date_keep_file_order_or_a_sequence_columns(load, sequences):
    rows = [
        (session, item, f"2024-01-{session + 1:02}", step)
        for session in range(28)
        for item, step in zip("bca", (10, 9, 11), strict=True)
    ]
    frame = pd.DataFrame(rows, columns=["session", "item", "date", "seq"])
    assert sequences(load(frame.drop(columns="seq"))) == [list("bca")] * 28
    assert sequences(load(frame)) == [list("cba")] * 28


@pytest.mark.parametrize("kind", [int, str])
@pytest.mark.parametrize("ascending", [True, False])
def test_ties_in_item_order_are_shuffled_the_same_way(kind, ascending, histories, load):
    dataset = load(histories.astype({"item_id": kind}).sort_values("item_id", ascending=ascending))
    assert dataset.summary["ties"] == {"share": 1, "in_item_order": 1, "shuffled": True}
    assert "shuffled" in dataset.notes[0]
    assert dataset.fingerprint == load(histories).fingerprint
    assert 0.45 < (np.diff(dataset.log.item.reshape(-1, 5)) > 0).mean() < 0.55


@pytest.mark.parametrize("key", ["user_id", "session_id"])
@pytest.mark.parametrize("variant", ["timed", "untimed", "gap"])
def test_the_test_file_changes_nothing_in_validation(key, variant, histories, load):
    log = histories.rename(columns={"user_id": key})
    log["timestamp"] += log.index // 100 * 60
    other = log.sample(frac=0.5, random_state=0)
    other = other.assign(item_id=other.item_id - 9, timestamp=other.timestamp + 7)
    frames = [log, log[:300], other]
    if variant == "untimed":
        frames = [frame.drop(columns="timestamp") for frame in frames]
    gap = 30 if variant == "gap" else None
    datasets = [load(frames[0], test=test, leaks="drop", session_gap=gap) for test in frames[1:]]
    folds = [fold_of(dataset) for dataset in datasets]
    assert len(folds[0].scored)
    np.testing.assert_equal(asdict(folds[0]), asdict(folds[1]))


def test_a_ready_made_split_is_scored_as_given(clicks, load):
    test = clicks[:8].assign(timestamp=clicks.timestamp + 10**6, item_id=list("abababab"))
    dataset = load(clicks, test=test)
    assert dataset.summary["sessions"] == 102
    assert dataset.summary["examples"] == {"train": 270, "validation": 30, "test": 6}
    assert "Do both files write ids the same way?" in dataset.notes[0]


def test_a_users_test_events_follow_their_history(histories, load):
    last = histories.groupby("user_id").tail(1)
    dataset = load(histories.drop(last.index), test=last)
    assert fold_of(dataset, Period.TEST).scored.input_length.tolist() == [99] * 20


def test_two_files_equal_one_file_with_a_domain_column(histories, load, save):
    domain = np.where(histories.item_id % 2, "food", "kitchen")
    files = [save(histories[domain == name], f"{name}.csv") for name in ("food", "kitchen")]
    dataset = prepare(DataOptions(data=files))
    assert dataset.log.domains == ("food", "kitchen")
    assert dataset.fingerprint == load(histories.assign(domain=domain)).fingerprint
    three = histories.assign(domain=np.where(histories.item_id == 0, "toys", domain))
    assert load(three, domains=("Kitchen", "food")).log.domains == ("kitchen", "food")
    with pytest.raises(InputError, match=r"3 values.*--domain"):
        load(three)


def test_the_other_domains_input_is_strictly_earlier(histories, load):
    fold = fold_of(load(histories.assign(domain=np.where(histories.item_id % 2, "a", "b"))))
    for domain in (0, 1):
        cases = fold.scored.take(fold.scored.domain == domain)
        own, other = cases.streams[domain], cases.streams[1 - domain]
        assert (other.time[other.end - 1] < own.time[own.end]).all()
        left_out = other.end < other.bounds[cases.group + 1]
        assert (other.time[other.end[left_out]] >= own.time[own.end[left_out]]).all()


def test_two_domains_must_be_able_to_meet(histories, save):
    strangers = histories.assign(user_id=histories.user_id + "x")
    with pytest.raises(InputError, match="no shared user"):
        prepare(DataOptions(data=(save(histories), save(strangers))))
    untimed = histories.drop(columns="timestamp")
    with pytest.raises(InputError, match="need timestamps"):
        prepare(DataOptions(data=(save(untimed), save(untimed))))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_length": 5}, "no sequence has 5 events"),
        ({"min_length": 5, "unknown_targets": "drop"}, "leave nothing.*sessions under 5 events"),
        ({"min_item_count": 500}, "no item is seen 500 times"),
        ({"min_prefix": 4}, "leave nothing.*--min-prefix"),
        ({"test_from": "2030-01-01"}, "test period has no case"),
        ({"test_from": "2001-01-01"}, "takes every event"),
    ],
)
def test_settings_that_leave_no_case_name_the_cause(options, cause, clicks, save):
    with pytest.raises(InputError, match=cause):
        prepare(DataOptions(data=(save(clicks),), **options))


def test_the_yoochoose_preset_follows_the_papers_script(load):
    rng = np.random.default_rng(2)
    session = np.sort(rng.integers(3000, size=9000))
    item = np.where(session > 2900, rng.integers(1300, 1520, 9000), rng.integers(1500, size=9000))
    log = pd.DataFrame({"session": session, "item": item, "ts": 1_700_000_000 + session * 307})

    def at_least(frame, column, count):
        return frame[frame.groupby(column).ts.transform("size") >= count]

    kept = at_least(at_least(at_least(log, "session", 2), "item", 5), "session", 2)
    is_test = kept.ts > kept.ts.max() - 86_400
    train, test = kept[~is_test], kept[is_test]
    test = test[test.item.isin(train.item)]
    summary = load(log, preset="yoochoose-1-4").summary
    assert summary["examples"]["test"] == len(test) - test.session.nunique()
    quarter = (len(train) - train.session.nunique()) / 4
    assert summary["refit_examples"] == pytest.approx(quarter, abs=5)  # sessions stay whole


def test_the_audit_counts_duplicates_repeats_and_the_successor_floor(load):
    # Training has a>b twice as often as a>c, so the targets of "acac" rank 2, 1 and 2.
    walks = ["abab"] * 6 + ["acac"] * 4
    rows = [
        (s, item, 1_700_000_000 + s * 9 + n) for s in range(10) for n, item in enumerate(walks[s])
    ]
    frame = pd.DataFrame([*rows, rows[0]], columns=["session", "item", "ts"])
    summary = load(frame, min_item_count=1, drop_duplicates=True).summary
    assert summary["duplicate_rows"] == 1
    assert summary["repeat_share"]["test"] == pytest.approx(2 / 3)
    assert summary["successor_floor"]["test"] == pytest.approx(
        {"recall_at_20": 1, "mrr_at_20": 2 / 3}
    )


def test_one_long_session_costs_no_more_than_its_events():
    def peak(session):
        events = np.arange(len(session))
        frame = pd.DataFrame(
            {"session": session, "item": events % 50, "ts": 1_700_000_000 + events}
        )
        tracemalloc.start()
        try:
            inspect_data(DataOptions(), frames=[frame])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    short = np.arange(60_000) // 4
    assert peak(np.maximum(short, 12_499)) < 1.5 * peak(short)


def test_repeats_are_found_alike_in_parts(clicks, load, monkeypatch):
    dataset = load(clicks)
    expected = clicks.duplicated(["session_id", "item_id"])[:320][np.arange(320) % 4 > 0].sum()
    whole = fold_of(dataset).fitted.repeat
    monkeypatch.setattr("raysbr.data.protocol.folds.SORTED_AT_ONCE", 7)
    assert fold_of(dataset).fitted.repeat.tolist() == whole.tolist()
    assert whole.sum() == expected


def test_a_request_is_made_at_the_last_click_of_either_domain(load):
    log = simulate(Shop(domains=2, sessions=60, items=8))
    log["timestamp"] = 1_700_000_000 + log.index
    fold = fold_of(load(log))
    cases = fold.scored
    asked = cases.request_times(np.arange(len(cases))) // 10**6 - 1_700_000_000
    targets = [fold.catalogues[d].ids[t] for d, t in zip(cases.domain, cases.target, strict=True)]
    assert log.item_id[asked + 1].tolist() == targets
