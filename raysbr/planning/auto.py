"""The models that `sweep auto` searches on a log, and what each is expected to cost."""

from collections.abc import Mapping

import torch

from raysbr.data.dataset import Dataset, FoldSpec, Period
from raysbr.data.protocol.folds import Fold, make_fold
from raysbr.models.registry import model_class
from raysbr.spaces.space import Space
from raysbr.training.devices import memory_of

# Rough seconds on one core for a million cases: scored ones, or trained ones for a neural model.
COUNTING = {"pop": 10, "itemknn": 100, "content": 150, "stan": 300, "slist": 100}
NEURAL = {
    "stamp": 40,
    "narm": 65,
    "gru4rec": 66,
    "srgnn": 70,
    "srgtm": 110,
    "mifn": 150,
    "dcmi": 190,
}
INVERSE_SECONDS = 1.4e-11  # of SLIST, for each cubed item
MEMORY_SHARE = 1 / 8  # of this machine's, for a counting model, since trials run side by side
MODELS = (*COUNTING, *NEURAL)


def suitable_models(dataset: Dataset) -> list[str]:
    """SR-GTM is SR-GNN with a memory and dwell time, and takes its place if there are times."""
    log, left_out = dataset.log, set()
    if len(log.domains) > 1:
        left_out |= {"gru4rec", "srgnn", "srgtm"}
    else:
        left_out |= {"mifn", "dcmi", "srgtm" if log.time is None else "srgnn"}
    if not log.items:
        left_out.add("content")
    fold, room = _fold(dataset), MEMORY_SHARE * memory_of(torch.device("cpu"))
    for name in COUNTING:
        kind = model_class(name)
        sides = zip(fold.catalogues, fold.fitted.streams, strict=True)
        if sum(kind.bytes_needed(kind.Config(), len(c), stream) for c, stream in sides) > room:
            left_out.add(name)
    return [name for name in MODELS if name not in left_out]


def expected_seconds(spaces: Mapping[str, Space], dataset: Dataset) -> dict[str, float]:
    """A first guess at the time of each model's trial, which its real trials then correct."""
    fold, seconds = _fold(dataset), {}
    for name, space in spaces.items():
        if name in NEURAL:
            seconds[name] = NEURAL[name] * len(fold.fitted) * int(space.defaults["epochs"]) / 1e6
        else:
            seconds[name] = COUNTING[name] * (len(fold.scored) + len(fold.fitted) / 100) / 1e6
        if name == "slist":
            seconds[name] += INVERSE_SECONDS * sum(len(each) ** 3 for each in fold.catalogues)
    return seconds


def _fold(dataset: Dataset) -> Fold:
    return make_fold(dataset.log, FoldSpec.scoring(Period.VALIDATION, dataset.rules))
