"""Who, what and when, as warehouses and analytics tools write them."""

import json
import unicodedata
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import raysbr
from raysbr.data.options import DataOptions
from raysbr.data.prepare import inspect_data
from raysbr.errors import InputError

BERLIN = "Europe/Berlin"


def fingerprint_of(data, **options):
    return raysbr.inspect_log(data, data_options=options)["fingerprint"]


def as_ga4(clicks):
    def parameters(session):
        own = [{"key": "ga_session_id", "value": {"string_value": None, "int_value": int(session)}}]
        page = [{"key": "page_location", "value": {"string_value": "/", "int_value": None}}]
        return page + own if int(session) % 2 else own + page

    return [
        {
            "event_timestamp": time * 10**6,
            "user_pseudo_id": f"c{int(session) // 4}",
            "event_params": parameters(session),
            "items": [{"item_id": item, "quantity": 1}],
        }
        for session, item, time in clicks.itertuples(index=False)
    ]


def test_ga4s_session_id_is_found_among_its_parameters(clicks, save, tmp_path):
    events = as_ga4(clicks)
    table = pa.Table.from_pylist(events)
    parquet.write_table(table, tmp_path / "ga4.parquet")
    lines = save("\n".join(map(json.dumps, events)))
    for data in (lines, tmp_path / "ga4.parquet", table, pd.DataFrame(events), table.to_pandas()):
        assert fingerprint_of(data) == fingerprint_of(clicks)
    assert raysbr.inspect_log(lines, data_options={"session_column": "none"})["sessions"] == 25


@pytest.mark.parametrize(
    ("key", "options"), [("event_type", {}), ("sort", {"event_column": "sort"})]
)
def test_folders_names_are_columns(key, options, clicks, tmp_path):
    typed = clicks.assign(**{key: ["view", "view", "add/cart", "view"] * 100})
    typed.to_parquet(top := tmp_path / "domain=unrelated", partition_cols=[key])
    for data in (top, f"{top}/*/*.parquet"):
        assert fingerprint_of(data, **options) == fingerprint_of(typed, **options)


def test_a_folders_date_joins_a_time_of_day(clicks, tmp_path):
    times = pd.to_datetime(clicks.pop("timestamp"), unit="s")
    parted = clicks.assign(date=times.dt.strftime("%F"), time=times.dt.strftime("%T"))
    parted.to_parquet(tmp_path / "log", partition_cols=["date"])
    assert fingerprint_of(tmp_path / "log") == fingerprint_of(clicks.assign(timestamp=times))


def test_a_name_that_ends_in_a_known_one_is_a_candidate(clicks):
    names = {"session_id": "clickSessionId", "item_id": "click_article_id"}
    renamed = clicks.rename(columns=names).assign(previous_article_id="1", user_id="u")
    assert fingerprint_of(renamed) == fingerprint_of(clicks)
    with pytest.raises(InputError, match="--item-column"):
        fingerprint_of(renamed.assign(shown_article_id="2"))


def test_advice_works_when_followed(clicks):
    users = clicks.rename(columns={"session_id": "anonymous_id"}).assign(user_id="u")
    users.loc[200:, "user_id"] = None  # after the rows that choose a column
    with pytest.raises(InputError, match="--user-column 'anonymous_id'"):
        fingerprint_of(users)
    assert raysbr.inspect_log(users, data_options={"user_column": "anonymous_id"})["users"] == 100
    lists = clicks.groupby("session_id", sort=False).agg(
        items=("item_id", list), seen=("timestamp", list), last_date=("timestamp", "last")
    )
    with pytest.raises(InputError, match="--time-column 'seen'"):
        fingerprint_of(lists)
    assert fingerprint_of(lists, time_column="seen") == fingerprint_of(clicks)


def test_lost_zeros_are_refused_or_joined_but_a_few_twins_differ(clicks, load):
    padded = clicks.assign(item_id=np.where(clicks.index < 200, "0", "") + clicks.item_id)
    with pytest.raises(InputError, match=r"'0100' and '100'.*--leading-zeros drop"):
        load(padded)
    assert load(padded, leading_zeros="drop").fingerprint == load(clicks).fingerprint
    assert load(padded, leading_zeros="keep").summary["items"] == 24
    assert load(clicks.replace({"100": "007", "101": "7"})).summary["items"] == 12


def test_a_model_drops_the_zeros_of_its_requests_too(clicks, without_ray, tmp_path):
    options = {"data_options": {"leading_zeros": "drop"}, "trials": 1, "out": tmp_path}
    model = raysbr.run_sweep("itemknn", clicks, **options).recommender()
    assert model.recommend(["0101"], exclude=["00102"]) == model.recommend(["101"], exclude=["102"])


def test_a_type_is_one_in_any_unicode_form(clicks, load):
    forms = [unicodedata.normalize(form, "Ajouté") for form in ("NFC", "NFD")]
    typed = clicks.assign(event=["vu", forms[0], "vu", forms[1]] * 100)
    dataset = load(typed, target_event=forms[1], event_types=("vu", forms[1]))
    assert dataset.summary["event_types"] == {"vu": 200, "ajouté": 200}
    assert (dataset.log.target_kind, len(dataset.log.item)) == ("ajouté", 400)


