"""Adds items that appeared after training to a model, from their features alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from raysbr.data.features import Features
from raysbr.data.item_facts import ItemFacts
from raysbr.data.options import DataOptions
from raysbr.data.protocol.folds import Catalogue
from raysbr.data.reading.item_tables import read_item_tables
from raysbr.data.reading.sources import Source
from raysbr.errors import InputError
from raysbr.models.base import Model
from raysbr.models.ensemble import Ensemble, EnsembleConfig, members_of
from raysbr.models.layers.item_table import ItemTable
from raysbr.models.registry import build_model, model_class, short_name


def with_new_items(
    name: str, model: Model, sources: Sequence[Source], options: DataOptions
) -> Model:
    """An item that the model has stays as it is, so the table may be the whole catalogue."""
    members = members_of(name, model)
    obstacles = [_obstacle(*member) for member in members]
    if all(obstacles):
        raise InputError(obstacles[0])
    kinds = [
        {n: e.kind for n, e in each.features.encoders.items()} if each.features else {}
        for each in model.catalogues
    ]
    tables = read_item_tables(sources, [each.domain for each in model.catalogues], options, kinds)
    # What is new to a member alone stays out, or that member would score an old item anew.
    added = [
        facts and facts.without(catalogue.ids)
        for (facts, _), catalogue in zip(tables, model.catalogues, strict=True)
    ]
    # In an ensemble, a member that cannot take them keeps its vocabulary.
    grown = [
        each if obstacle else _grown(own_name, each, added)
        for (own_name, each), obstacle in zip(members, obstacles, strict=True)
    ]
    if not isinstance(model.config, EnsembleConfig):
        return grown[0]
    catalogues = list(map(_extended, model.catalogues, added))
    weights = [member.weight for member in model.config.members]
    return Ensemble(model.config, catalogues, grown, weights).eval()


def _obstacle(name: str, model: Model) -> str | None:
    reads_features = getattr(model.config, "features", model_class(name).needs_items)
    if not reads_features or not any(each.features for each in model.catalogues):
        return "the model reads no item features, so new items need a refit"
    # These count each item's neighbours, or give each item a place in a shuffle.
    if (
        getattr(model.config, "blend", 0)
        or getattr(model.config, "shuffled_features", False)
        or model_class(name).counts_items
    ):
        return f"with these settings, {short_name(name)} cannot take new items without a refit"
    return None


def _grown(name: str, model: Model, added: Sequence[ItemFacts | None]) -> Model:
    catalogues = list(map(_extended, model.catalogues, added))
    grown, state = build_model(name, model.config, catalogues, model.has_time), model.state_dict()
    for path, table in grown.named_modules(remove_duplicate=False):
        if isinstance(table, ItemTable):
            old = state[f"{path}.weight"]
            state[f"{path}.weight"] = torch.cat(
                [old, old.new_zeros(len(table) - len(old), old.shape[1])]
            )
    try:
        grown.load_state_dict(state)
    except RuntimeError:
        raise InputError(
            f"{short_name(name)} has weights of its own for each item, so new items need a refit"
        ) from None
    return grown.eval()


def _extended(catalogue: Catalogue, facts: ItemFacts | None) -> Catalogue:
    if facts is None or (old := catalogue.features) is None:
        return catalogue
    rows = np.arange(len(facts.table))
    new = Features.encoded(old.encoders, facts, rows)
    titles = old.titles and old.titles + (new.titles or [])
    return replace(
        catalogue,
        ids=catalogue.ids + facts.ids.to_pylist(),
        counts=np.r_[catalogue.counts, np.zeros(len(rows), np.int64)],
        source=Features(old.encoders, np.vstack([old.matrix, new.matrix]), titles),
        available_from={**catalogue.available_from, **facts.available_from(rows)},
        added=catalogue.added + len(rows),
    )
