"""Every private part of Ray that raysbr rests on. pyproject.toml allows only tested versions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants

EMBEDDED_SETTINGS = {
    # Despite its name, this is what keeps every listener on loopback, on Linux too.
    ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
    "RAY_worker_niceness": "0",
}
TUNE_SETTINGS = {
    # The experiment's folder is the record, so Tune need not keep one.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new one prints even when told not to
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "10",
}
TRAIN_SETTINGS = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    # It would poll cloud metadata addresses.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
}


@contextmanager
def loopback_only() -> Iterator[None]:
    """For this process, which read `EMBEDDED_SETTINGS` too early, when it imported Ray."""
    allowed, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = allowed


def prevent_cloud_lookup(home: Path) -> None:
    """Without this file in HOME, Ray asks cloud metadata addresses which cloud it is on.

    It does so even with usage statistics off, and there is no supported switch.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")


def silence_autoscaler() -> None:
    """Its events would be printed among our progress."""
    ray_constants.AUTOSCALER_EVENTS = 0


def error_of(tune_trial: Any) -> BaseException | None:
    return tune_trial.get_pickled_error()


def torch_backend(start: Callable[[Callable[..., list[Any]], int, Any], None]) -> type:
    """Ray Train's torch backend, with `start(call, workers, config)` to form the process group.

    `call(function, arguments)` runs the function on the first ranks, each with its own arguments.
    """
    from ray.train.torch import TorchConfig  # One-worker trials need not import Ray Train.

    class Backend(TorchConfig().backend_cls):  # type: ignore[misc]
        def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
            def call(function: Callable[..., Any], arguments: list[tuple[Any, ...]]) -> list[Any]:
                run = worker_group.execute_single_async
                return ray.get([run(rank, function, *own) for rank, own in enumerate(arguments)])

            start(call, len(worker_group), backend_config)

    return Backend
