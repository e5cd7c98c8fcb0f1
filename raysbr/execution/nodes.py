"""What each trial reserves on the cluster's nodes, and how many trials may be under way."""

import logging
import threading
import time
from collections.abc import Collection

from raysbr.errors import InputError, RunError
from raysbr.execution.autoscaler import makes_room
from raysbr.execution.inspection import (
    NO_ANSWER,
    Inspection,
    Node,
    alive_nodes,
    inspect_nodes,
    name_of,
)
from raysbr.execution.ray_internals import has_autoscaler
from raysbr.execution.resources import Compute
from raysbr.models.base import CountingModel
from raysbr.models.registry import model_class
from raysbr.record.experiment import Experiment

POLL_SECONDS = 1.0
PATIENCE_SECONDS = 900.0  # for nodes to start, or for lost ones to be replaced


class Nodes:
    def __init__(
        self, compute: Compute, experiment: Experiment, embedded: bool, stop: threading.Event
    ) -> None:
        self.asked, self.experiment, self.embedded, self.stop = compute, experiment, embedded, stop
        self.on_cpus = compute.with_gpus(0)
        self.grows = not embedded and has_autoscaler()
        self._settled: dict[Compute, Compute] = {}  # from what is asked for to what is reserved
        self._checked: set[tuple[str, bool]] = set()  # node ids, and whether with their GPUs
        self._alive: list[Node] = []
        self._seen: set[str] = set()  # node ids
        self.lost = 0  # of those, the number that are gone
        self._polled = self._last_fitted = time.monotonic()

    def compute_for(self, model: str) -> Compute:
        """What a trial reserves.

        It is settled at the first trial that asks, so counting models never start a GPU node.
        """
        asked = self.on_cpus if issubclass(model_class(model), CountingModel) else self.asked
        if asked not in self._settled:
            self._alive = alive_nodes()
            self._settled[asked] = self._settle(asked)
            self._last_fitted = time.monotonic()
            self.check()
        return self._settled[asked]

    def have_room(self, running: Collection[Compute]) -> bool:
        """A trial that waits for room is the autoscaler's demand, so --parallel sets the size."""
        if time.monotonic() - self._polled > POLL_SECONDS:
            self.check()
            self._check_patience(running)
        if not running:
            return True
        if self.asked.parallel and (self.grows or len(running) >= self.asked.parallel):
            return len(running) < self.asked.parallel
        on_gpus = [each for each in running if each.gpus_per_trial]
        if on_gpus and len(on_gpus) >= self._capacity(on_gpus[0]):
            return False
        return len(running) < self._capacity(self.on_cpus)

    def check(self) -> None:
        """Raises InputError if a node that is new to us would fail its trials."""
        self._alive, self._polled = alive_nodes(), time.monotonic()
        self._seen |= {node["NodeID"] for node in self._alive}
        self.lost = len(self._seen) - len(self._alive)
        if self.embedded:
            return
        with_gpus = any(each.gpus_per_trial for each in self._settled.values())
        keys = {n["NodeID"]: (n["NodeID"], with_gpus and _has_gpu(n)) for n in self._alive}
        new = {n["NodeID"]: n for n in self._alive if keys[n["NodeID"]] not in self._checked}
        if not new:
            return
        found = inspect_nodes(list(new.values()), self.experiment.folder, with_gpus)
        for node_id, each in found.items():
            if each.problem or each.gpu_problem:
                raise _refusal(new[node_id], each)
            self._checked.add(keys[node_id])

    def _settle(self, asked: Compute) -> Compute:
        has_gpu, optional = any(map(_has_gpu, self._alive)), asked.gpus_per_trial is None
        if self.embedded and has_gpu and asked.gpus_per_trial != 0:
            has_gpu = self._own_gpu_works(optional)
        if optional and not has_gpu:
            if self._will_grow(asked.with_gpus(1)):
                return asked.with_gpus(1)
            return self._settled.get(self.on_cpus) or self._settle(self.on_cpus)
        compute = asked.with_gpus(1) if optional else asked
        # After a stop there is no answer, and the trial will not start anyway.
        if self._capacity(compute) or self._will_grow(compute) or self.stop.is_set():
            return compute
        beyond = ". The autoscaler cannot add room for that" if self.grows else ""
        raise InputError(compute.describe_misfit(self._resources) + beyond)

    def _own_gpu_works(self, optional: bool) -> bool:
        [node] = self._alive
        answers = inspect_nodes([node], self.experiment.folder, with_gpus=True)
        found = answers.get(node["NodeID"], NO_ANSWER)
        if found.problem or (found.gpu_problem and not optional):
            raise _refusal(node, found)
        if found.gpu_problem:
            note = f"Trials use the CPU of {node['NodeManagerHostname']}: {found.gpu_problem}."
            logging.getLogger("raysbr").warning("Note: %s", note)
            if note not in self.experiment.manifest.notes:
                self.experiment.manifest.notes.append(note)
        return not found.gpu_problem

    def _will_grow(self, compute: Compute) -> bool:
        return self.grows and makes_room(compute, self.stop)

    def _check_patience(self, running: Collection[Compute]) -> None:
        misfit = next((each for each in set(running) if not self._capacity(each)), None)
        if misfit is None:
            self._last_fitted = time.monotonic()
        elif time.monotonic() - self._last_fitted > PATIENCE_SECONDS:
            cause = misfit.describe_misfit(self._resources)
            raise RunError(f"nodes were lost, or did not start: {cause}")

    def _capacity(self, compute: Compute) -> int:
        return compute.capacity(self._resources)

    @property
    def _resources(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self._alive]


def _has_gpu(node: Node) -> bool:
    return "GPU" in node["Resources"]


def _refusal(node: Node, found: Inspection) -> InputError:
    cause = found.problem or f"{found.gpu_problem}. With --gpus-per-trial 0, trials use the CPUs"
    return InputError(f"the node {name_of(node)} cannot run trials: {cause}")
