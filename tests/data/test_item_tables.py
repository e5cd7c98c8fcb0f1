import io
import json

import numpy as np
import pandas as pd
import pytest

from raysbr.data.dataset import Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.reading import item_tables
from raysbr.errors import InputError
from tests.helpers import fold_of

WORDS = ["red mug", "blue mug", "red plate", "blue plate"]


@pytest.fixture
def items():
    """The log's 12 items, and 4 that nobody clicked."""
    number = np.arange(16)
    return pd.DataFrame(
        {
            "item_id": (100 + number).astype(str),
            "title": [f"{WORDS[n % 4]} no{n}" for n in number],
            "brand": np.resize(["acme", "zeta", "nova"], 16),
            "tags": np.resize(["new|sale", "sale", "gift|new"], 16),
            "price": 1.5 + 200 * number,
            "vector": [[0.5, float(n), -1.0] for n in number],
            "url": [f"shop/{n}" for n in number],
        }
    )


@pytest.fixture
def joined(clicks, save):
    def joined(table, name=None, cache=None, log=None, **options):
        data = (save(clicks if log is None else log),)
        return prepare(DataOptions(data=data, items=(save(table, name),), **options), cache)

    return joined


def test_each_column_is_understood_and_shown(items, joined, cli, clicks, save):
    [table] = joined(items[1:]).summary["item_tables"]
    kinds = {
        "title": "text",
        "brand": "category",
        "tags": "list",
        "price": "number",
        "vector": "vector",
    }
    assert (table["columns"], table["ignored_columns"], table["unclicked"]) == (kinds, ["url"], 4)
    assert table["event_share"] == pytest.approx((clicks.item_id != "100").mean())
    _, shown, _ = cli(
        "inspect", "--data", save(clicks), "--items", save(items), "--item-kind", "price=category"
    )
    assert "category, for 100.0% of the events" in shown and "known from the start" in " ".join(
        shown.split()
    )


def test_every_container_and_spelling_gives_one_fingerprint(items, joined, clicks):
    expected = joined(items).fingerprint
    prices = items.price.map("{:,.2f}".format)
    german = prices.str.translate(str.maketrans(",.", ".,")) + " €"
    assert joined(items.to_parquet(), "a.parquet").fingerprint == expected
    assert joined(items.to_json(orient="records", lines=True)).fingerprint == expected
    assert joined(items[::-1].assign(price="$" + prices).to_csv()).fingerprint == expected
    assert joined(items.assign(price=german).to_csv(sep=";", index=False)).fingerprint == expected
    assert joined(items[items.columns[::-1]]).fingerprint == expected
    assert joined(pd.concat([items, items[:3]])).fingerprint == expected
    assert (
        prepare(DataOptions(), frames=[clicks], other_frames={"items": [items]}).fingerprint
        == expected
    )
    assert joined(items.assign(brand="x" + items.brand)).fingerprint != expected


def test_files_as_recbole_and_movielens_publish_them(joined):
    rows = [
        (100 + n, f"{WORDS[n % 4]} ({1990 + n})", 1990 + n % 3, ["Comedy Drama", "War"][n % 2])
        for n in range(12)
    ]
    header = ["item_id:token", "movie_title:token_seq", "release_year:token", "class:token_seq"]
    recbole = pd.DataFrame(rows, columns=header).to_csv(sep="\t", index=False)
    assert list(joined(recbole).summary["item_tables"][0]["columns"].values()) == [
        "list",
        "text",
        "category",
    ]
    movies = pd.DataFrame(
        [(n, f"{t}, The", g.replace(" ", "|")) for n, t, _, g in rows],
        columns=["movieId", "title", "genres"],
    )
    assert joined(movies).summary["item_tables"][0]["columns"] == {
        "title": "text",
        "genres": "list",
    }


def test_the_catalogue_has_the_tables_items_and_a_missing_value_is_the_mean(
    items, joined, tmp_path
):
    items.loc[3, "title"], items.loc[4, "price"] = None, np.nan
    for _ in range(2):  # The second comes from the cache.
        dataset = joined(items[1:], "items.csv", tmp_path / "cache")
        [catalogue] = fold_of(dataset).catalogues
        assert sorted(catalogue.ids) == items.item_id.tolist()
        row = {item: catalogue.ids.index(item) for item in ("100", "103", "115")}
        assert catalogue.counts[row["115"]] == 0
        assert not catalogue.features.matrix[row["100"]].any()
        titles = catalogue.features.columns(["brand", "tags", "price", "vector"])
        assert not titles[row["103"]].any() and titles[row["115"]].any()
        assert np.abs(catalogue.features.matrix.astype(float).mean(0)).max() < 1e-3


