"""Outlives a driver, to end the processes of its embedded Ray and to say if that Ray died.

It runs as a script, and knows them by a variable that only they inherit.
"""

import os
import select
import shutil
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

MARK = "RAYSBR_RAY_SESSION"
VITAL = ("raylet", "gcs_server")
POLL_SECONDS = 0.05
DIED = (
    "error: Ray's {} process died, perhaps out of memory. Finished epochs are kept. "
    "Run the same command to go on"
)


@contextmanager
def watched(scratch: str) -> Iterator[tuple[dict[str, str], Callable[[str], None]]]:
    """Yields the environment to start Ray in, and a function to say "started" and "leaving"."""
    token = uuid.uuid4().hex
    command = [sys.executable, "-P", __file__, token, scratch, str(os.getpid())]
    # In its own session, so that Ctrl-C does not reach it.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True, bufsize=0
    ) as process:

        def tell(word: str) -> None:
            assert process.stdin is not None
            with suppress(OSError):
                process.stdin.write(f"{word}\n".encode())

        # Without SPT_NOENV, a process that sets its title overwrites its environment.
        try:
            yield {MARK: token, "SPT_NOENV": "1"}, tell
        finally:
            tell("left")


def _marked(token: str) -> list[psutil.Process]:
    found = psutil.process_iter(["environ", "name"])
    return [each for each in found if (each.info["environ"] or {}).get(MARK) == token]


def _is_dead(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
    return True


def _watch(token: str, driver: psutil.Process) -> None:
    """Returns when the driver has left Ray or is gone."""
    vital: list[psutil.Process] = []
    while True:
        dead = next(filter(_is_dead, vital), None)
        if select.select([0], [], [], POLL_SECONDS)[0]:
            heard = os.read(0, 1024).split()
            if not heard or heard[-1] == b"left":
                return
            started = heard[-1] == b"started"
            vital = [each for each in _marked(token) if started and each.info["name"] in VITAL]
        elif dead:
            print(DIED.format(dead.info["name"]), file=sys.stderr, flush=True)
            driver.kill()  # Ray would end it too, but only after a minute and without a word.
            return


if __name__ == "__main__":
    try:
        _watch(sys.argv[1], psutil.Process(int(sys.argv[3])))
    finally:
        for each in _marked(sys.argv[1]):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        shutil.rmtree(sys.argv[2], ignore_errors=True)
