"""What a trainer keeps when it pauses within an epoch, so that a checkpoint can hold it."""

import math
import time
from collections.abc import Mapping, Sequence

import torch
import torch.distributed as dist
from pydantic import BaseModel, ConfigDict

from raysbr.training.devices import Placement

STEPS_BETWEEN_VOTES = 16  # under DDP, where every worker must pause at the same step


class Begun(BaseModel):
    """The part of an epoch that is done."""

    model_config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
    )

    learner: int = 0  # A model with a copy for each domain trains one after the other.
    step: int = 0  # the learner's next
    steps: int = 1  # that the learner takes in all
    loss: float = 0.0
    loss_terms: dict[str, float] = {}
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    random: dict[str, bytes] = {}  # the generators' states


def is_past(deadline: float, step: int, placement: Placement) -> bool:
    """Whether to pause after this step. The first worker's clock decides."""
    if placement.workers == 1:
        return time.perf_counter() > deadline
    if deadline == math.inf or step % STEPS_BETWEEN_VOTES:
        return False
    is_late = torch.tensor(int(time.perf_counter() > deadline), device=placement.device)
    dist.broadcast(is_late, 0)
    return bool(is_late)


def random_state(own: Sequence[torch.Generator], placement: Placement) -> dict[str, bytes]:
    generators = _generators(own, placement)
    return {name: each.get_state().numpy().tobytes() for name, each in generators.items()}


def set_random_state(
    state: Mapping[str, bytes], own: Sequence[torch.Generator], placement: Placement
) -> None:
    """A generator that `state` lacks, as on another rank or kind of device, keeps its seed."""
    for name, generator in _generators(own, placement).items():
        if name in state:
            generator.set_state(torch.frombuffer(bytearray(state[name]), dtype=torch.uint8))


def _generators(own: Sequence[torch.Generator], placement: Placement) -> dict[str, torch.Generator]:
    """The model's own are equal on all workers, and torch's differ."""
    generators = {f"own {place}": each for place, each in enumerate(own)}
    generators[f"cpu of rank {placement.rank}"] = torch.default_generator
    if placement.device.type == "cuda":
        on_gpu = torch.cuda.default_generators[placement.device.index or 0]
        generators[f"cuda of rank {placement.rank}"] = on_gpu
    return generators
