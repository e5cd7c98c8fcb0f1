"""Finds what would fail a sweep, without training and without asking for a node."""

import socket
from collections.abc import Callable
from functools import partial
from typing import TypedDict

from raysbr.errors import InputError, RunError, StorageError
from raysbr.record.folder import Folder, partial_name
from raysbr.redaction import describe, redact
from raysbr.tracking.store import REBUILD, Store
from raysbr.versions import package_versions


class Check(TypedDict):
    subject: str
    ok: bool
    detail: str


def run_checks(out: str, tracking_uri: str | None, address: str | None) -> list[Check]:
    storage = _check("storage", partial(_storage, out))
    checks = [storage, _check("tracking", partial(_tracking, tracking_uri, out))]
    if not address or address == "local":
        return [*checks, _check(f"node {socket.gethostname()}", _this_machine)]
    if not storage["ok"]:
        return [*checks, Check(subject="nodes", ok=False, detail="they need the storage first")]
    try:
        return checks + _nodes(address, Folder.at(out))
    except (InputError, RunError) as error:
        return [*checks, Check(subject="nodes", ok=False, detail=redact(str(error)))]


def _check(subject: str, look: Callable[[], str]) -> Check:
    try:
        return Check(subject=subject, ok=True, detail=look())
    except (InputError, RunError) as error:
        return Check(subject=subject, ok=False, detail=redact(str(error)))


def _storage(out: str) -> str:
    folder, probe = Folder.at(out), partial_name()
    folder.write(probe, probe)
    try:
        if folder.read(probe) != probe.encode():
            raise StorageError(f"{folder} does not give back what was written")
        if not folder.is_local:
            from raysbr.record.lease import Lease

            first, second = Lease(folder, probe), Lease(folder, probe)
            if not first.write("first") or second.write("second"):
                raise StorageError(
                    f"{folder} ignores conditional writes, so two drivers could run one sweep"
                )
    finally:
        folder.remove(probe)
    return f"{folder} can be written and read"


def _tracking(uri: str | None, out: str) -> str:
    store = Store.choose(uri, out)
    if store.file and not store.file.exists():
        return f"{store} will be created"
    try:
        store.client().search_experiments(max_results=1)
    except InputError:
        raise
    except Exception as error:
        cause = describe(error).splitlines()[0]
        remedy = f". {REBUILD}" if store.is_damaged(cause) else ""
        raise RunError(f"cannot read {store}: {cause}{remedy}") from None
    if store.artifacts:
        return f"{store} answers, with artifacts in {store.artifacts}"
    return f"{store} answers"


def _this_machine() -> str:
    from raysbr.training.devices import cuda_problem, gpu_names, has_nvidia_gpu

    problem = cuda_problem()
    if problem and has_nvidia_gpu():
        raise RunError(problem)
    return _describe_node([] if problem else gpu_names())


def _nodes(address: str, folder: Folder) -> list[Check]:
    from raysbr.execution.inspection import NO_ANSWER, alive_nodes, inspect_nodes, name_of
    from raysbr.execution.runtime import ray_session

    with ray_session(address):
        nodes = alive_nodes()
        inspections = inspect_nodes(nodes, folder, with_gpus=True)
    checks = []
    for node in nodes:
        found = inspections.get(node["NodeID"], NO_ANSWER)
        problem = found.problem or found.gpu_problem
        detail = problem or _describe_node(list(found.gpus))
        checks.append(Check(subject=f"node {name_of(node)}", ok=not problem, detail=detail))
    return checks


def _describe_node(gpus: list[str]) -> str:
    versions = package_versions()
    shown = (f"{name} {versions[name].split('+')[0]}" for name in ("raysbr", "torch", "ray"))
    return f"{', '.join(gpus) or 'no GPU'}; {', '.join(shown)}"
