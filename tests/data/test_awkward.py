"""One log in the shapes that users bring. Each gives the clean result, or names its cause."""

import json
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from raysbr.data.dataset import Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import inspect_data, prepare
from raysbr.errors import InputError
from tests.helpers import fold_of


@pytest.fixture
def walks(clicks):
    return clicks.groupby("session_id", sort=False).item_id.agg(list).tolist()


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def as_dates(clicks):
    return pd.to_datetime(clicks.timestamp, unit="s")


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("titles", [('"Big', 'pizza 12"'), ('"a', '"b'), ('"Weird" Al', '7" x "')])
def test_a_lone_quote_between_tabs_is_a_character(titles, first, clicks, load):
    titled = clicks.assign(title="plain")
    titled.loc[[20, 320], "title"] = titles
    titled = titled[["title", *clicks]] if first else titled
    text = "\n".join("\t".join(map(str, row)) for row in [titled.columns, *titled.to_numpy()])
    assert load(text).fingerprint == load(clicks).fingerprint


def test_quotes_that_swallow_rows_are_refused_and_real_line_breaks_are_not(clicks, load):
    lines = clicks.assign(title="x").to_csv(index=False).splitlines()
    lines[20], lines[320] = lines[20][:-1] + '"Big', lines[320] + '"'
    with pytest.raises(InputError, match="line 21: a quote opens"):
        load("\n".join(lines))
    reviewed = clicks.assign(review='fine\tand\n"good"').to_csv(index=False, sep="\t")
    assert load(reviewed).fingerprint == load(clicks).fingerprint


@pytest.mark.parametrize("name", ["time_ms", "logged", "server_ts"])
def test_an_exact_time_is_taken_over_a_date(name, clicks, load):
    both = clicks.assign(date=as_dates(clicks).dt.date, **{name: clicks.timestamp * 1000})
    assert load(shuffled(both.drop(columns="timestamp"))).fingerprint == load(clicks).fingerprint


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("timeframe", [0, 900, 1500, 70_000]),
        ("seconds_into_session", [0, 1, 8, 70]),
        ("offset", [3, 5, 8, 13]),
        ("n", [1, 2, 3, 4]),
    ],
)
def test_an_unused_column_orders_the_clicks_of_one_day(name, steps, clicks, load, sequences, walks):
    days = as_dates(clicks).groupby(clicks.session_id).transform("min").dt.date
    dated = clicks.drop(columns="timestamp").assign(date=days, **{name: np.tile(steps, 100)})
    assert sorted(sequences(load(shuffled(dated)))) == sorted(walks)


def test_a_time_that_may_order_ties_is_asked_about(clicks, load):
    days = as_dates(clicks).groupby(clicks.session_id).transform("min").dt.date
    dated = clicks.assign(timestamp=days, updated_at=clicks.timestamp[::-1].to_numpy() + 10**7)
    with pytest.raises(InputError, match="--time-column 'updated_at', or --order-column none"):
        load(dated)
    expected = load(dated.drop(columns="updated_at")).fingerprint
    assert load(dated, order_column="none").fingerprint == expected
    assert (
        load(dated.drop(columns="updated_at").assign(quantity=[2, 1, 1, 5] * 100)).fingerprint
        == expected
    )


