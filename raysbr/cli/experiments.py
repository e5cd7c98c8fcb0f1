"""`sweep`, `ablate`, `compare` and `suite`."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from raysbr.cli import flags
from raysbr.cli.data_flags import data_options
from raysbr.cli.flags import assignments, run_options, with_groups
from raysbr.cli.output import console, print_json, print_notes, print_table
from raysbr.data.options import DataOptions
from raysbr.redaction import redact_value

if TYPE_CHECKING:
    from raysbr.cli.progress import LiveProgress
    from raysbr.experiments.driver import Job
    from raysbr.experiments.options import RunOptions
    from raysbr.experiments.requests import Request

LEADERS = 10
PLACES = {
    "Report": "report",
    "Model": "model_uri",
    "Version": "model_version",
    "Trials": "trials_link",
    "Compare": "compare_link",
}
Seeds = Annotated[int, typer.Option(help="Runs of each variant or winner.")]
Margin = Annotated[
    float | None, typer.Option(metavar="POINTS", help="An interval inside it is `equivalent`.")
]


@with_groups(run=run_options, data=data_options)
def sweep(
    model: Annotated[
        str,
        typer.Argument(
            help="A name from `raysbr models`, FILE.py:Class, or `auto` to search over models too.",
            show_default=False,
        ),
    ],
    run: "RunOptions",
    data: DataOptions,
    trials: Annotated[
        int | None, typer.Option(help="The number of trials in all. Default: 20.")
    ] = None,
    hours: Annotated[
        float | None, typer.Option(help="Start no trial after this long. `auto` ends within it.")
    ] = None,
    ensemble: Annotated[
        int | None,
        typer.Option(metavar="N", help="End with a mix of up to N trials. For `auto`: 5."),
    ] = None,
    max_latency: Annotated[
        float | None, typer.Option(metavar="MS", help="The winner must answer a request in this.")
    ] = None,
    from_sweep: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="SWEEP", help="Inherit its data and flags, and try its best trials."
        ),
    ] = None,
    register: flags.Register = None,
    epochs: flags.Epochs = None,
    space: flags.SpaceFlag = None,
    preset: flags.Preset = None,
    settings: flags.Set = None,
    as_json: flags.Json = False,
) -> None:
    """Search a model's settings, then test the winner and fit it on all of the log."""
    _run(
        lambda it: it.sweep(
            model, space, preset, trials, hours, from_sweep, register, ensemble, max_latency
        ),
        run,
        data,
        settings,
        epochs,
        as_json,
    )


@with_groups(run=run_options, data=data_options)
def ablate(
    model: flags.Model,
    run: "RunOptions",
    data: DataOptions,
    study: Annotated[
        list[str] | None,
        typer.Option(
            help="A study to run. Repeatable. Default: all but curves and those on request."
        ),
    ] = None,
    seeds: Seeds = 5,
    margin: Margin = None,
    from_sweep: Annotated[
        str | None, typer.Option("--from", metavar="SWEEP", help="Take its winner as the base.")
    ] = None,
    tune: Annotated[int, typer.Option(metavar="TRIALS", help="Tune each variant by itself.")] = 0,
    epochs: flags.Epochs = None,
    space: flags.SpaceFlag = None,
    preset: flags.Preset = None,
    settings: flags.Set = None,
    as_json: flags.Json = False,
) -> None:
    """Run the studies that a model's space declares, with intervals and verdicts."""

    def start(request: "Request") -> "Job":
        return request.ablate(model, space, preset, study or (), seeds, from_sweep, tune, margin)

    _run(start, run, data, settings, epochs, as_json)


@with_groups(run=run_options, data=data_options)
def compare(
    models: Annotated[
        list[str],
        typer.Argument(help="Each MODEL or MODEL:PRESET. The first is the base, and POP is added."),
    ],
    run: "RunOptions",
    data: DataOptions,
    trials: Annotated[int, typer.Option(help="Trials for each model.")] = 10,
    seeds: Seeds = 5,
    margin: Margin = None,
    epochs: flags.Epochs = None,
    space: Annotated[
        list[str] | None, typer.Option(metavar="MODEL=FILE", help="Replaces that model's space.")
    ] = None,
    settings: flags.Set = None,
    as_json: flags.Json = False,
) -> None:
    """Tune each model on one budget and split, then test the winners side by side."""
    spaces = {model: Path(file) for model, file in assignments(space, "--space").items()}
    _run(
        lambda it: it.compare(models, spaces, trials, seeds, margin),
        run,
        data,
        settings,
        epochs,
        as_json,
    )


@with_groups(run=run_options)
def suite(
    file: Annotated[Path, typer.Argument(help="YAML, with data sets, models and studies.")],
    run: "RunOptions",
    data_root: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where the data's paths start. Default: the file's folder."
        ),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Compare models on several data sets, and write the tables for a paper."""
    from raysbr.analysis.suite_report import EMPHASIS
    from raysbr.experiments.suites import Suite

    with _live_progress() as progress:
        result, tables = Suite(file, data_root, run, _command()).run_all(progress)
    screen = console(stderr=as_json)
    for table in tables:
        print_table(screen, replace(table, caption=table.caption.replace(EMPHASIS, "")))
    screen.print()
    print_notes(screen, result["notes"])
    _print_steps(screen, [("Report", result["report"]), ("Trials", result.get("trials_link", ""))])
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


def _print_steps(screen: Console, steps: list[tuple[str, object]]) -> None:
    for label, text in steps:
        if text:
            screen.print(f"{label + ':':<10}{text}", soft_wrap=True)


def _run(
    start: "Callable[[Request], Job]",
    run: "RunOptions",
    data: DataOptions,
    settings: list[str] | None,
    epochs: int | None,
    as_json: bool,
) -> None:
    from raysbr.analysis.tables import result_tables
    from raysbr.cli.next_commands import next_commands
    from raysbr.experiments.driver import run_experiment
    from raysbr.experiments.requests import Request

    with _live_progress() as progress:
        job = start(Request(data, run, _command(), assignments(settings), epochs))
        finished = run_experiment(job, progress)
    result, screen = finished.result, console(stderr=as_json)
    for table in result_tables(finished.experiment, result, LEADERS):
        print_table(screen, table)
    screen.print()
    print_notes(screen, result["notes"])
    _print_steps(screen, [(label, result.get(key)) for label, key in PLACES.items()])
    commands = next_commands(finished, run.out)
    _print_steps(screen, list(zip(("Next", "Then"), commands, strict=False)))
    if as_json:
        print_json(result)
