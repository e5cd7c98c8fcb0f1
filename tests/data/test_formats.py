import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from raysbr.data.options import DataOptions
from raysbr.data.prepare import inspect_data, prepare
from raysbr.data.reading import delimited
from raysbr.data.reading.files import MAX_LINE
from raysbr.errors import InputError


def zipped(text, names=("log.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, text)
    return buffer.getvalue()


SAVED_AS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned": lambda text: text.replace(",", "   "),
    "padded": lambda text: text.replace(",", " , "),
    "upper case": str.upper,
    "spaced names": lambda text: text.replace("_id", " ID"),
    "empty rows": lambda text: "\n" + text.replace("\n7,", "\n\n,,\n  \n7,") + ",,\n\n",
    "title": lambda text: "Item views by session, 2023\n\nsep=,\n" + text,
    "no last newline": str.rstrip,
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "joined files": lambda text: text.replace("\n50,", "\n\ufeff" + text.split()[0] + "\n50,", 1),
    "recbole": lambda text: text.replace("_id", "_id:token").replace("stamp", "stamp:float"),
}


@pytest.mark.parametrize("change", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_fingerprint(change, clicks, load):
    text = clicks.to_csv(index=False, lineterminator="\n")
    assert load(SAVED_AS[change](text)).fingerprint == load(text).fingerprint


def test_every_container_gives_one_fingerprint(clicks, load):
    text = clicks.to_csv(index=False).encode()
    numeric = clicks.astype({"session_id": int, "item_id": float})
    nested = [
        json.dumps({"session": int(key), "events": rows[["aid", "ts"]].to_dict("records")})
        for key, rows in clicks.set_axis(["session", "aid", "ts"], axis=1).groupby("session")
    ]
    files = {
        "a.csv.gz": gzip.compress(text),
        "a.CSV.BZ2": bz2.compress(text),
        "a.csv.xz": lzma.compress(text),
        "a.csv.zst": pa.compress(text, "zstd", asbytes=True),
        "a.zip": zipped(text),
        "quoted.csv": clicks.to_csv(quoting=csv.QUOTE_ALL),
        "floats.csv": numeric,
        "a.jsonl.gz": gzip.compress(numeric.to_json(orient="records", lines=True).encode()),
        "otto.jsonl": "\n".join(nested),
        "a.parquet": numeric.to_parquet(),
        "columns.parquet.gz": clicks.to_parquet(compression="gzip"),
        "whole.parquet.gz": gzip.compress(clicks.to_parquet()),
    }
    expected = load(clicks).fingerprint
    assert {name: load(content, name).fingerprint for name, content in files.items()} == (
        dict.fromkeys(files, expected)
    )
    dated = clicks.assign(timestamp=pd.to_datetime(clicks.timestamp, unit="s", utc=True))
    categories = clicks.astype({"item_id": "category"})
    for frame in (clicks, numeric, dated, categories, clicks.set_index("session_id")):
        assert prepare(DataOptions(), frames=[frame]).fingerprint == expected


def test_parts_are_read_in_natural_order(clicks, load, save, tmp_path):
    untimed = clicks.drop(columns="timestamp")
    for number, start in ((2, 0), (10, 150), (11, 300)):
        save(untimed[start : start + 150], f"parts/part-{number}.csv")
    save("", "parts/_SUCCESS")
    save("About", "parts/README.md")
    for source in ("parts", "parts/part-*.csv"):
        dataset = prepare(DataOptions(data=(str(tmp_path / source),)))
        assert dataset.fingerprint == load(untimed).fingerprint


def test_a_folder_with_a_split_is_not_one_log(clicks, save, tmp_path):
    save(clicks, "split/train.csv"), save(clicks, "split/test.csv")
    with pytest.raises(InputError, match="--test-data"):
        prepare(DataOptions(data=(str(tmp_path / "split"),)))


@pytest.mark.parametrize(
    "row",
    [
        "{user},{asin},5.0,{time}",
        "{asin},{user},5.0,{time}",
        '{{"reviewerID": "{user}", "asin": "{asin}", "helpful": [0, 0], '
        '"reviewTime": "11 14, 2023", "unixReviewTime": {time}}}',
    ],
)
def test_amazon_files_say_what_they_are(row, clicks, load):
    named = pd.DataFrame(
        {"user": "A2SUAM1J3G" + clicks.session_id, "asin": "0000013" + clicks.item_id}
    ).assign(time=clicks.timestamp)
    text = "\n".join(row.format(**event) for event in named.to_dict("records"))
    assert load(text).fingerprint == load(named).fingerprint


def test_movielens_and_other_files_without_a_header(clicks, load):
    rated = clicks.set_axis(["userId", "movieId", "timestamp"], axis=1)
    rated.insert(2, "rating", 4)
    expected = load(rated).fingerprint
    text = rated.to_csv(index=False, header=False)
    assert load(text.replace(",", "::")).fingerprint == expected
    assert load(text.replace(",", "\t")).fingerprint == expected
    assert load(text, format="movielens").fingerprint == expected
    assert load(text, user_column="1", item_column="2", time_column="4").fingerprint == expected
    with pytest.raises(InputError, match="--format"):
        load(text)


def test_flags_name_unusual_columns(clicks, load):
    renamed = clicks.set_axis(["Besuch", "Artikel", "Wann"], axis=1)
    named = {"session_column": "besuch", "item_column": "Artikel"}
    assert load(renamed, **named, time_column="Wann").fingerprint == load(clicks).fingerprint
    assert load(renamed, **named, time_column="none").log.time is None
    with pytest.raises(InputError, match="'Wann' may be the time"):
        load(renamed, **named)


@pytest.mark.parametrize("as_json", [False, True])
def test_ids_come_back_as_typed(as_json, clicks, load):
    ids = ["0", "7", "007", "NA", "1e5", "12345678901234567890"]
    frame = clicks.assign(item_id=np.resize(ids, len(clicks)))
    text = frame.to_json(orient="records", lines=True).replace(f'"{ids[-1]}"', ids[-1])
    dataset = load(text if as_json else frame)
    assert sorted(dataset.log.item_ids.to_pylist()) == sorted(ids)


def test_quoted_line_breaks_survive_block_boundaries(clicks, load, monkeypatch):
    expected = load(clicks).fingerprint
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 97)
    reviewed = clicks.assign(review='good,\n"very" good')
    assert load(reviewed).fingerprint == expected
    reviewed = reviewed.astype(str)
    reviewed.loc[300, "timestamp"] = "soon"
    with pytest.raises(InputError, match="line 602: timestamp 'soon'"):
        load(reviewed)


HEADER = "session_id,item_id,title\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (HEADER, "a header but no rows"),
        (HEADER + ",,\n", "no complete event"),
        ("session_id,thing\n1,2\n", "no item column.*'thing'"),
        ("basket,item_id\n1,2\n", "no session or user column"),
        ("session_id,item_id,Item ID\n1,2,3\n", "2 columns named"),
        (HEADER + "1,2,a\n\n1,3\n", "line 4: expected 3 columns, found 2"),
        (HEADER + "1,2,a\n1,3,a,b\n", "line 3: expected 3 columns, found 4"),
        (HEADER + "1,2,a\nTotal,,\n", "line 3: item_id is empty"),
        (HEADER + '1,2,"a\n1,3,b\n1,4,c\n', "line 2: a quote opens"),
        (HEADER + '1,2,"a\n1,3,b\n1,4,"c\n1,5,d\n', "line 2: a quote opens"),
        (HEADER + "1,9.78031E+12,a\n", "line 2: .*spreadsheet rounded"),
        ((HEADER + "1,é,a\n").encode("latin-1"), "not UTF-8"),
        ((HEADER + "1,2,a\n").encode("utf-16"), "not UTF-8"),
        ('{"session": 1, "item": 2}\n{"session": 1, "item"', "line 2: JSON Lines needs"),
        ('{"session": 1, "item": [[2], 3]}\n', "line 1: item is not a number"),
        ('{"item": ' + "[" * 5000, "line 1: JSON Lines needs"),
        (b"PAR1 and no more", "cannot be read"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_bad_files_name_the_cause(content, cause, load):
    with pytest.raises(InputError, match=cause):
        load(content)


def test_bad_containers_name_the_cause(clicks, load):
    text = clicks.to_csv().encode()
    with pytest.raises(InputError, match="cannot be read"):
        load(gzip.compress(text)[:-50], "cut.csv.gz")
    with pytest.raises(InputError, match="holds 2 files"):
        load(zipped(text, ("a.csv", "b.csv")), "two.zip")
    with pytest.raises(InputError, match="no such file"):
        prepare(DataOptions(data=("missing.csv",)))
    with pytest.raises(InputError, match="may have lost digits"):
        inspect_data(DataOptions(), frames=[clicks.assign(item_id=2.0**60)])
    with pytest.raises(InputError, match="item_id holds sets"):
        inspect_data(DataOptions(), frames=[clicks.groupby("session_id").agg(set)])


@pytest.mark.parametrize("opening", [HEADER + "1,2,a\n" * 200, '{"session": 1, "item": 2}\n' * 201])
def test_a_line_past_the_limit_is_refused(opening, load):
    with pytest.raises(InputError, match="line 202: longer than the limit"):
        load(opening + "x" * (MAX_LINE + 1))


def test_incomplete_rows_can_be_skipped(clicks, load):
    text = clicks.to_csv(index=False) + "5,,1700000000\nNULL,100,1700000000\n"
    dataset = load(text, skip_incomplete=True)
    assert dataset.fingerprint == load(clicks).fingerprint
    assert dataset.summary["dropped"][0] == {"filter": "rows with an empty cell", "events": 2}
    notes = load(text.replace("5,,", "5,100,")).notes
    assert "1 events have the session id 'NULL'" in notes[0]