@pytest.mark.parametrize("by_session", [False, True])
def test_a_file_sorted_newest_first_is_read_upwards(by_session, clicks, load):
    coarse = clicks.assign(timestamp=clicks.timestamp // 60 * 60)
    backwards = (
        coarse[::-1].sort_values("session_id", kind="stable") if by_session else coarse[::-1]
    )
    assert load(backwards).fingerprint == load(coarse).fingerprint
    sessions_alone = coarse.sort_values(
        "session_id", key=lambda ids: -ids.astype(int), kind="stable"
    )
    assert load(sessions_alone).fingerprint == load(coarse).fingerprint


def test_a_place_on_a_page_is_not_the_click_order(clicks, load, sequences, walks):
    placed = clicks.drop(columns="timestamp").assign(
        position=np.random.default_rng(0).integers(1, 11, 400)
    )
    dataset = load(placed)
    assert sequences(dataset) == walks
    assert "'position' repeats within sessions" in dataset.notes[0]
    assert sequences(load(placed, order_column="position")) != walks
    assert sequences(load(placed.assign(position=[4, 3, 2, 1] * 100))) == [w[::-1] for w in walks]


@pytest.mark.parametrize("pattern", ["%m%d", "%y%m%d", "%m%d%H%M", "%Y%m%d%H"])
def test_digits_that_spell_a_date_are_not_seconds(pattern, clicks, load):
    spelled = clicks.assign(timestamp=as_dates(clicks).dt.strftime(pattern))
    with pytest.raises(InputError, match=f"--time-format '{pattern}'"):
        load(spelled)
    assert load(spelled, time_format=pattern).summary["periods"]["train"]["start"][4:10] == "-11-14"


def test_a_log_without_years_cannot_cross_new_year(clicks, load):
    with pytest.raises(InputError, match="cross New Year"):
        load(clicks.assign(timestamp=np.repeat([1230, 1231, 101, 102], 100)), time_format="%m%d")


def test_only_groups_that_are_sorted_beyond_chance_are_shuffled(load, sequences):
    rng = np.random.default_rng(0)
    baskets = [(100 + rng.permutation(60)[:20]).astype(str).tolist() for _ in range(60)]
    baskets[3], baskets[4] = sorted(baskets[3]), sorted(baskets[4])[:4]
    baskets[5] = [*sorted(baskets[5][1:]), baskets[5][0]]
    rows = [
        (f"{n:02}", item, 1_700_000_000 + n * 99) for n, each in enumerate(baskets) for item in each
    ]
    dataset = load(pd.DataFrame(rows, columns=["InvoiceNo", "StockCode", "event_timestamp"]))
    read = sequences(dataset)
    assert [n for n, basket in enumerate(baskets) if read[n] != basket] == [3, 5]
    assert sorted(read[3]) == baskets[3]
    assert any("complete a basket" in note for note in dataset.notes)


SPELLINGS = {
    "json": lambda ids: json.dumps(ids),
    "python": lambda ids: str(ids),
    "numbers": lambda ids: str([int(each) for each in ids]),
    "tuple": lambda ids: str(tuple(ids)),
    "numpy": lambda ids: str(np.array(ids)),
    "numpy floats": lambda ids: str(np.array(ids, float)),
    "numpy scalars": lambda ids: str(list(np.array(ids, int))),
    "numpy's repr": lambda ids: repr(np.array(ids)),
    "wrapped": lambda ids: np.array2string(np.array(ids, int), max_line_width=10),
    "postgres": lambda ids: "{" + ",".join(ids) + "}",
    **{f"by {mark!r}": mark.join for mark in (" ", ",", ", ", "|", ";")},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_list_in_a_cell_is_a_session(spelling, load, sequences, walks):
    rows = pd.DataFrame({"session_id": range(100), "item_id": map(SPELLINGS[spelling], walks)})
    assert sequences(load(rows)) == walks


def test_ids_with_spaces_are_no_lists_and_bad_lists_name_their_cause(clicks, load):
    assert load(clicks.assign(item_id="Red " + clicks.item_id)).summary["items"] == 12
    for cell, cause in (("[1 2 ... 9]", "cut short"), ("[[1, 2], [3]]", "lists within a list")):
        with pytest.raises(InputError, match=cause):
            load(pd.DataFrame({"session_id": [1], "item_id": [cell]}))
    with pytest.raises(InputError, match=r"line 2: timestamp .* not as long"):
        load('session_id,item_id,timestamp\n1,"[1, 2]",[1700000000]\n')


def test_list_columns_keep_their_times(clicks, load, sequences, walks):
    rows = clicks.groupby("session_id", sort=False).agg(list).reset_index()
    expected = load(clicks).fingerprint
    assert load(rows).fingerprint == expected
    assert load(rows.to_parquet(), "a.parquet").fingerprint == expected
    assert load(rows.to_json(orient="records", lines=True)).fingerprint == expected
    assert prepare(DataOptions(), frames=[rows]).fingerprint == expected
    once = rows.assign(item_id=rows.item_id.map(sorted), timestamp=rows.timestamp.str[0])
    assert sorted(sequences(load(once))) == sorted(map(sorted, walks)), "a list is never shuffled"
    assert sequences(load(pd.DataFrame({"items": map(" ".join, walks)}))) == walks


def test_lines_of_an_id_and_its_items(load, sequences, walks):
    walks = [walk[: 2 + n % 3] for n, walk in enumerate(walks)]
    text = "\n".join(" ".join([str(n), *walk]) for n, walk in enumerate(walks))
    with pytest.raises(InputError, match="give --format sequences"):
        load(text)
    assert sequences(load(text, format="sequences")) == walks


def cases_of(fold, cases):
    ids, stream = np.array(fold.catalogues[0].ids), cases.streams[0]
    spans = zip(stream.start, stream.end, cases.target, strict=True)
    return sorted((" ".join(ids[stream.item[a:b]]), ids[target]) for a, b, target in spans)


@pytest.mark.parametrize("order", ["forwards", "backwards", "shuffled"])
@pytest.mark.parametrize(
    "header",
    [
        ("session_id:token", "item_id_list:token_seq", "item_id:token"),
        ("locale", "prev_items", "next_item"),
    ],
)
def test_only_the_given_targets_are_cases(header, order, save, walks):
    parts, expected = {}, []
    for key, part in (
        ("data", walks[:80]),
        ("validation_data", walks[80:90]),
        ("test_data", walks[90:]),
    ):
        rows = [(" ".join(walk[:n]), walk[n]) for walk in part for n in (2, 3)]
        frame = pd.DataFrame([(n, *row) for n, row in enumerate(rows)], columns=header)
        frame = {"forwards": frame, "backwards": frame[::-1], "shuffled": shuffled(frame)}[order]
        parts[key] = (save(frame.to_csv(index=False, sep="\t")),)
        expected.append(sorted(rows))
    dataset = prepare(DataOptions(**parts))
    validation, test = fold_of(dataset), fold_of(dataset, Period.TEST)
    found = (validation, validation.fitted), (validation, validation.scored), (test, test.scored)
    assert [cases_of(*each) for each in found] == expected
    assert (dataset.summary["sessions"], dataset.summary["events"]) == (100, 400)


def test_validation_data_needs_a_test_side_and_no_other_cut(clicks, save):
    files = {"data": (save(clicks),), "validation_data": (save(clicks),)}
    with pytest.raises(InputError, match="needs --test-data"):
        prepare(DataOptions(**files))
    with pytest.raises(InputError, match="each set the validation period"):
        DataOptions.parse(files | {"validation_share": 0.2}, "options")


def test_nested_values_have_dotted_names(clicks, load):
    records = [
        {
            "context": {"session": {"id": s}},
            "item": {"id": i, "tags": ["a"]},
            "at": {"timestamp": t},
        }
        for s, i, t in clicks.itertuples(index=False)
    ]
    sessions = [
        {"session": key, "hits": rows.drop(columns="session_id").to_dict("records")}
        for key, rows in clicks.groupby("session_id")
    ]
    expected = load(clicks).fingerprint
    for rows in (records, sessions):
        parquet.write_table(pa.Table.from_pylist(rows), stored := pa.BufferOutputStream())
        for content in (
            "\n".join(map(json.dumps, rows)),
            json.dumps(rows, indent=1),
            stored.getvalue().to_pybytes(),
        ):
            assert load(content).fingerprint == expected
    assert load(json.dumps(records), item_column="item.id").fingerprint == expected
    assert prepare(DataOptions(), frames=[pd.DataFrame(records)]).fingerprint == expected


def test_a_workbook(clicks, load, tmp_path):
    def saved(**sheets):
        with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, index=False, startrow=2)
        return inspect_data(DataOptions(data=(str(path),)))

    typed = clicks.astype({"item_id": int}).assign(timestamp=as_dates(clicks))
    assert (
        saved(about=pd.DataFrame({"Notes": ["x"]}), log=typed).fingerprint
        == load(clicks).fingerprint
    )
    with pytest.raises(InputError, match="both hold such a table"):
        saved(may=typed, june=typed)
    with pytest.raises(InputError, match=r"sheet 'log', line 4: .*rounded"):
        saved(log=typed.assign(item_id=1.234567890123456e18))
    with zipfile.ZipFile(tmp_path / "far.xlsx", "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", '<c r="XFD1048576"><v>1</v></c>')
    with pytest.raises(InputError, match="limit of 50,000,000 cells"):
        inspect_data(DataOptions(data=(str(tmp_path / "far.xlsx"),)))
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        load("text", "fake.xlsx")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_named_and_never_guessed(encoding, clicks, load):
    accented = clicks.assign(item_id="é" + clicks.item_id)
    for text in (
        accented.to_csv(index=False),
        accented.to_json(orient="records", lines=True, force_ascii=False),
    ):
        with pytest.raises(InputError, match="--encoding"):
            load(text.encode(encoding))
        assert (
            load(text.encode(encoding), encoding=encoding).fingerprint == load(accented).fingerprint
        )
    with pytest.raises(InputError, match="not a text encoding"):
        DataOptions.parse({"encoding": "base64"}, "options")


def test_colons_with_any_ratings(clicks, load):
    rated = clicks.set_axis(["user", "item", "timestamp"], axis=1)
    rated.insert(2, "rating", np.arange(400) % 11 * 10)
    assert (
        load(rated.to_csv(index=False, header=False).replace(",", "::")).fingerprint
        == load(rated).fingerprint
    )


def test_repeats_and_low_ratings_can_be_left_out(clicks, load):
    clicks = clicks.assign(item_id=np.arange(400) % 11, rating=4)
    reloads = pd.concat([clicks, clicks[::2]]).sort_index(kind="stable")
    assert load(reloads).summary["immediate_repeat_share"] == pytest.approx(1 / 3)
    assert load(reloads, collapse_repeats=True).fingerprint == load(clicks).fingerprint
    disliked = pd.concat([clicks, clicks[::2].assign(item_id=999, rating=3.5)])
    assert load(disliked, min_rating=4).fingerprint == load(clicks).fingerprint
    with pytest.raises(InputError, match="no rating column"):
        load(clicks.drop(columns="rating"), min_rating=4)


def test_a_message_gives_every_missing_role_with_advice_that_works(clicks, load):
    odd = clicks.set_axis(["warenkorb_cart", "artikel", "wann"], axis=1)
    odd.insert(0, "session_start", clicks.groupby("session_id").timestamp.transform("min"))
    with pytest.raises(InputError) as refusal:
        load(odd)
    for advice in (
        "--item-column. The likeliest is 'artikel' ('110')",
        "'warenkorb_cart'",
        "--time-column 'wann'",
    ):
        assert advice in str(refusal.value)
    named = {"session_column": "warenkorb_cart", "item_column": "artikel"}
    assert load(odd, **named, time_column="wann").fingerprint == load(clicks).fingerprint
    with pytest.raises(
        InputError, match=r"belong to a whole session or user\. Say --time-column none"
    ):
        load(odd.drop(columns="wann"), **named)


@pytest.mark.parametrize("uri", ["https://host/log.csv", "s3://key:secret@bucket/log.csv"])
def test_a_uri_that_cannot_be_stored_is_refused(uri):
    with pytest.raises(InputError, match=r"s3://|credentials") as refusal:
        DataOptions.parse({"data": [uri]}, "options")
    assert "secret" not in str(refusal.value)


def test_cases_as_a_spreadsheet_saves_them(load, walks):
    rows = pd.DataFrame(
        [(" ".join(w[:3]), w[3]) for w in walks], columns=["prev_items", "next_item"]
    )
    saved = rows.astype({"next_item": float}).to_csv(index=False) + ",\n"
    assert load(saved).fingerprint == load(rows).fingerprint


@pytest.mark.parametrize(("corner", "is_refused"), [("AA1000000", False), ("AY1000000", True)])
def test_a_sheets_cells_are_counted_by_its_columns(corner, is_refused, tmp_path):
    with zipfile.ZipFile(tmp_path / "wide.xlsx", "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", f'<c r="Z1"></c><c r="{corner}"></c>')
    with pytest.raises(InputError, match="limit of" if is_refused else "cannot be read as a work"):
        inspect_data(DataOptions(data=(str(tmp_path / "wide.xlsx"),)))


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet"])
def test_a_full_visitor_id_is_chosen_over_a_mostly_empty_user_id(
    name, clicks, load, sequences, walks
):
    """Two visitors' sessions began in each second, and so have the same `ga_session_id`."""
    number = clicks.pop("session_id").astype(int)
    log = clicks.assign(
        user_id=np.where(number % 7 == 6, "u" + number.astype(str), None),
        user_pseudo_id="c" + number.astype(str),
        ga_session_id=number // 2,
    )
    content = {
        "log.csv": log,
        "log.jsonl": log.to_json(orient="records", lines=True),
        "log.parquet": log.to_parquet(),
    }
    assert sorted(sequences(load(content[name], name))) == sorted(walks)


def test_parts_that_would_choose_different_user_columns_are_refused(clicks, save, tmp_path):
    log = clicks.assign(user_id=clicks.session_id, anonymous_id="a" + clicks.session_id)
    save(log[:200], "parts/1.csv")
    save(log[200:].assign(user_id=None), "parts/2.csv")
    with pytest.raises(InputError, match="Choose one with --user-column"):
        inspect_data(DataOptions(data=(str(tmp_path / "parts"),)))