def test_an_item_that_comes_later_changes_nothing_in_an_earlier_fold(items, joined, clicks):
    start = pd.to_datetime(clicks.timestamp[330], unit="s")  # during validation
    dated = items.assign(available_from=[None] * 14 + [start, start + pd.Timedelta(days=99)])
    late, without = joined(dated), joined(dated[:14])
    ours, theirs = (fold_of(each).catalogues[0] for each in (late, without))
    assert ours.ids == theirs.ids
    np.testing.assert_array_equal(ours.features.matrix, theirs.features.matrix)
    assert set(fold_of(late, Period.TEST).catalogues[0].ids) - set(ours.ids) == {"114"}
    assert not any("known from the start" in note for note in late.notes)


def test_two_domains_take_one_table_or_two(items, clicks, save):
    log = save(clicks.assign(domain=np.resize(["food", "home"], 400)))
    both = pd.concat([items.assign(domain="Food"), items[:14].assign(domain="home")])
    one = prepare(DataOptions(data=(log,), items=(save(both),)))
    assert (
        one.fingerprint
        == prepare(DataOptions(data=(log,), items=(save(items), save(items[:14])))).fingerprint
    )
    assert [len(each) for each in fold_of(one).catalogues] == [16, 14]
    with pytest.raises(InputError, match="no domain column"):
        prepare(DataOptions(data=(log,), items=(save(items),)))


def test_bad_tables_name_the_cause(items, joined, monkeypatch, clicks):
    odd_price = items.astype({"price": object})
    odd_price.loc[5, "price"] = "ask us"
    short = pd.read_csv(
        io.StringIO(items.to_csv(index=False).replace("[0.5, 2.0, -1.0]", "[0.5, 2.0]"))
    )
    bad = {
        r"line 18: item_id '100' is also in line 2, with other": pd.concat(
            [items, items[:1].assign(brand="x")]
        ),
        r"No id in the item table .* 'x100'": items.assign(item_id="x" + items.item_id),
        r"line 7: price 'ask us' is not a number.*price=category": odd_price,
        r"line 4: vector .* is not a vector of 3": short,
        r"a row of totals": pd.concat([items, pd.DataFrame({"item_id": ["Total"], "price": [9]})]),
        r"column of item ids": items.rename(columns={"item_id": "thing"}),
        r"no column that describes": items[["item_id", "url"]],
        r"line 2: item_id is empty": items.assign(item_id=["", *items.item_id[1:]]),
    }
    for cause, table in bad.items():
        with pytest.raises(InputError, match=cause):
            joined(table)
    with pytest.raises(InputError, match="needs a log with times"):
        joined(items.assign(available_from="2023-01-01"), log=clicks.drop(columns="timestamp"))
    monkeypatch.setattr(item_tables, "MOST_ROWS", 10)
    for table in (items, items.to_parquet(), items.to_json(orient="records", lines=True)):
        with pytest.raises(InputError, match="limit of 10 rows"):
            joined(table)


def test_only_the_target_event_is_scored_and_all_events_are_input(clicks, load, save):
    typed = clicks.assign(event=["view", "view", "Purchase", "view"] * 100)
    fold = fold_of(load(typed, target_event="purchase"))
    assert fold.scored.input_length.tolist() == [2] * 10
    assert (len(fold.fitted), fold.fitted.is_scored_kind.sum()) == (240, 80)
    typed.loc[360:, "event"] = "view"
    with pytest.raises(
        InputError, match="test period has no case: no event of the type 'purchase'"
    ):
        prepare(DataOptions(data=(save(typed),), target_event="purchase"))
    for log, cause in ((typed, "The types are purchase, view"), (clicks, "give --event-column")):
        with pytest.raises(InputError, match=cause):
            load(log, target_event="order")


