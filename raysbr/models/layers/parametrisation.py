"""How each parameter starts and how fast it moves, so that one learning rate suits every width.

Adam moves each weight by about the learning rate. A step therefore changes the length of a
matrix's output in proportion to the width, and that of a bias in proportion to its square root.
"""

from collections.abc import Iterator
from typing import Literal

from torch import nn

from raysbr.data.features import FULL_WIDTH
from raysbr.models.config import NeuralConfig
from raysbr.models.layers.input_skip import InputSkip
from raysbr.models.layers.item_content import ItemContent
from raysbr.models.layers.item_table import ItemTable
from raysbr.models.layers.repeats import RepeatBonus

BASE_DIM = 96
DENSE_RATE = 0.3  # of the item table's at BASE_DIM, since every step moves these weights
Role = Literal["bonus", "fixed", "matrix", "vector"]


def initialise(model: nn.Module, config: NeuralConfig) -> None:
    """Under width scaling, a matrix keeps its input's length and a table's rows have length 1."""
    of_features = {each.weight for each in model.modules() if isinstance(each, ItemContent)}
    for name, parameter, role in _roles(model, config):
        scaled = config.width_scaling and role in ("matrix", "vector")
        if parameter.dim() > 1:
            std = parameter.shape[-1] ** -0.5 if scaled else config.init_std
            if scaled and parameter in of_features:
                # Features have length 1 at any width, so a few would start far too long.
                std = min(std, FULL_WIDTH**-0.5)
            nn.init.normal_(parameter, std=std)
        elif scaled and name.endswith("bias"):
            nn.init.zeros_(parameter)


def rate_factors(model: nn.Module, config: NeuralConfig) -> dict[str, float]:
    """What the learning rate is multiplied with, for each parameter."""
    factor = {"bonus": config.bonus_rate}
    if config.width_scaling:
        narrowness = BASE_DIM / config.dim
        factor |= {"matrix": DENSE_RATE * narrowness, "vector": DENSE_RATE * narrowness**0.5}
    return {name: factor.get(role, 1.0) for name, _, role in _roles(model, config)}


def _roles(model: nn.Module, config: NeuralConfig) -> Iterator[tuple[str, nn.Parameter, Role]]:
    bonuses = {p for m in model.modules() if isinstance(m, RepeatBonus) for p in m.parameters()}
    for name, parameter in model.named_parameters():
        path, _, own_name = name.rpartition(".")
        owner = model.get_submodule(path)
        if parameter in bonuses:
            yield name, parameter, "bonus"
        elif isinstance(owner, ItemTable | InputSkip):
            yield name, parameter, "fixed"
        elif parameter.dim() > 1:
            is_matrix = "weight" in own_name and not isinstance(owner, nn.Embedding)
            yield name, parameter, "matrix" if is_matrix else "vector"
        else:  # The others are numbers, such as one weight for each dwell time.
            is_vector = "bias" in own_name or isinstance(owner, nn.LayerNorm)
            yield name, parameter, "vector" if is_vector else "fixed"
