"""`recommend` and `evaluate`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from raysbr.cli import flags
from raysbr.cli.data_flags import data_options
from raysbr.cli.flags import with_groups
from raysbr.cli.output import console, print_json, print_notes, print_table
from raysbr.data.options import DataOptions
from raysbr.errors import InputError

SavedName = Annotated[str, typer.Argument(help="A sweep's name, or a model folder's path.")]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Run the Python code stored with a user's own model.")
]
SIMULATED = "The model was trained on a simulated shop."
Reading = Annotated[str | None, typer.Option(metavar="NAME", rich_help_panel="Reading --sessions")]


def reading_options(
    format: Reading = None,
    session_column: Reading = None,
    user_column: Reading = None,
    item_column: Reading = None,
    time_column: Reading = None,
    domain_column: Reading = None,
    time_format: Reading = None,
) -> DataOptions:
    return DataOptions.parse(locals(), "Data options")


@with_groups(reading=reading_options)
def recommend(
    name: SavedName,
    reading: DataOptions,
    items: Annotated[list[str] | None, typer.Argument(help="Clicks, oldest first.")] = None,
    top: Annotated[int, typer.Option(min=1)] = 20,
    time: Annotated[
        list[float] | None, typer.Option(help="In seconds. Once for each item.")
    ] = None,
    domain: Annotated[str | None, typer.Option(help="Default: the one that has the items.")] = None,
    other: Annotated[
        list[str] | None,
        typer.Option(metavar="ITEM", help="A click in the other domain. Repeatable."),
    ] = None,
    other_time: Annotated[
        list[float] | None, typer.Option(help="In seconds. Once for each --other.")
    ] = None,
    exclude_seen: Annotated[bool, typer.Option("--exclude-seen", help="Only new items.")] = False,
    sessions: Annotated[
        str | None, typer.Option(metavar="PATH", help="A log. Prints a JSON line for each session.")
    ] = None,
    trust_code: TrustCode = False,
    out: flags.Out = "runs",
    as_json: flags.Json = False,
) -> None:
    """The next items, from a sweep's winner."""
    from raysbr.analysis.tables import Table, number
    from raysbr.models.registry import model_class
    from raysbr.serving.loading import load_recommender
    from raysbr.serving.logs import session_queries

    if bool(items) == bool(sessions) or (sessions and (time or other or other_time)):
        raise InputError("give either the clicked items, or --sessions")
    recommender = load_recommender(name, out, trust_code)
    label = {"simulated": recommender.saved.simulated}
    if sessions:
        queries = session_queries(recommender, sessions, reading, domain)
        answers = recommender.answer(list(queries.values()), top, exclude_seen)
        rows = [{"session": s, **asdict(a)} for s, a in zip(queries, answers, strict=True)]
        lines = [{"sessions": rows} | label] if as_json else [row | label for row in rows]
        print("\n".join(map(json.dumps, lines)))
        return

    answer = recommender.recommend(
        items or [],
        times=time,
        domain=domain,
        other_items=other or (),
        other_times=other_time,
        top=top,
        exclude_seen=exclude_seen,
    )
    screen = console(stderr=as_json)
    listed = [[i, number(s, ".4g")] for i, s in zip(answer.items, answer.scores, strict=True)]
    print_table(screen, Table("", "", ["Item", "Clicks" if answer.popular else "Score"], listed))
    reads_dwell = recommender.model.config.effective(False) != recommender.model.config.effective(
        True
    )
    notes = {
        f"Skipped as unknown: {', '.join(answer.unknown)}": answer.unknown,
        "No item is known, so these are the popular ones.": answer.popular,
        "The model reads dwell times: give --time for each item.": (
            reads_dwell and recommender.model.has_time and not time
        ),
        "The model reads both domains in time order: give --time and --other-time.": (
            model_class(recommender.saved.model).merges_domains
            and recommender.model.has_time
            and other
            and not (time and other_time)
        ),
        SIMULATED: recommender.saved.simulated,
    }
    print_notes(screen, (note for note, applies in notes.items() if applies))
    if as_json:
        print_json(asdict(answer) | label)


@with_groups(data=data_options)
def evaluate(
    name: SavedName,
    data: DataOptions,
    trust_code: TrustCode = False,
    out: flags.Out = "runs",
    as_json: flags.Json = False,
) -> None:
    """Score a stored model on a newer log."""
    from raysbr.analysis.tables import metrics_table
    from raysbr.serving.loading import load_recommender
    from raysbr.serving.logs import score_log

    result, screen = (
        score_log(load_recommender(name, out, trust_code), data),
        console(stderr=as_json),
    )
    print_table(screen, metrics_table({"test": result["test"]}))
    print_notes(screen, result["notes"] + [SIMULATED] * result["simulated"])
    if as_json:
        print_json(result)
