"""A catalogue's features in a saved model: their terms as JSON, and their numbers as tensors."""

from collections.abc import Mapping

import torch
from pydantic import BaseModel
from torch import Tensor

from raysbr.data.features import Encoder, Features
from raysbr.data.item_facts import ColumnKind

PREFIX = "item_features"


class SavedColumn(BaseModel):
    name: str
    kind: ColumnKind
    terms: list[str]
    arrays: list[str]


class SavedFeatures(BaseModel):
    columns: list[SavedColumn]
    titles: list[str | None] | None


def stored(features: Features, domain: int) -> tuple[SavedFeatures, dict[str, Tensor]]:
    columns, arrays = [], {f"{PREFIX}.{domain}": features.matrix}
    for place, (name, each) in enumerate(features.encoders.items()):
        columns.append(
            SavedColumn(name=name, kind=each.kind, terms=each.terms, arrays=list(each.arrays))
        )
        arrays |= {f"{PREFIX}.{domain}.{place}.{key}": array for key, array in each.arrays.items()}
    tensors = {key: torch.tensor(array).contiguous() for key, array in arrays.items()}
    return SavedFeatures(columns=columns, titles=features.titles), tensors


def restored(saved: SavedFeatures, domain: int, tensors: Mapping[str, Tensor]) -> Features:
    encoders = {
        each.name: Encoder(
            each.kind,
            each.terms,
            {key: tensors[f"{PREFIX}.{domain}.{place}.{key}"].numpy() for key in each.arrays},
        )
        for place, each in enumerate(saved.columns)
    }
    return Features(encoders, tensors[f"{PREFIX}.{domain}"].numpy(), saved.titles)
