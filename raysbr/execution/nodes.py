"""The cluster's nodes: whether they can run trials, and the most that a trial may reserve."""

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
from raysbr.execution.ray_internals import has_autoscaler, is_autoscaler_trying
from raysbr.execution.resources import Compute
from raysbr.models.base import CountingModel
from raysbr.models.registry import model_class
from raysbr.record.experiment import Experiment

PATIENCE_SECONDS = 900.0  # for lost nodes to come back, while no autoscaler tries for others


class Nodes:
    def __init__(
        self, compute: Compute, experiment: Experiment, embedded: bool, stop: threading.Event
    ) -> None:
        self.asked, self.experiment, self.embedded, self.stop = compute, experiment, embedded, stop
        self.on_cpus = compute.with_gpus(0)
        self.grows = not embedded and has_autoscaler()
        self._settled: dict[Compute, Compute] = {}  # from what is asked for to what is reserved
        self._checked: set[tuple[str, bool]] = set()  # node ids, and whether with their GPUs
        self._alive = alive_nodes()
        self._seen: set[str] = set()  # node ids
        self.lost = 0  # of those, the number that are gone
        self._last_fitted = time.monotonic()

    def compute_for(self, model: str) -> Compute:
        """What a trial reserves, with a whole GPU where the user left its share open.

        It is settled at the first trial that asks, so counting models never start a GPU node.
        """
        asked = self.on_cpus if issubclass(model_class(model), CountingModel) else self.asked
        if asked not in self._settled:
            self._alive = alive_nodes()
            self._settled[asked] = self._settle(asked)
            self._last_fitted = time.monotonic()
            self.check()
        return self._settled[asked]

    def missing_nodes(self, asked: Collection[Compute]) -> str | None:
        """What the trials wait for, if no node holds one. Raises when that has become hopeless."""
        misfit = next((each for each in set(asked) if not self._capacity(each)), None)
        if misfit is None or (not self.embedded and is_autoscaler_trying()):
            self._last_fitted = time.monotonic()
            return "nodes, which the autoscaler is trying to start" if misfit else None
        if time.monotonic() - self._last_fitted > PATIENCE_SECONDS:
            cause = misfit.describe_misfit(self.resources)
            raise RunError(f"nodes were lost, or did not start: {cause}")
        return f"nodes to join, for up to {PATIENCE_SECONDS / 60:.0f} minutes"

    def check(self) -> None:
        """Raises InputError if a node that is new to us would fail its trials."""
        self._alive = alive_nodes()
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
        if not (self.embedded or self.grows) and is_autoscaler_trying():
            return compute  # The machines that `ray up` lists are still being set up.
        beyond = ". The autoscaler cannot add room for that" if self.grows else ""
        raise InputError(compute.describe_misfit(self.resources) + beyond)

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

    def _capacity(self, compute: Compute) -> int:
        return compute.capacity(self.resources)

    @property
    def resources(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self._alive]


def _has_gpu(node: Node) -> bool:
    return "GPU" in node["Resources"]


def _refusal(node: Node, found: Inspection) -> InputError:
    cause = found.problem or f"{found.gpu_problem}. With --gpus-per-trial 0, trials use the CPUs"
    return InputError(f"the node {name_of(node)} cannot run trials: {cause}")
