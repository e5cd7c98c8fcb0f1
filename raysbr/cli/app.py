"""The `raysbr` command."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

from raysbr.cli import cluster, doctor, experiments, local, records, serving, ui
from raysbr.cli.help import Command
from raysbr.environment import ray_job
from raysbr.errors import InputError, RunError, Stopped
from raysbr.redaction import printable, redact
from raysbr.versions import __version__

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")

for command in (
    experiments.sweep,
    experiments.ablate,
    experiments.compare,
    experiments.suite,
    local.train,
):
    app.command(cls=Command, rich_help_panel="Train")(command)
for command in (local.inspect, local.models, local.space, doctor.doctor):
    app.command(cls=Command, rich_help_panel="Prepare")(command)
for command in (
    records.status,
    records.stop,
    cluster.logs,
    cluster.fetch,
    records.report,
    records.sync,
    ui.ui,
):
    app.command(cls=Command, rich_help_panel="Results")(command)
for command in (serving.recommend, serving.evaluate, serving.refit):
    app.command(cls=Command, rich_help_panel="Use the winner")(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"raysbr {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Tune and ablate session-based recommenders on Ray.

    Start with `raysbr sweep srgtm --data clicks.csv`, or leave out `--data` for a simulated shop.
    """


def main() -> None:
    run_as_program(partial(app, prog_name="raysbr"))


def run_as_program(work: Callable[[], object]) -> None:
    """Turns raysbr's errors into a message and an exit status."""
    # By default torch's threads spin while they wait, and beside a busy process they crawl.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    atexit.register(gc.freeze)  # Collecting torch's, Ray's and MLflow's objects takes seconds.
    try:
        work()
    except Stopped as stopped:
        print(stopped, file=sys.stderr)
        if job := ray_job():
            from raysbr.execution.ray_jobs import end_as_stopped

            end_as_stopped(job)
        sys.exit(130)
    except (InputError, RunError) as error:
        print(f"error: {printable(redact(str(error)))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
