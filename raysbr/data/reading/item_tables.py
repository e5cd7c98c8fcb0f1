"""Reads a table of items: an id, and any columns that describe it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from raysbr.data.item_facts import AVAILABLE, COLUMN, ID, ColumnKind, ItemFacts
from raysbr.data.options import DataOptions
from raysbr.data.reading.cleaning import clean_ids, is_one_of, tidy
from raysbr.data.reading.columns import Columns, Sample, as_label, as_labels, equals, is_empty
from raysbr.data.reading.delimited import Layout, find_header, opening_lines
from raysbr.data.reading.files import File, find_parts
from raysbr.data.reading.item_columns import (
    LONGEST_VECTOR,
    cleaned,
    kind_of,
    times_or_null,
    with_missing_as_null,
)
from raysbr.data.reading.item_shapes import numbered_groups, one_row_an_item, with_joined_vectors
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
    stated = dict(options.item_kinds)
    for kinds in known_kinds or ():
        stated.update(kinds)
    tables = [_read(source, options, len(domains) > len(sources), stated) for source in sources]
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
    groups = [each for each in numbered_groups(header).values() if len(each) <= LONGEST_VECTOR]
    _refuse_too_many(source, len(header) - sum(len(each) - 1 for each in groups))
    if twins := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{source} has several columns named {twins[0]!r}. Keep one.")
    # A column without a name is a DataFrame's row numbers.
    named = [i for i, name in enumerate(header) if name and not name.startswith("Unnamed: ")]
    return roles | {COLUMN + header[i]: i for i in named if i not in roles.values()}


def _refuse_too_many(source: str, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{source} has more than the limit of {MOST_COLUMNS} columns. Put a vector into one, "
            f"or into up to {LONGEST_VECTOR:,} numbered ones."
        )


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


def _read(
    source: Source, options: DataOptions, needs_domain: bool, kinds: Mapping[str, str]
) -> Columns:
    wanted = Wanted(
        partial(_assign, options=options),
        partial(_layout, options=options),
        most_rows=MOST_ROWS,
        key="item_id",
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
    columns = with_joined_vectors(columns, kinds)
    _refuse_too_many(columns.source, len(columns.values))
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
    return replace(
        columns, values=columns.values | {"item": clean_ids(columns, "item", options.leading_zeros)}
    )


def _by_domain(columns: Columns, domains: Sequence[str]) -> list[Columns]:
    columns.refuse("domain", is_empty(columns.values["domain"]), "is empty")
    labels = as_labels(columns.values["domain"]).to_numpy(zero_copy_only=False)
    masks = [labels == as_label(name) for name in domains]
    columns.refuse(
        "domain",
        np.full(len(labels), not np.any(masks)),
        f"is neither of the log's domains, {' and '.join(domains)}",
    )
    return [columns.keep(mask) for mask in masks]


def _facts(
    columns: Columns, options: DataOptions, known: Kinds | None
) -> tuple[ItemFacts, list[str]]:
    columns = one_row_an_item(columns, options.item_kinds if known is None else known)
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
        values[AVAILABLE] = times_or_null(columns, AVAILABLE, options.timezone)
    table = pa.table({ID: columns.values["item"]} | values).sort_by(ID)
    return ItemFacts(table, kinds), [name for name in names if name not in kinds]
