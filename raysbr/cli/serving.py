"""`recommend`, `evaluate` and `refit`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raysbr.cli import flags
from raysbr.cli.flags import Only, with_flags
from raysbr.cli.output import console, print_json, print_notes, print_table
from raysbr.data.options import DataOptions
from raysbr.errors import InputError
from raysbr.jobs.options import EvaluateOptions, LaterLogOptions, LoadOptions, RefitOptions

if TYPE_CHECKING:
    from raysbr.record.schema import Epoch
    from raysbr.serving.queries import Stock
    from raysbr.serving.recommender import Recommender

SavedName = Annotated[
    str, typer.Argument(help="A sweep's or a refit's name, or a model folder's path.")
]
SIMULATED = "The model was trained on a simulated shop."
# `--domain` is the domain to recommend in.
SESSION_READING = [key for key in DataOptions.keys_marked("reading") if key != "domains"]


@with_flags
def recommend(
    name: SavedName,
    load: LoadOptions,
    later: LaterLogOptions,
    reading: Annotated[DataOptions, Only(SESSION_READING, panel="Reading --sessions")],
    items: Annotated[list[str] | None, typer.Argument(help="Clicks, oldest first.")] = None,
    top: Annotated[int, typer.Option(min=1, help="The length of the list.")] = 20,
    time: Annotated[
        list[str] | None,
        typer.Option(help="A click's time, in seconds or ISO 8601. Once for each item."),
    ] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", help="An event's type. Once for each item.")
    ] = None,
    new_items: Annotated[
        list[str] | None, typer.Option("--items", metavar="FILE", help="Adds a table's new items.")
    ] = None,
    domain: Annotated[
        str | None, typer.Option(help="The domain to recommend in. Default: the items'.")
    ] = None,
    other: Annotated[
        list[str] | None,
        typer.Option(metavar="ITEM", help="A click in the other domain. Repeatable."),
    ] = None,
    other_time: Annotated[
        list[str] | None, typer.Option(help="As --time, once for each --other.")
    ] = None,
    other_types: Annotated[
        list[str] | None,
        typer.Option("--other-type", help="An event's type. Once for each --other."),
    ] = None,
    exclude_seen: Annotated[
        bool, typer.Option("--exclude-seen", help="Leave out the clicked items.")
    ] = False,
    sessions: Annotated[
        str | None, typer.Option(metavar="PATH", help="A log. Prints a JSON line for each session.")
    ] = None,
    only: Annotated[
        Path | None, typer.Option(metavar="FILE", help="List only these ids, given one a line.")
    ] = None,
    exclude: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Never list these ids, given one a line.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """The next items, from a sweep's delivered model."""
    from raysbr.models.registry import model_class
    from raysbr.report.table import Table, number
    from raysbr.serving.logs import session_queries
    from raysbr.serving.queries import Query

    if bool(items) == bool(sessions) or (
        sessions and (time or types or other or other_time or other_types)
    ):
        raise InputError("give either the clicked items, or --sessions")
    if not sessions and (reading.model_fields_set - {"encoding"} or later.fresh_reading):
        raise InputError("the flags for reading a log need --sessions")
    from raysbr.data.reading.columns import as_label

    recommender = _load(name, load)
    added = recommender.add_items(*new_items, encoding=reading.encoding) if new_items else None
    stock, stock_notes = _stock(recommender, only, exclude, reading.encoding)
    if added is not None:
        stock_notes.append(f"--items added {added} new items.")
    label: dict[str, object] = {"simulated": recommender.saved.simulated}
    if sessions:
        reading = reading.model_copy(update={"data": (sessions,)})
        queries, log_notes = session_queries(recommender, reading, domain, later.fresh_reading)
        answers = recommender.answer([query for _, query in queries], top, exclude_seen, stock)
        rows = [ids | asdict(answer) for (ids, _), answer in zip(queries, answers, strict=True)]
        lines = [{"sessions": rows} | label] if as_json else [row | label for row in rows]
        print_notes(console(stderr=True), log_notes + stock_notes)
        print("\n".join(map(json.dumps, lines)))
        return

    given = {"items": items, "times": time, "domain": domain}
    given |= {"other_items": other or [], "other_times": other_time}
    query = Query.parse(given | {"types": types, "other_types": other_types}, "the request")
    [answer] = recommender.answer([query], top, exclude_seen, stock)
    titles = recommender.titles(answer.items, recommender.domains[recommender.domain_of(query)])
    kinds = recommender.model.catalogues[0].kinds
    given_types = set(map(as_label, (types or []) + (other_types or [])))
    odd_types = sorted(given_types - set(map(as_label, kinds)))
    screen = console(stderr=as_json)
    listed = [[i, number(s, ".4g")] for i, s in zip(answer.items, answer.scores, strict=True)]
    columns = ["Item", "Score"]
    if any(titles):
        columns.append("Title")
        listed = [[*row, title or ""] for row, title in zip(listed, titles, strict=True)]
    print_table(screen, Table("", "", columns, listed, _seen(recommender)))
    members = recommender.members
    reads_dwell = any(m.config.effective(False) != m.config.effective(True) for _, m in members)
    notes = {
        f"Skipped as unknown: {', '.join(answer.unknown)}": answer.unknown,
        "No item is known, so these are the fallback's, ending in popular items.": answer.popular,
        "The model reads dwell times: give --time for each item.": (
            reads_dwell and recommender.model.has_time and not time
        ),
        "The model reads both domains in time order: give --time and --other-time.": (
            any(model_class(name).merges_domains for name, _ in members)
            and recommender.model.has_time
            and other
            and not (time and other_time)
        ),
        "The model was fitted without times, so --time has no effect.": time
        and not recommender.model.has_time,
        f"The model reads event types ({', '.join(kinds)}): give --type for each item.": (
            kinds and any(getattr(m.config, "event_types", False) for _, m in members) and not types
        ),
        f"The model knows no event type {', '.join(odd_types)}.": odd_types,
        SIMULATED: recommender.saved.simulated,
    }
    print_notes(screen, [note for note, applies in notes.items() if applies] + stock_notes)
    if as_json:
        label |= {"titles": titles} if any(titles) else {}
        print_json(asdict(answer) | label | {"fitted_on": recommender.saved.describe()})


