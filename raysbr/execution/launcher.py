"""Reaches a cluster's head through Ray's launcher, as `ray exec` and `ray rsync-up` do.

Each call has a process of its own, since the launcher prints, and gives SSH the terminal.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any


def start(function: str, cluster_file: str, **arguments: Any) -> "subprocess.Popen[str]":
    """Calls a function of `ray.autoscaler.sdk`. The pipes are those of the command that it runs."""
    return subprocess.Popen(
        [sys.executable, "-u", "-m", __name__, function, cluster_file, json.dumps(arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,  # so that Ctrl-C reaches only the caller
    )


def end(process: "subprocess.Popen[str]") -> None:
    """Ends the call, with its SSH."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)


def _call(function: str, cluster_file: str, arguments: str) -> None:
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    from ray.autoscaler import sdk

    try:
        getattr(sdk, function)(cluster_file, **json.loads(arguments))
    except Exception as error:
        # SSH has printed its own cause, and this error would only add its long command line.
        sys.exit(1 if type(error).__name__ == "ClickException" else str(error).partition("\n")[0])


if __name__ == "__main__":
    _call(*sys.argv[1:])