def across_the_change(clicks, zone, change):
    """Session 50 has two clicks before the clocks change, and two after."""
    true = clicks.timestamp - clicks.timestamp[202] + int(pd.Timestamp(change).timestamp())
    true = clicks.assign(timestamp=true)
    local = pd.to_datetime(true.timestamp, unit="s", utc=True).dt.tz_convert(zone)
    return true, clicks.assign(timestamp=local.dt.strftime("%F %T"))


@pytest.mark.parametrize(
    ("zone", "change"),
    [
        (BERLIN, "2024-10-27 01:00Z"),
        ("America/Denver", "2024-11-03 08:00Z"),
        ("Australia/Sydney", "2024-04-06 16:00Z"),
    ],
)
def test_clocks_that_go_back_reorder_no_session(zone, change, clicks, load, sequences):
    true, local = across_the_change(clicks, zone, change)
    unaided = load(local)
    assert sorted(sequences(unaided)) == sorted(sequences(load(true)))
    assert any("--timezone" in note for note in unaided.notes)
    # Session 51 begins in the last seconds of the repeated hour, and no step back marks it.
    kept = clicks.session_id != "51"
    assert load(local[kept], timezone=zone.lower()).fingerprint == load(true[kept]).fingerprint


def test_shuffled_rows_say_nothing_of_the_clocks(clicks, load):
    sunday = clicks.assign(timestamp=pd.to_datetime(clicks.timestamp - 18 * 86_400, unit="s"))
    assert load(sunday.sample(frac=1, random_state=0)).fingerprint == load(sunday).fingerprint


def test_the_zone_holds_for_the_cuts_and_a_wrong_one_is_named():
    cut = DataOptions(timezone=BERLIN, test_from="2024-07-01").test_from
    assert cut == pd.Timestamp("2024-06-30 22:00Z")
    with pytest.raises(InputError, match="did you mean 'Europe/Berlin'"):
        DataOptions.parse({"timezone": "Europe/Berln"}, "flags")


def test_uuids_views_and_other_libraries_frames_are_read(clicks, tmp_path):
    ids = [uuid.UUID(int=int(each) << 100) for each in clicks.item_id]
    table = pa.table(
        {
            "session_id": pa.array(clicks.session_id.tolist(), pa.string_view()),
            "item_id": pa.array([each.bytes for each in ids], pa.uuid()),
            "timestamp": clicks.timestamp,
        }
    )
    parquet.write_table(table, tmp_path / "log.parquet")

    class OtherFrame:
        def __arrow_c_stream__(self, requested_schema=None):
            return table.__arrow_c_stream__(requested_schema)

    expected = fingerprint_of(clicks.assign(item_id=list(map(str, ids))))
    for data in (tmp_path / "log.parquet", table, OtherFrame()):
        assert fingerprint_of(data) == expected
    with pytest.raises(InputError, match="is empty"):
        fingerprint_of(pa.table({}))


def test_purchases_that_share_a_time_are_a_basket(clicks, load):
    bought = clicks[3::4].assign(event="purchase", timestamp=clicks.timestamp + 60)
    log = pd.concat([clicks.assign(event="view"), *(bought.assign(item_id=i) for i in "312")])
    for target, is_basket in ((None, False), ("purchase", True)):
        assert any("basket" in note for note in load(log, target_event=target).notes) == is_basket


CELLS = [
    "",
    "1",
    "0.5",
    "0.5,1.5",
    "1e999 2.",
    "a|b",
    "a, b",
    "[1, 2]",
    "3 Jan 2020",
    "2020/13/1",
    "-",
]


@given(
    rows=st.lists(
        st.tuples(st.sampled_from(["1", "2", "3"]), *[st.sampled_from(CELLS)] * 2), min_size=1
    ),
    name=st.sampled_from(["tags", "title", "available_from", "e0"]),
    is_keyed=st.booleans(),
)
def test_any_item_table_ends_in_a_result_or_a_message(rows, name, is_keyed, tmp_path_factory):
    table = pd.DataFrame(rows, columns=["item_id", name, "other"])
    table = table.assign(**{f"e{n}": table[name] for n in range(1, 8) if name == "e0"})
    file = tmp_path_factory.getbasetemp() / "fuzzed-items"
    keyed = {row.pop("item_id"): row for row in table.to_dict("records")}
    file.write_text(json.dumps(keyed) if is_keyed else table.to_csv(index=False))
    log = pd.DataFrame({"session": np.arange(60) // 3, "item": [1, 2, 3] * 20, "ts": np.arange(60)})
    try:
        [facts] = inspect_data(DataOptions(items=(str(file),)), frames=[log]).log.items
    except InputError as error:
        assert "fuzzed-items" in str(error)
    else:
        assert facts.ids.to_pylist() == sorted(keyed)
