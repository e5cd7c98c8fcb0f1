"""Reads a table of items: an id, and any columns that describe it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysbr.data.item_facts import AVAILABLE, COLUMN, ID, ColumnKind, ItemFacts
from raysbr.data.options import DataOptions
from raysbr.data.reading.cleaning import clean_ids, is_one_of, tidy
from raysbr.data.reading.columns import Columns, Sample, equals, is_empty
from raysbr.data.reading.delimited import Layout, find_header, opening_lines
from raysbr.data.reading.files import File, find_parts
from raysbr.data.reading.item_columns import cleaned, kind_of, times_or_null, with_missing_as_null
from raysbr.data.reading.readers import Wanted, read_file, read_frame
from raysbr.data.reading.roles import USUAL_NAMES, by_plain_name, plain
from raysbr.data.reading.sources import Source
from raysbr.errors import InputError

MOST_ROWS, MOST_COLUMNS = 2_000_000, 200
Kinds = Mapping[str, ColumnKind]


def read_item_tables(
    sources: Sequence[Source],
    domains: Sequence[str],
    options: DataOptions,
    known_kinds: Sequence[Kinds] | None = None,
) -> list[tuple[ItemFacts | None, list[str]]]:
    """Each domain's facts, and the columns that say nothing.

    With a model's `known_kinds`, just those columns are read, as that model read them.
    """
    if len(sources) > len(domains):
        raise InputError("Give --items once, or once for each domain, in the order of --data")
    tables = [_read(source, options, len(domains) > len(sources)) for source in sources]
    names = {
        name for table in tables for role, name in table.names.items() if role.startswith(COLUMN)
    }
    for name in options.item_kinds.keys() - names if known_kinds is None else ():
        raise InputError(
            f"--item-kind: the item table has no column {name!r}. It has {', '.join(sorted(names))}"
        )
    if len(domains) > len(sources):
        tables = _by_domain(tables[0], domains)
    return [
        _facts(table, options, known_kinds[index] if known_kinds else None)
        if len(table.row_numbers)
        else (None, [])
        for index, table in enumerate(tables)
    ]


def _recognise(header: Sequence[str], options: DataOptions) -> dict[str, int]:
    loose = by_plain_name(header)
    usual = {
        "item": [plain(options.item_column or "itemid"), *USUAL_NAMES["item"].split(), "id"],
        "domain": [plain(options.domain_column or "domain"), "domain"],
        AVAILABLE: ["availablefrom"],
    }
    found = {
        role: [loose[name] for name in names if name in loose] for role, names in usual.items()
    }
    return {role: places[0] for role, places in found.items() if places}


def _assign(
    source: str, header: Sequence[str], sample: Sample, options: DataOptions
) -> dict[str, int]:
    if "item" not in (roles := _recognise(header, options)):
        raise InputError(
            f"{source} has no column of item ids. Call it item_id, or as --item-column calls the "
            f"log's. It has {', '.join(repr(name[:40]) for name in header[:30])}."
        )
    if len(header) > MOST_COLUMNS:
        raise InputError(
            f"{source} has more than the limit of {MOST_COLUMNS} columns. Put a vector into one."
        )
    if twins := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{source} has several columns named {twins[0]!r}. Keep one.")
    # A column without a name is a DataFrame's row numbers.
    named = [i for i, name in enumerate(header) if name and not name.startswith("Unnamed: ")]
    return roles | {COLUMN + header[i]: i for i in named if i not in roles.values()}


def _layout(file: File, options: DataOptions) -> Layout:
    head = opening_lines(file)
    header = find_header(
        head,
        partial(_recognise, options=options),
        lambda cells, roles: "item" in roles and len(cells) > 1,
    )
    if header is None:
        raise InputError(
            f"{file} needs a header with a column of item ids, such as item_id. "
            f"It begins with {head[0][1].strip()!r:.100}"
        )
    return header.layout(_assign(str(file), header.names, header.sample, options))


def _read(source: Source, options: DataOptions, needs_domain: bool) -> Columns:
    wanted = Wanted(
        partial(_assign, options=options), partial(_layout, options=options), most_rows=MOST_ROWS
    )
    if isinstance(source, str):
        file, *others = find_parts(source, options.encoding)
        if others:
            raise InputError(f"--items {source}: give one file, and not {1 + len(others)}")
        columns = read_file(file, wanted)
    else:
        columns = read_frame(source, "the items' DataFrame", wanted)
    if needs_domain and "domain" not in columns.values:
        raise InputError(
            f"{columns.source} has no domain column. Add one, or give --items once for each domain."
        )
    values = {
        role: with_missing_as_null(each) for role, each in columns.values.items() if role != "item"
    }
    columns = replace(columns, values={"item": tidy(columns, "item")} | values)
    is_header = equals(columns.values["item"], columns.names["item"])
    columns = columns.keep(
        ~is_header & ~np.logical_and.reduce([is_empty(each) for each in columns.values.values()])
    )
    is_total = is_one_of(columns.values["item"], ("total", "grand total", "sum"))
    columns.refuse("item", is_total, "is a row of totals, and would be recommended. Remove it.")
    empty = is_empty(columns.values["item"])
    columns.refuse(
        "item",
        empty & (not options.skip_incomplete),
        "is empty. --skip-incomplete leaves out such rows.",
    )
    if not len((columns := columns.keep(~empty)).row_numbers):
        raise InputError(f"{columns.source} has a header but no item")
    return replace(columns, values=columns.values | {"item": clean_ids(columns, "item")})


def _by_domain(columns: Columns, domains: Sequence[str]) -> list[Columns]:
    columns.refuse("domain", is_empty(columns.values["domain"]), "is empty")
    labels = pc.utf8_lower(columns.values["domain"]).to_numpy(zero_copy_only=False)
    masks = [labels == name.lower() for name in domains]
    columns.refuse(
        "domain",
        np.full(len(labels), not np.any(masks)),
        f"is neither of the log's domains, {' and '.join(domains)}",
    )
    return [columns.keep(mask) for mask in masks]


def _facts(
    columns: Columns, options: DataOptions, known: Kinds | None
) -> tuple[ItemFacts, list[str]]:
    columns = _without_copies(columns)
    kinds: dict[str, ColumnKind] = {}
    names = sorted(r.removeprefix(COLUMN) for r in columns.values if r.startswith(COLUMN))
    for name in names if known is None else known:
        if name not in names:
            raise InputError(f"{columns.source} has no column {name!r}, which the model reads")
        kind = (
            known[name]
            if known
            else options.item_kinds.get(name) or kind_of(columns, COLUMN + name)
        )
        if kind and kind != "ignore":
            kinds[name] = kind
    if not kinds and known is None:
        raise InputError(f"{columns.source} has no column that describes its items")
    values = {COLUMN + name: cleaned(columns, COLUMN + name, kind) for name, kind in kinds.items()}
    if AVAILABLE in columns.values:
        values[AVAILABLE] = times_or_null(columns, AVAILABLE)
    table = pa.table({ID: columns.values["item"]} | values).sort_by(ID)
    return ItemFacts(table, kinds), [name for name in names if name not in kinds]


def _without_copies(columns: Columns) -> Columns:
    """An item may come twice, but only with the same values."""
    ids = columns.values["item"].to_pandas()
    if not (twice := ids.duplicated(keep=False).to_numpy()).any():
        return columns
    rows = columns.keep(twice)
    text = pd.DataFrame(
        {role: list(map(repr, each.to_pylist())) for role, each in rows.values.items()}
    )
    differs = (text["item"].duplicated() & ~text.duplicated()).to_numpy()
    first = rows.row_numbers[(text["item"] == text["item"][differs.argmax()]).argmax()]
    rows.refuse(
        "item", differs, f"is also in {rows.row_word} {first}, with other values. Keep one."
    )
    return columns.keep(~ids.duplicated().to_numpy())
