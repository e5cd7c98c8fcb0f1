"""The counts that these public data sets are known by."""

import numpy as np
import pytest

from raysbr.data.options import DataOptions
from raysbr.data.prepare import inspect_data, prepare
from raysbr.errors import InputError

pytestmark = pytest.mark.slow


def ready_made(folder, **options):
    return DataOptions(data=(f"{folder}/train.*",), test_data=(f"{folder}/test.*",), **options)


@pytest.mark.parametrize(
    ("name", "min_prefix", "expected"),
    [
        ("yoochoose-1-64", 1, (369_859, 55_898, 17_376)),
        ("retailrocket", 2, (433_648, 15_132, 36_968)),
        ("yoochoose-100k", 1, (52_484, 10_152, 2_933)),
    ],
)
def test_benchmark_splits(name, min_prefix, expected, real_data):
    summary = prepare(ready_made(real_data / name, min_prefix=min_prefix)).summary
    cases = summary["examples"]
    training = cases["train"] + cases["validation"]
    assert (training, cases["test"], summary["vocabulary"]["test"]["all"]) == expected


def test_food_and_kitchen(real_data):
    files = [str(real_data / f"amazon-food-kitchen/{name}.csv.gz") for name in ("food", "kitchen")]
    summary = prepare(DataOptions(data=files, unknown_targets="drop")).summary
    assert summary["sessions"] == 7_144
    assert summary["domains"] == {
        "food": {"events": 83_663, "items": 11_837},
        "kitchen": {"events": 89_885, "items": 16_258},
    }
    assert summary["vocabulary"]["validation"] == {"food": 2_561, "kitchen": 3_566}
    cases = summary["examples_by_domain"]["validation"]
    assert cases == pytest.approx({"food": 4_600, "kitchen": 5_400}, abs=100)
    assert summary["ties"]["shuffled"]


def test_movies_and_books_under_the_papers_filters(real_data):
    options = DataOptions(data=(str(real_data / "amazon-movie-book"),), preset="amazon-pair")
    summary = prepare(options).summary
    assert (summary["events"], summary["users"]) == (148_205, 15_352)
    assert summary["events"] - sum(step["events"] for step in summary["dropped"][:3]) == 6_482


def test_the_leaky_split_is_refused(real_data):
    options = ready_made(real_data / "amazon-leaky")
    assert inspect_data(options).summary["leaked_events"] == 3_432
    with pytest.raises(InputError, match="3,432 test events"):
        prepare(options)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("yoochoose-clicks.dat", (1_913, 461)),
        ("diginetica-train-item-views.csv", (12_391, 2_986)),
        ("otto-train.jsonl", (862, 20)),
        ("retailrocket-sessions.csv", (10_080, 2_950)),
    ],
)
def test_files_as_published(name, expected, real_data):
    summary = inspect_data(DataOptions(data=(str(real_data / "formats" / name),))).summary
    assert (summary["events"], summary["sessions"]) == expected


AWKWARD = {
    "stray-quotes.tsv": {},
    "date-beside-millis.csv": {},
    "nested.jsonl": {},
    "workbook.xlsx": {},
    "latin-1.csv": {"encoding": "latin-1"},
    "reloads.csv": {"collapse_repeats": True},
    "ratings.csv": {"min_rating": 4},
    "newest-first.csv": {},
    "position-on-page.csv": {},
    "list-in-cell.csv": {},
    "list-column.parquet": {},
    "sequence-per-line.txt": {"format": "sequences"},
    "month-and-day.csv": {"time_format": "%m%d"},
}


@pytest.mark.parametrize("name", AWKWARD)
def test_simulated_awkward_files(name, real_data, sequences):
    clean = prepare(DataOptions(data=(str(real_data / "awkward" / "clean.csv"),)))
    dataset = prepare(DataOptions(data=(str(real_data / "awkward" / name),), **AWKWARD[name]))
    assert sorted(sequences(dataset)) == sorted(sequences(clean))
    assert dataset.fingerprint == clean.fingerprint or list(AWKWARD).index(name) > 6


def test_simulated_cases_as_recbole_writes_them(real_data):
    sides = {"data": "train", "validation_data": "valid", "test_data": "test"}
    files = {
        key: (str(real_data / f"awkward/prefixes.{side}.inter"),) for key, side in sides.items()
    }
    assert prepare(DataOptions(**files)).summary["examples"] == {
        "train": 737,
        "validation": 90,
        "test": 89,
    }


def test_online_retail(real_data):
    dataset = prepare(DataOptions(data=(str(real_data / "online-retail"),)))
    assert (dataset.summary["sessions"], dataset.summary["items"]) == (4_657, 3_143)
    same = np.diff(dataset.log.sequence) == 0
    assert (np.diff(dataset.log.item)[same] > 0).mean() < 0.56, "in the file it is 0.67"


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("delta", {}, {"events": 800}),
        ("ga4-same-second.csv", {}, {"sessions": 200, "users": 50}),
        ("ga4-export.jsonl", {}, {"sessions": 200, "users": 50}),
        ("segment.jsonl", {}, {"events": 1000, "users": 200}),
        ("hive-event", {}, {"event_types": {"view": 600, "cart": 200, "purchase": 200}}),
        ("grouped-times.parquet", {}, {"events": 1000, "has_time": True}),
        ("uuid-ids.parquet", {}, {"events": 1000, "items": 60}),
        ("unclicked-feed.csv", {}, {"events": 1000}),
        ("zeros-lost.csv", {"leading_zeros": "drop"}, {"items": 60}),
    ],
)
def test_simulated_exports(name, options, expected, real_data):
    given = DataOptions(data=(str(real_data / "exports" / name),), **options)
    summary = inspect_data(given).summary
    assert {key: summary[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        ("tags-*", "list"),
        ("attributes.json", "list"),
        ("variant-rows.csv", "list"),
        ("vectors-*", "vector"),
        ("dates-*", "number"),
    ],
)
def test_simulated_item_tables(names, kind, real_data):
    log, found = (str(real_data / "exports/clean.csv"),), set()
    for file in (real_data / "exports").glob(names):
        [table] = inspect_data(DataOptions(data=log, items=(str(file),))).summary["item_tables"]
        [own] = table["columns"].keys() - {"title", "category", "price"}
        found.add((table["items"], table["columns"][own]))
    assert found == {(60, kind)}
