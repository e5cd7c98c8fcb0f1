"""The cluster's nodes: checked when they are first seen, then counted."""

import time
import uuid
from typing import Any

import ray
from ray.autoscaler.sdk import request_resources
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raysbr.errors import InputError, RunError, StorageError
from raysbr.execution.resources import Compute
from raysbr.record.folder import Folder
from raysbr.redaction import describe
from raysbr.versions import package_versions

POLL_SECONDS = 1.0
CHECK_SECONDS = 120.0
PATIENCE_SECONDS = 900.0  # for lost nodes to be replaced
PROBE = "probe"


def _inspect_node(folder: Folder, token: str, versions: dict[str, str]) -> str | None:
    """Runs on a node, and returns what is wrong there."""
    for package, version in package_versions().items():
        # A CPU build on the head and a CUDA build on a worker are the same release.
        if package != "python" and version.split("+")[0] != versions[package].split("+")[0]:
            return f"it has {package} {version}, and the driver has {versions[package]}"
    try:
        if folder.read(PROBE) != token.encode():
            return f"it does not see the driver's files in {folder}. Give a shared --out"
        folder.write(own := f"{PROBE}-{uuid.uuid4().hex}", token)
        folder.remove(own)
    except StorageError as error:
        return str(error)
    return None


class Nodes:
    def __init__(self, compute: Compute, folder: Folder, embedded: bool) -> None:
        self.folder, self.embedded = folder, embedded
        self.checked: set[str] = set()
        resources = [node["Resources"] for node in self._alive()]
        if compute.gpus_per_trial is None:
            import torch  # Not at the top, since every node imports this module for its check.

            usable = any("GPU" in each for each in resources)
            usable &= not embedded or torch.cuda.is_available()
            compute = compute.model_copy(update={"gpus_per_trial": float(usable)})
        self.compute = compute
        self._capacity = compute.capacity(resources)
        if not self._capacity:
            raise InputError(compute.describe_misfit(resources))
        self._polled = self._last_fitted = time.monotonic()

    def ask_autoscaler(self, wanted: bool) -> None:
        if self.compute.parallel and not self.embedded:
            workers = self.compute.parallel * self.compute.workers * wanted
            request_resources(bundles=[self.compute.bundle] * workers)

    def slots(self) -> int:
        """How many trials may run now. Never more than fit, so that none waits forever."""
        now = time.monotonic()
        if not self.embedded and now - self._polled > POLL_SECONDS:
            resources = [node["Resources"] for node in self._alive()]
            self._polled, self._capacity = now, self.compute.capacity(resources)
            if self._capacity:
                self._last_fitted = now
            elif now - self._last_fitted > PATIENCE_SECONDS:
                raise RunError(f"nodes were lost: {self.compute.describe_misfit(resources)}")
        return min(self._capacity, self.compute.parallel or self._capacity)

    def _alive(self) -> list[dict[str, Any]]:
        nodes = [node for node in ray.nodes() if node["Alive"]]
        new = [node for node in nodes if node["NodeID"] not in self.checked]
        if new and not self.embedded:
            self._check(new)
        return nodes

    def _check(self, nodes: list[dict[str, Any]]) -> None:
        token = uuid.uuid4().hex
        self.folder.write(PROBE, token)
        task = ray.remote(num_cpus=0, max_retries=0)(_inspect_node)
        answers = [
            task.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(self.folder, token, package_versions())
            for node in nodes
        ]
        try:
            for node, answer in zip(nodes, answers, strict=True):
                try:
                    problem = ray.get(answer, timeout=CHECK_SECONDS)
                except RayTaskError as error:
                    problem = describe(error).strip().splitlines()[-1]
                except RayError:
                    continue  # It went away, or will be asked again.
                if problem:
                    where = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
                    raise InputError(f"the node {where} cannot run trials: {problem}")
                self.checked.add(node["NodeID"])
        finally:
            self.folder.remove(PROBE)