def _load(name: str, options: LoadOptions) -> "Recommender":
    from raysbr.serving.loading import load_recommender

    return load_recommender(name, options.out, options.trust_code, options.tested)


def _seen(recommender: "Recommender") -> str:
    return f"The model was {recommender.saved.describe()}."


def _stock(
    recommender: "Recommender", only: Path | None, exclude: Path | None, encoding: str | None
) -> "tuple[Stock, list[str]]":
    from raysbr.data.reading.id_lists import read_ids
    from raysbr.serving.queries import Stock

    lists, notes = {}, []
    for key, path in (("only", only), ("exclude", exclude)):
        if path is None:
            continue
        lists[key] = ids = read_ids(path, encoding)
        unknown = [i for i in ids if not any(i in known for known in recommender.index_of)]
        if key == "only" and not ids:
            raise InputError(f"--only {path}: it is empty, so nothing could be recommended")
        if len(unknown) == len(ids) and (key == "only" or any(map(_has_columns, ids))):
            raise InputError(
                f"--{key} {path}: the model knows none of its ids, such as {ids[-1]!r:.60}. "
                "Give one id a line"
            )
        if unknown:
            notes.append(
                f"The model does not know {len(unknown):,} of the {len(ids):,} ids in {path}, "
                f"such as {unknown[0]!r:.60}."
            )
    return Stock(**lists), notes


def _has_columns(line: str) -> bool:
    return any(separator in line for separator in ",;\t|")


@with_flags
def evaluate(
    names: Annotated[
        list[str], typer.Argument(help="Stored models. The first is the base of verdicts.")
    ],
    data: DataOptions,
    options: EvaluateOptions,
    load: LoadOptions,
    as_json: flags.Json = False,
) -> None:
    """Score stored models on a newer log, with paired verdicts if there are several."""
    from raysbr.jobs.evaluating import score_models, score_tables

    if len(set(names)) < len(names):
        raise InputError("a model is named twice")
    recommenders = {name: _load(name, load) for name in names}
    result = score_models(recommenders, options, data)
    screen = console(stderr=as_json)
    for table in score_tables(result):
        print_table(screen, table)
    for name, recommender in recommenders.items():
        screen.print(f"{name} was {recommender.saved.describe()}.", style="dim", soft_wrap=True)
    print_notes(screen, result["notes"])
    if result["simulated"]:
        print_notes(screen, [SIMULATED])
    if as_json:
        print_json(result)


@with_flags
def refit(
    source: SavedName, options: RefitOptions, data: DataOptions, as_json: flags.Json = False
) -> None:
    """Fit a winner's config on all of a newer log, without Ray."""
    from raysbr.jobs import refitting
    from raysbr.training.devices import tune_process

    def show(model: str, number: int, epoch: "Epoch") -> None:
        line = f"{model}, epoch {number}: loss {epoch.loss:.4f}, {epoch.seconds:.1f} s"
        console(stderr=True).print(line)

    tune_process(options.threads)
    with redirect_stdout(sys.stderr):
        result = refitting.refit(source, options, data, on_epoch=show)
    screen = console(stderr=as_json)
    screen.print(
        f"{options.name} was {result['fitted_on']}. It is in {result['model']}", soft_wrap=True
    )
    if "model_version" in result:
        screen.print(f"Version: {result['model_version']}", soft_wrap=True)
    print_notes(screen, result["notes"])
    if as_json:
        print_json(result)