def test_words_match_however_they_are_typed(items, joined):
    titles = ["Café", "CAFE\u0301.", "\uff43afé", "红色杯子", "蓝色杯子", "杯子"] + ["other"] * 10
    dataset = joined(items[["item_id"]].assign(title=titles), item_kinds={"title": "text"})
    assert fold_of(dataset).catalogues[0].features.encoders["title"].terms == [
        "café",
        "other",
        "杯子",
        "色杯",
    ]


def column_of(dataset, name):
    return dataset.log.items[0].column(name).to_pylist()


@pytest.mark.parametrize("separator", [",", ", ", " ", "|", ";"])
def test_a_vector_needs_no_brackets(separator, items, joined):
    bare = items.assign(vector=[separator.join(map(str, each)) for each in items.vector])
    assert joined(bare).fingerprint == joined(items).fingerprint


@pytest.mark.parametrize("price", ["1,{n:03}.50", "1 {n:03},50", "1,234,{n:03}.50", "1.{n:03},5"])
def test_a_number_with_groups_is_no_vector(price, items, joined):
    table = items[["item_id"]].assign(price=[price.format(n=n) for n in range(16)])
    assert joined(table).summary["item_tables"][0]["columns"] == {"price": "number"}


@pytest.mark.parametrize("stem", ["vector_", "vector", ""])
def test_a_vector_may_lie_in_numbered_columns(stem, items, joined):
    matrix = np.random.default_rng(0).normal(size=(16, 300)).astype(np.float32)
    wide = pd.DataFrame(matrix).add_prefix(stem).iloc[:, ::-1].assign(item_id=items.item_id)
    wide.iloc[3, :-1] = np.nan
    expected = [None if row == 3 else each for row, each in enumerate(matrix.tolist())]
    for content in (wide, wide.to_parquet(), wide.to_csv(sep=";", decimal=",", index=False)):
        assert column_of(joined(content), "vector") == expected


def test_a_model_that_read_numbered_columns_apart_still_does(items):
    wide = pd.DataFrame(np.random.default_rng(0).random((16, 8))).add_prefix("e")
    kinds = dict.fromkeys(wide, "number")
    table = wide.assign(item_id=items.item_id)
    [(facts, _)] = item_tables.read_item_tables([table], ["all"], DataOptions(), [kinds])
    assert facts.kinds == kinds


def test_every_way_to_give_tags_gives_one_list(items, joined):
    table, lists = items[["item_id", "tags"]], items.tags.str.split("|")
    keyed = {key: {"tags": each} for key, each in zip(items.item_id, lists, strict=True)}
    for content in (
        table.assign(tags=lists.str.join(",")),
        table.assign(tags=lists.str.join("; ")),
        table.assign(tags=lists).explode("tags"),
        table.assign(tags=lists).explode("tags").sort_index(key=lambda i: -i, kind="stable"),
        json.dumps(keyed),
        json.dumps(keyed, indent=2),
    ):
        assert joined(content).fingerprint == joined(table).fingerprint
    bare = json.dumps({key: each["tags"] for key, each in keyed.items()})
    assert column_of(joined(bare), "attributes") == lists.tolist()


def test_commas_in_sentences_make_no_tags(items, joined):
    about = [f"good for day {n}, and for night {n} too" for n in range(16)]
    table = items[["item_id"]].assign(about=about)
    assert joined(table).summary["item_tables"][0]["columns"] == {"about": "text"}


@pytest.mark.parametrize("with_variants", [1, 16])
def test_a_shops_rows_of_variants_are_one_item(with_variants, items, joined):
    first = items[["item_id", "title", "brand", "price"]].assign(size="S")
    more = first[:with_variants].assign(title=None, brand=None, price=9999, size="L")
    dataset = joined(pd.concat([first, more]).sort_values("item_id", kind="stable"))
    for name in ("title", "brand", "price"):
        assert column_of(dataset, name) == items[name].tolist()
    assert column_of(dataset, "size") == [["S", "L"]] * with_variants + [["S"]] * (
        16 - with_variants
    )


@pytest.mark.parametrize(
    "spelled", ["%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d-%m-%Y", "%a, %d %b %Y %H:%M"]
)
def test_dates_are_read_as_in_a_log(spelled, items, joined):
    days = pd.date_range("2023-01-03", periods=16, freq="5D")
    table = items[["item_id"]]
    expected = joined(table.assign(released=days)).fingerprint
    assert joined(table.assign(released=days.strftime(spelled))).fingerprint == expected
