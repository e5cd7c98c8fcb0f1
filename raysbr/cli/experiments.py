"""`sweep`, `ablate`, `compare` and `suite`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from raysbr.cli import flags
from raysbr.cli.flags import with_flags
from raysbr.cli.output import (
    console,
    link_steps,
    print_json,
    print_notes,
    print_steps,
    print_table,
    summary_console,
)
from raysbr.data.options import DataOptions
from raysbr.planning.options import (
    AblationOptions,
    ComparisonOptions,
    ExperimentOptions,
    SuiteOptions,
    SweepOptions,
)
from raysbr.redaction import redact_value

if TYPE_CHECKING:
    from raysbr.cli.progress import LiveProgress


@with_flags
def sweep(
    options: SweepOptions,
    data: DataOptions,
    model: Annotated[
        str | None,
        typer.Argument(
            help="A name from `raysbr models`, FILE.py:Class, or `auto` to search over models too. "
            "Default: that of the sweep that --name continues.",
            show_default=False,
        ),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Search a model's settings, then test the winner and fit it on all of the log."""
    _run(options, [model] if model else [], data, as_json)


@with_flags
def ablate(
    model: flags.Model, options: AblationOptions, data: DataOptions, as_json: flags.Json = False
) -> None:
    """Run the studies that a model's space declares, with intervals and verdicts."""
    _run(options, [model], data, as_json)


@with_flags
def compare(
    models: Annotated[
        list[str],
        typer.Argument(help="Each MODEL or MODEL:PRESET. The first is the base, and POP is added."),
    ],
    options: ComparisonOptions,
    data: DataOptions,
    as_json: flags.Json = False,
) -> None:
    """Tune each model on one budget and split, then test the winners side by side."""
    _run(options, [*models, "pop"], data, as_json)


@with_flags
def suite(
    file: Annotated[Path, typer.Argument(help="YAML, with data sets, models and studies.")],
    options: SuiteOptions,
    as_json: flags.Json = False,
) -> None:
    """Compare models on several data sets, and write the tables for a paper."""
    from raysbr.experiments.suites import Suite
    from raysbr.report.suite_page import EMPHASIS

    with _live_progress() as progress:
        result, tables = Suite(file, options, _command()).run_all(progress)
    screen = summary_console(stderr=as_json)
    for table in tables:
        print_table(screen, replace(table, caption=table.caption.replace(EMPHASIS, "")))
    screen.print()
    print_notes(screen, result["notes"], wrap=True)
    print_steps(screen, [("Report", result["report"]), *link_steps(result.get("links", {}))])
    if as_json:
        print_json(result)


def _command() -> str:
    return shlex.join(["raysbr", *map(redact_value, sys.argv[1:])])


@contextmanager
def _live_progress() -> "Iterator[LiveProgress]":
    from raysbr.cli.progress import LiveProgress

    # Standard output is for the result, whatever Ray or a user's model prints.
    with closing(LiveProgress(console(stderr=True))) as progress, redirect_stdout(sys.stderr):
        yield progress


def _run(options: ExperimentOptions, models: list[str], data: DataOptions, as_json: bool) -> None:
    from raysbr.cli.summary import print_summary
    from raysbr.experiments.driver import run_experiment
    from raysbr.experiments.preparing import prepare_job
    from raysbr.planning.request import Entry, Request

    entry = Entry.parse if isinstance(options, ComparisonOptions) else Entry
    with _live_progress() as progress:
        job = prepare_job(Request(options, list(map(entry, models)), data, _command()))
        finished = run_experiment(job, progress)
    print_summary(summary_console(stderr=as_json), finished, options.results)
    if as_json:
        print_json(finished.result)
