"""Starts an embedded Ray that stays on loopback and calls nobody, or joins a cluster."""

import gc
import logging
import os
import secrets
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import getproxies_environment

import ray

from raysbr.environment import environment
from raysbr.errors import InputError
from raysbr.execution import ray_internals
from raysbr.execution.watchdog import watched
from raysbr.redaction import describe, redact_value

QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
LOOPBACK = "127.0.0.1,localhost,::1"
_TOKEN = secrets.token_hex(32)  # Ray caches a process's first token


@contextmanager
def ray_session(address: str | None) -> Iterator[bool]:
    """Yields whether Ray is embedded. A Ray that the user started is used and left running."""
    if ray.is_initialized():
        yield False
    elif address and address != "local":
        with _joined(address):
            yield False
    else:
        with _embedded():
            yield True


def _shut_down() -> None:
    """Ray ends the process if another thread collects one of its references meanwhile."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        ray.shutdown()
    finally:
        if collecting:
            gc.enable()


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if "://" in address:
        raise InputError(
            f"--address {redact_value(address)}: give `auto` or HOST:PORT on a node of the "
            "cluster. From another machine, submit the command with `ray job submit`"
        )
    ray_internals.silence_autoscaler()
    try:
        with environment({"RAY_USAGE_STATS_ENABLED": "0"}), ray_internals.without_uv_hook():
            ray.init(address=address, **QUIET)
    except Exception as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {describe(error)}") from None
    try:
        yield
    finally:
        _shut_down()


@contextmanager
def _embedded() -> Iterator[None]:
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
        **ray_internals.EMBEDDED_SETTINGS,
    }
    with (
        environment(settings),
        ray_internals.loopback_only(),
        ray_internals.without_uv_hook(),
        tempfile.TemporaryDirectory(prefix="raysbr-home-", ignore_cleanup_errors=True) as home,
        watched(home) as (mark, tell),
    ):
        ray_internals.prevent_cloud_lookup(Path(home))
        user_packages = os.environ.get("PYTHONUSERBASE") or str(Path.home() / ".local")
        # Ray Train asks the dashboard about its controller. A proxy would be sent Ray's token.
        direct = getproxies_environment().get("no", "")
        direct = direct if direct == "*" else f"{LOOPBACK},{direct}"
        inherited = {"HOME": home, "PYTHONUSERBASE": user_packages, "no_proxy": direct}
        try:
            with environment(inherited | mark), warnings.catch_warnings(action="ignore"):
                ray.init(address="local", include_dashboard=False, **QUIET)
            tell("started")
            yield
        finally:
            tell("leaving")
            _shut_down()
