"""Exports that hold more than clicks: removed files, padding, and items that were only shown."""

import json
from pathlib import Path

import deltalake
import numpy as np
import pandas as pd
import pytest

from raysbr.data.options import DataOptions
from raysbr.data.prepare import inspect_data
from raysbr.errors import InputError


@pytest.fixture
def walks():
    rng = np.random.default_rng(0)
    return [list(map(str, rng.integers(1, 30, rng.integers(2, 7)))) for _ in range(100)]


def as_table(lists):
    return pd.DataFrame({"session_id": range(len(lists)), "items": list(map(json.dumps, lists))})


def padded(walk, value, front=False, length=6):
    filling = [value] * (length - len(walk))
    return filling + walk if front else walk + filling


@pytest.mark.parametrize(
    ("mark", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/x", "Hudi"),
    ],
)
@pytest.mark.parametrize("given", ["table", "table/day=1", "table/*/*.csv", "."])
def test_a_table_format_is_refused_by_name(mark, name, given, clicks, save, tmp_path):
    save("{}", "table/ignored.crc")
    save("{}", f"table/{mark}")
    part = save(clicks, "table/day=1/part-0.csv")
    with pytest.raises(InputError, match=f"table is in the format {name}"):
        inspect_data(DataOptions(data=(str(tmp_path / given),)))
    assert inspect_data(DataOptions(data=(part,))).summary["events"] == len(clicks)


def test_deltas_own_library_names_the_current_files(clicks, tmp_path, load, monkeypatch):
    table = str(tmp_path / "a table")
    typed = clicks.assign(event_type=["view", "view", "add to cart", "view"] * 100)
    deltalake.write_deltalake(table, typed, partition_by=["event_type"])
    deltalake.write_deltalake(table, typed[:320], mode="overwrite")
    for given in (table, f"{table}/*/*.parquet"):
        assert inspect_data(DataOptions(data=(given,))).fingerprint == load(typed[:320]).fingerprint
    with monkeypatch.context() as without:
        without.setattr("raysbr.data.reading.files.find_spec", lambda name: None)
        with pytest.raises(InputError, match="pip install deltalake"):
            inspect_data(DataOptions(data=(table,)))
    feature = deltalake.TableFeatures.DeletionVectors
    deltalake.DeltaTable(table).alter.add_feature(feature, allow_protocol_versions_increase=True)
    with pytest.raises(InputError, match="in the format Delta"):
        inspect_data(DataOptions(data=(table,)))


@pytest.mark.parametrize("front", [False, True])
@pytest.mark.parametrize("value", ["0", "-1", "<PAD>"])
def test_usual_padding_is_left_out(front, value, walks, load, sequences):
    dataset = load(as_table([padded(walk, value, front) for walk in walks]))
    assert sequences(dataset) == walks
    assert any(f"filled up with {value!r}" in note for note in dataset.notes)


def test_padded_times_go_with_their_items(walks, tmp_path, sequences):
    times = [[1_700_000_000 + 99 * n + k for k in range(len(w))] for n, w in enumerate(walks)]
    items = [padded(list(map(int, walk)), 0) for walk in walks]
    frame = pd.DataFrame({"items": items, "timestamp": [padded(each, 0) for each in times]})
    frame.to_parquet(tmp_path / "log.parquet")
    dataset = inspect_data(DataOptions(data=(str(tmp_path / "log.parquet"),)))
    assert sequences(dataset) == walks
    assert (dataset.log.time // 10**6).tolist() == [each for own in times for each in own]


def test_padded_cases_become_their_sessions_again(walks, load, sequences):
    rows = [
        (n, json.dumps(padded(walk[:k], "0", front=True)), walk[k])
        for n, walk in enumerate(walks)
        for k in range(1, len(walk))
    ]
    frame = pd.DataFrame(rows, columns=["session_id", "item_id_list", "item_id"])
    assert sequences(load(frame)) == walks


@pytest.mark.parametrize("value", ["30", "0"])
def test_doubtful_padding_is_refused_and_the_flag_decides(value, walks, load, sequences):
    walks[0] = ["1", "0", "2"]  # a real item
    lists = [padded(walk, value) for walk in walks]
    with pytest.raises(InputError, match=f"--padding '{value}' .* --padding none"):
        load(as_table(lists))
    assert sequences(load(as_table(lists), padding=value)) == walks
    assert sequences(load(as_table(lists), padding="none")) == lists


def test_an_item_that_is_called_0_stays(walks, load, sequences):
    drawn = np.random.default_rng(0).integers(0, 9, (100, 5)).astype(str).tolist()
    for lists in (drawn, [["0", *each[1:]] for each in walks], [["0", w[0], w[1]] for w in walks]):
        assert sequences(load(as_table(lists))) == lists


def with_shown(clicks, name, no, yes):
    shown = clicks.assign(item_id="999", timestamp=clicks.timestamp - 1, **{name: no})
    return pd.concat([shown, clicks.assign(**{name: yes})]).sort_values("timestamp", kind="stable")


@pytest.mark.parametrize(
    ("name", "no", "yes"),
    [
        ("is_click", 0, 1),
        ("Clicked", False, True),
        ("click", 0.0, 2.0),
        ("click", "0.00E+00", "1E+00"),
    ],
)
def test_rows_that_were_not_clicked_are_left_out(name, no, yes, clicks, load):
    dataset = load(with_shown(clicks, name, no, yes))
    assert dataset.fingerprint == load(clicks).fingerprint
    assert any("400 rows" in note and "not clicked" in note for note in dataset.notes)


def test_a_label_of_0_needs_a_decision_and_other_labels_none(clicks, load):
    log = with_shown(clicks, "label", 0, 1)
    with pytest.raises(InputError, match=r"--clicked-column 'label'.*--clicked-column none"):
        load(log)
    assert load(log, clicked_column="label").fingerprint == load(clicks).fingerprint
    assert load(log, clicked_column="none").summary["events"] == 800
    for other in ({"label": 1}, {"label": "shoes"}, {"label": ""}, {"click": "button"}):
        assert load(clicks.assign(**other)).fingerprint == load(clicks).fingerprint
    with pytest.raises(InputError, match="is_click 'maybe' does not say"):
        load(with_shown(clicks, "is_click", "maybe", 1))


@pytest.mark.parametrize(
    ("file", "options", "right"),
    [
        ("padded-sessions.parquet", {}, "unpadded-sessions.parquet"),
        ("padded-cases.csv", {}, "clean.csv"),
        ("unclicked.inter", {"clicked_column": "label"}, None),
        ("unclicked-feed.csv", {}, None),
    ],
)
def test_the_sample_exports(file, options, right, real_data, sequences):
    def read(name, **options):
        return inspect_data(DataOptions(data=(str(Path(real_data, "exports", name)),), **options))

    dataset = read(file, **options)
    if right:
        assert sorted(sequences(dataset)) == sorted(sequences(read(right)))
    else:
        assert len(dataset.log.item) == 1000
