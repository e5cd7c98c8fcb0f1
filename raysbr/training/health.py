"""Signs of whether training is sound, read from a few cases after each epoch."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from raysbr.data.batches import Batch
from raysbr.models.base import NeuralModel
from raysbr.models.layers.head import Head
from raysbr.models.layers.kernels import unit
from raysbr.models.layers.probe import Probe

SATURATED = 0.02  # a gate this close to 0 or 1 has almost no gradient


@torch.no_grad()
def measure_health(samples: Sequence[tuple[NeuralModel, Mapping[int, Batch]]]) -> dict[str, float]:
    """Of several heads or gates, the highest value. Each model comes with a batch per domain."""
    signs: dict[str, list[Tensor]] = defaultdict(list)

    def read(probe: Probe, _: object, values: Tensor) -> None:
        if not len(values):
            return
        if probe.kind == "gate":
            signs["gate_saturation"].append(((values - 0.5).abs() > 0.5 - SATURATED).float().mean())
        else:
            signs["session_length"].append(values.norm(dim=1).mean())
            signs["session_alignment"].append(unit(values).mean(0).norm())

    for model, batches in samples:
        modules = list(model.eval().modules())
        hooks = [each.register_forward_hook(read) for each in modules if isinstance(each, Probe)]
        for domain, batch in batches.items():
            model.scorer(domain)(batch)
        for hook in hooks:
            hook.remove()
        for head in (each for each in modules if isinstance(each, Head)):
            signs["item_length"].append(head.items.weight.norm(dim=1).mean())
    return {name: float(torch.stack(values).max().nan_to_num()) for name, values in signs.items()}
