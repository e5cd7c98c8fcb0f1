"""What runs on a cluster's head for `--cluster`: a client's calls or, given a folder, a job."""

import io
import json
import os
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raysbr.cli.app import app, run_as_program
from raysbr.remote.wire import ON_HEAD, serve

if TYPE_CHECKING:
    from raysbr.remote.head import Head


def _make_head() -> "Head":
    from raysbr.remote.head import Head

    return Head(ON_HEAD, _run_command)


def _run_command(words: list[str]) -> tuple[int, str, str]:
    """Its exit status, and what it printed to each stream."""
    code, stdout, stderr = 0, io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            run_as_program(partial(app, words, prog_name="raysbr"))
        except SystemExit as ended:
            code = int(ended.code or 0)
    return code, stdout.getvalue(), stderr.getvalue()


def _run_job(folder: Path) -> None:
    from raysbr.cli.experiments import live_progress
    from raysbr.experiments.driver import run_experiment
    from raysbr.experiments.preparing import prepare_job
    from raysbr.experiments.suites import Suite
    from raysbr.planning.options import SuiteOptions
    from raysbr.remote.head import PARCEL, RESULT
    from raysbr.remote.parcel import Parcel

    parcel = Parcel.model_validate_json((folder / PARCEL).read_bytes())
    (folder / PARCEL).unlink()
    options = parcel.unpack_options()
    result: Any
    with live_progress(options) as progress:
        if isinstance(options, SuiteOptions):
            whole, tables = Suite(Path(parcel.suite_file), options, parcel.command).run_all(
                progress
            )
            result = whole, list(map(asdict, tables))
        else:
            result = run_experiment(prepare_job(parcel.unpack_request()), progress).result
    (folder / RESULT).write_text(json.dumps(result))


if __name__ == "__main__":
    os.chdir(Path.home())  # Beside results in S3, the cache and MLflow's store lie in ~/runs.
    if len(sys.argv) > 1:
        run_as_program(partial(_run_job, Path(sys.argv[1])))
    else:
        # A closed connection ends it like an error, so that it removes its scratch folders.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
        serve(_make_head)
