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
    command_line,
    console,
    link_steps,
    print_json,
    print_notes,
    print_steps,
    print_table,
    summary_console,
)
from raysbr.data.options import DataOptions
from raysbr.errors import InputError
from raysbr.planning.options import (
    AblationOptions,
    ComparisonOptions,
    ExperimentOptions,
    RunOptions,
    SuiteOptions,
    SweepOptions,
)
from raysbr.redaction import redact_value

if TYPE_CHECKING:
    from raysbr.cli.following import ShownJob
    from raysbr.cli.progress import LiveProgress
    from raysbr.experiments.suites import Suite
    from raysbr.planning.request import Request

Detach = Annotated[bool, typer.Option("--detach", help="With --cluster, start the job and return.")]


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
    detach: Detach = False,
    as_json: flags.Json = False,
) -> None:
    """Search a model's settings, then test the winner and fit it on all of the log."""
    _run(options, [model] if model else [], data, detach, as_json)


@with_flags
def ablate(
    model: flags.Model,
    options: AblationOptions,
    data: DataOptions,
    detach: Detach = False,
    as_json: flags.Json = False,
) -> None:
    """Run the studies that a model's space declares, with intervals and verdicts."""
    _run(options, [model], data, detach, as_json)


@with_flags
def compare(
    models: Annotated[
        list[str],
        typer.Argument(help="Each MODEL or MODEL:PRESET. The first is the base, and POP is added."),
    ],
    options: ComparisonOptions,
    data: DataOptions,
    detach: Detach = False,
    as_json: flags.Json = False,
) -> None:
    """Tune each model on one budget and split, then test the winners side by side."""
    _run(options, [*models, "pop"], data, detach, as_json)


@with_flags
def suite(
    file: Annotated[Path, typer.Argument(help="YAML, with data sets, models and studies.")],
    options: SuiteOptions,
    detach: Detach = False,
    as_json: flags.Json = False,
) -> None:
    """Compare models on several data sets, and write the tables for a paper."""
    from raysbr.experiments.suites import Suite
    from raysbr.remote.running import run_suite_there
    from raysbr.report.suite_page import EMPHASIS

    with redirect_stdout(sys.stderr):  # It loads users' models, which may print.
        work = Suite(file, options, _command())
    if detach:
        _detach(work, options, as_json)
        return
    if options.cluster:
        with _shown_job() as shown:
            result, tables = run_suite_there(work, shown)
    else:
        with live_progress(options) as progress:
            result, tables = work.run_all(progress)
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
def live_progress(options: RunOptions) -> "Iterator[LiveProgress]":
    from raysbr.cli.progress import LiveProgress

    progress = LiveProgress(console(stderr=True), options.cluster)
    # Standard output is for the result, whatever Ray or a user's model prints.
    with closing(progress), redirect_stdout(sys.stderr):
        yield progress


@contextmanager
def _shown_job() -> "Iterator[ShownJob]":
    from raysbr.cli.following import ShownJob

    with closing(ShownJob(console(stderr=True))) as shown, redirect_stdout(sys.stderr):
        yield shown


def _run(
    options: ExperimentOptions, models: list[str], data: DataOptions, detach: bool, as_json: bool
) -> None:
    from raysbr.cli.summary import print_summary
    from raysbr.experiments.driver import run_experiment
    from raysbr.experiments.preparing import prepare_job
    from raysbr.planning.request import Entry, Request
    from raysbr.remote.running import run_experiment_there

    entry = Entry.parse if isinstance(options, ComparisonOptions) else Entry
    request = Request(options, list(map(entry, models)), data, _command())
    if detach:
        _detach(request, options, as_json)
        return
    if options.cluster:
        with _shown_job() as shown:
            finished = run_experiment_there(request, shown)
    else:
        with live_progress(options) as progress:
            finished = run_experiment(prepare_job(request), progress)
    print_summary(summary_console(stderr=as_json), finished, options)
    if as_json:
        print_json(finished.result)


def _detach(work: "Request | Suite", options: RunOptions, as_json: bool) -> None:
    from raysbr.remote.running import detach

    if not options.cluster:
        raise InputError("--detach leaves a job on a cluster, so it needs --cluster")
    with _shown_job() as shown:
        job = detach(work, shown)
    verbs = {"Watch": ["status", job.name, "--watch"]}
    verbs |= {verb.capitalize(): [verb, job.name] for verb in ("stop", "fetch")}
    steps = {
        label: command_line(*words, out=options.results, cluster=options.cluster)
        for label, words in verbs.items()
    }
    print_steps(console(stderr=as_json), steps.items())
    if as_json:
        print_json({"name": job.name, "job": job.id})
