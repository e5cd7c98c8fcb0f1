"""A client's connection to the head of the cluster that a file of `ray up` describes."""

import json
import re
import shlex
import subprocess
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from os import fspath
from pathlib import Path
from typing import Any

import yaml

from raysbr.environment import as_given
from raysbr.errors import InputError, RunError
from raysbr.execution import launcher
from raysbr.planning.options import ClusterOptions
from raysbr.redaction import redact
from raysbr.remote.wire import MARK, ON_HEAD, value_of
from raysbr.versions import __version__, source_digest

QUOTED_LINES = 2  # of what SSH printed before a failure
_NOISE = re.compile(
    r"\d{4}-\d\d-\d\d |Warning: Permanently added|.*\x1b"
)  # Ray's log, and SSH's greeting


class Unreachable(RunError):
    """The head gives no answer."""


class Connection:
    """It connects at the first call, and again after it was lost."""

    def __init__(self, options: ClusterOptions, tunnel: tuple[int, int] | None = None) -> None:
        """`tunnel` is a port of this machine, and the port of the head that it leads to."""
        self.file, self.tunnel = fspath(options.cluster or ""), tunnel
        self._path = str(Path(self.file).expanduser())
        _check_cluster_file(Path(self._path))
        # Both sides reach S3 and servers. Any other place is this machine's own.
        self.variables = {"RAYSBR_OUT": options.results} if "://" in options.results else {}
        if uri := getattr(options, "tracking_uri", None):
            if uri.startswith("sqlite:"):
                raise InputError(
                    f"the cluster cannot write to {uri} on this machine. With --cluster, give a "
                    "server as the tracking URI, or none"
                )
            self.variables["MLFLOW_TRACKING_URI"] = uri
        self._session: subprocess.Popen[str] | None = None
        self._hello: dict[str, str] = {}

    def call(self, call: str, **arguments: Any) -> Any:
        self._connect()
        self._write([call, arguments])
        try:
            return self._read()
        except InputError as error:
            raise InputError(as_given(str(error))) from None

    @cached_property
    def places(self) -> dict[str, str]:
        """The head's folders."""
        return dict(self.call("places"))

    def mismatch(self) -> str | None:
        """Says so, with the cure, if the head runs other code than this machine."""
        self._connect()
        if self._hello["version"] != __version__:
            return self._with_cure(
                f"the cluster has raysbr {self._hello['version']}, not {__version__}"
            )
        if self._hello["source"] != source_digest():
            return self._with_cure("raysbr's code on the cluster differs from this machine's")
        return None

    def transfer(self, source: str, target: str, down: bool) -> None:
        """Copies what one folder holds into another."""
        rsync = launcher.start("rsync", self._path, source=f"{source}/", target=target, down=down)
        try:
            printed = rsync.communicate()[0]
        finally:
            launcher.end(rsync)
        if rsync.returncode:
            raise Unreachable(f"a transfer with the head failed: {_last(printed.splitlines())}")

    def command(self, *words: str) -> str:
        """A command for the user to run."""
        return shlex.join(["raysbr", *words, "--cluster", self.file])

    def close(self) -> None:
        if self._session:
            launcher.end(self._session)
            self._session = None

    def _connect(self) -> None:
        if self._session is None:
            command = f"python -P -m {ON_HEAD}"
            self._session = launcher.start(
                "run_on_cluster",
                self._path,
                cmd=command,
                port_forward=self.tunnel and [self.tunnel],
            )
            self._hello = self._read()
            self._write(self.variables)

    def _write(self, message: Any) -> None:
        assert self._session and self._session.stdin
        with suppress(OSError):  # Reading finds the cause.
            print(json.dumps(message), file=self._session.stdin, flush=True)

    def _read(self) -> Any:
        assert self._session and self._session.stdout
        printed: deque[str] = deque(maxlen=100)
        for line in self._session.stdout:
            if line.startswith(MARK) and line.endswith("\n"):
                return value_of(line)
            printed.append(line)
        self.close()
        if any("No module named" in line for line in printed):
            raise InputError(
                self._with_cure(f"the cluster has no raysbr, or one before {__version__}")
            )
        raise Unreachable(
            f"the head of {self.file} gives no answer: {_last(printed)}. `ray up "
            f"{shlex.quote(self.file)}` starts a cluster, and with --no-restart finds a running one"
        )

    def _with_cure(self, finding: str) -> str:
        return (
            f"{finding}. `ray up {shlex.quote(self.file)}` in your clone installs this one there. "
            "It stops running sweeps, which their commands then continue"
        )


def _check_cluster_file(path: Path) -> None:
    try:
        config = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"--cluster {path}: {error.strerror}. Give the file of `ray up`") from None
    except yaml.YAMLError as error:
        raise InputError(f"--cluster {path} is not YAML: {' '.join(str(error).split())}") from None
    if not (isinstance(config, dict) and "provider" in config):
        raise InputError(f"--cluster {path} names no provider, so it is not a file of `ray up`")


def _last(printed: Iterable[str]) -> str:
    lines = [
        line.strip().rstrip(".") for line in printed if line.strip() and not _NOISE.match(line)
    ]
    return redact("; ".join(lines[-QUOTED_LINES:])) or "the connection was closed"
