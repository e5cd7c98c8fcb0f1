"""Looks on each node for what would fail a trial there: its packages, the storage and its GPUs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysbr.errors import StorageError
from raysbr.record.folder import Folder, partial_name
from raysbr.redaction import describe
from raysbr.versions import package_versions

Node = dict[str, Any]  # as `ray.nodes` describes it
ANSWER_SECONDS = 120.0
APPLE_GPU = re.compile(r"accelerator_type:(Apple-Silicon|M[1-9](-Pro|-Max|-Ultra)?)")


@dataclass(frozen=True)
class Inspection:
    problem: str | None = None
    gpu_problem: str | None = None
    gpus: Sequence[str] = ()


NO_ANSWER = Inspection("it gave no answer")


def alive_nodes() -> list[Node]:
    """Apple's GPU is left out of a node's resources, since it is no CUDA device."""
    nodes = [node for node in ray.nodes() if node["Alive"]]
    for node in nodes:
        if any(map(APPLE_GPU.fullmatch, node["Resources"])):
            node["Resources"].pop("GPU", None)
    return nodes


def name_of(node: Node) -> str:
    return f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"


def inspect_nodes(nodes: Sequence[Node], folder: Folder, with_gpus: bool) -> dict[str, Inspection]:
    """What each node found, by its id. A node that went away or gave no answer is left out."""
    probe, found = partial_name(), {}
    folder.write(probe, probe)
    # The process ends with the task, so that it keeps no CUDA context on the GPUs.
    task = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(_inspect)
    answers = {
        node["NodeID"]: task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(folder, probe, package_versions(), with_gpus and "GPU" in node["Resources"])
        for node in nodes
    }
    try:
        for node_id, answer in answers.items():
            try:
                found[node_id] = ray.get(answer, timeout=ANSWER_SECONDS)
            except RayTaskError as error:
                found[node_id] = Inspection(describe(error).strip().splitlines()[-1])
            except RayError:
                continue
    finally:
        folder.remove(probe)
    return found


def _inspect(folder: Folder, probe: str, versions: dict[str, str], with_gpus: bool) -> Inspection:
    """Runs on a node."""
    problem = _version_problem(versions) or _storage_problem(folder, probe)
    if problem or not with_gpus:
        return Inspection(problem)
    from raysbr.training.devices import cuda_problem, gpu_names  # torch takes seconds to import

    gpu_problem = cuda_problem()
    return Inspection(gpu_problem=gpu_problem, gpus=() if gpu_problem else gpu_names())


def _version_problem(versions: dict[str, str]) -> str | None:
    for package, version in package_versions().items():
        # A CPU build on the head and a CUDA build on a worker are the same release.
        if package != "python" and version.split("+")[0] != versions[package].split("+")[0]:
            return f"it has {package} {version}, and the driver has {versions[package]}"
    return None


def _storage_problem(folder: Folder, probe: str) -> str | None:
    try:
        if folder.read(probe) != probe.encode():
            return f"it does not see the driver's files in {folder}. Give a shared --out"
        folder.write(own := partial_name(), probe)
        folder.remove(own)
    except StorageError as error:
        return str(error)
    return None
