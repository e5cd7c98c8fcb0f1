"""Every private part of Ray that raysbr rests on. pyproject.toml allows only tested versions."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, state
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.core.generated import autoscaler_pb2, gcs_pb2
from ray.experimental.internal_kv import internal_kv_get_gcs_client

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
    # On a busy cluster, workers queue for as long as it takes. Train would give up after a minute.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "1000000",
}
# Of nodes that were started by hand, and of the machines that cluster.yaml lists.
FIXED_NODE_TYPES = ("node_", "local.cluster.node")
QUIET_REPORTS = 3  # after which the first autoscaler has seen a demand, and passed it over
GCS_SECONDS = 30
RETRY_SECONDS = 300  # within which the first autoscaler asks its cloud again for a node
BOARD = b"raysbr"  # our namespace in Ray's store of keys and values


@contextmanager
def _switched_off(constant: str) -> Iterator[None]:
    before = getattr(ray_constants, constant)
    setattr(ray_constants, constant, False)
    try:
        yield
    finally:
        setattr(ray_constants, constant, before)


def loopback_only() -> AbstractContextManager[None]:
    """For this process, which read `EMBEDDED_SETTINGS` too early, when it imported Ray."""
    return _switched_off("ENABLE_RAY_CLUSTER")


def without_uv_hook() -> AbstractContextManager[None]:
    """Turns off Ray's hook for `uv run`.

    It would upload the working directory and build workers a new venv.
    """
    return _switched_off("RAY_ENABLE_UV_RUN_RUNTIME_ENV")


def prevent_cloud_lookup(home: Path) -> None:
    """Writes the file without which Ray asks cloud metadata addresses which cloud it is on.

    It does so even with usage statistics off, and there is no supported switch.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")


def silence_autoscaler() -> None:
    """Keeps the autoscaler's events from being printed among our progress."""
    ray_constants.AUTOSCALER_EVENTS = 0


def has_autoscaler() -> bool:
    """Ray has two. The first also runs on fixed clusters, only to report on them."""
    if is_autoscaler_v2(fetch_from_server=True):
        return True
    node_types = _first_autoscalers_status().get("autoscaler_report", {}).get("active_nodes", ())
    return any(not each.startswith(FIXED_NODE_TYPES) for each in node_types)


def is_autoscaler_trying() -> bool:
    """Whether it is starting nodes, or asking a cloud that has none to give just now."""
    if is_autoscaler_v2():
        status = _second_autoscalers_status()
        autoscaler = status.autoscaling_state
        demand = status.cluster_resource_state.pending_gang_resource_requests
        could_be_met = len(demand) > len(autoscaler.infeasible_gang_resource_requests)
        return bool(could_be_met or autoscaler.pending_instances)
    report = _first_autoscalers_status().get("autoscaler_report") or {}
    asked = (report.get("node_availability_summary") or {}).get("node_availabilities", {})
    was_refused = any(
        not each["is_available"] and time.time() - each["last_checked_timestamp"] < RETRY_SECONDS
        for each in asked.values()
    )
    return bool(was_refused or report.get("pending_nodes") or report.get("pending_launches"))


def autoscaler_answers(group_id: str) -> Iterator[bool | None]:
    """Whether nodes will come for a pending placement group, or None while that is not known."""
    return _second_answers(group_id) if is_autoscaler_v2() else _first_answers()


def _second_answers(group_id: str) -> Iterator[bool | None]:
    def lists_group(requests: Any) -> bool:
        return any(each.details.startswith(group_id) for each in requests)

    pending_since = None
    while True:
        status = _second_autoscalers_status()
        cluster, autoscaler = status.cluster_resource_state, status.autoscaling_state
        if pending_since is None and lists_group(cluster.pending_gang_resource_requests):
            pending_since = cluster.cluster_resource_state_version
        seen = autoscaler.last_seen_cluster_resource_state_version
        if pending_since is not None and seen > pending_since:
            yield not lists_group(autoscaler.infeasible_gang_resource_requests)
        else:
            yield None


def _first_answers() -> Iterator[bool | None]:
    """It does not say what it cannot meet, so its answer is whether it starts any node."""
    times = {_first_autoscalers_status().get("time")}
    while len(times) <= QUIET_REPORTS:
        status = _first_autoscalers_status()
        times.add(status.get("time"))
        report = status.get("autoscaler_report", {})
        starting = report.get("pending_nodes") or report.get("pending_launches")
        yield True if starting and len(times) > 1 else None
    yield False


def _second_autoscalers_status() -> Any:
    reply = internal_kv_get_gcs_client().get_cluster_status(timeout_s=GCS_SECONDS)
    return autoscaler_pb2.GetClusterStatusReply.FromString(reply)  # type: ignore[attr-defined]


def _first_autoscalers_status() -> dict[str, Any]:
    key = ray_constants.DEBUG_AUTOSCALING_STATUS.encode()
    return dict(json.loads(internal_kv_get_gcs_client().internal_kv_get(key, None) or "{}"))


def has_pending_group() -> bool:
    """Whether one of this driver's placement groups has no room yet."""
    kind = gcs_pb2.PlacementGroupTableData  # type: ignore[attr-defined]
    groups = map(
        kind.FromString, state.state._connect_and_get_accessor().get_placement_group_table()
    )
    job = bytes.fromhex(ray.get_runtime_context().get_job_id())
    return any(each.state == kind.PENDING and each.creator_job_id == job for each in groups)


def post(key: str, value: str | None) -> None:
    """Leaves a value where the cluster's other drivers can read it, or removes it."""
    client = internal_kv_get_gcs_client()
    if value is None:
        client.internal_kv_del(key.encode(), False, BOARD)
    else:
        client.internal_kv_put(key.encode(), value.encode(), True, BOARD)


def posted() -> dict[str, bytes]:
    client = internal_kv_get_gcs_client()
    values = client.internal_kv_multi_get(client.internal_kv_keys(b"", BOARD), BOARD)
    return {key.decode(): value for key, value in values.items()}


def release_idle_actors(tune_controller: Any) -> None:
    """Tune keeps an actor for its next trial, and with it the actor's resources."""
    tune_controller._cleanup_cached_actors(force_all=True)


def withdraw(tune_controller: Any, tune_trial: Any) -> None:
    """Ends a trial that has no actor yet, and its request for one."""
    tune_controller._unstage_trial_with_resources(tune_trial)
    tune_controller.stop_trial(tune_trial)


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
