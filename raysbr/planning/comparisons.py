"""The plan of a comparison: a search for each model, and one study of their winners."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from raysbr.data.dataset import Dataset
from raysbr.errors import InputError
from raysbr.models.registry import short_name
from raysbr.planning.options import SpaceGiven
from raysbr.planning.plan import Plan, search_plan, variant_of
from raysbr.planning.request import Entry
from raysbr.record.schema import Study
from raysbr.spaces.space import Space


def with_own_spaces(
    entries: Sequence[Entry], spaces: Mapping[str, SpaceGiven | None]
) -> list[Entry]:
    """Each entry once, with its space. A key of `spaces` is a model, or one with its preset."""
    for name in spaces.keys() - {n for e in entries for n in (e.label, short_name(e.model))}:
        raise InputError(f"--space names {name!r}, which is not among the models")
    found = []
    for entry in entries:
        own = spaces.get(entry.label, spaces.get(short_name(entry.model), entry.space))
        found.append(replace(entry, space=own))
    return list(dict.fromkeys(found))


def comparison_plan(
    spaces: Mapping[Entry, Space], dataset: Dataset, trials: int, seeds: int, seed: int
) -> Plan:
    """The first model is the base that the others are compared with."""
    searches = []
    for entry, space in spaces.items():
        space = space if entry.tune else space.model_copy(update={"search": {}})
        search = search_plan({entry.model: space}, dataset, trials, seed, seeds)
        searches.append(search.model_copy(update={"id": entry.id, "label": entry.label}))
    by_key = {entry.key: search.space for entry, search in zip(spaces, searches, strict=True)}
    base, *others = (variant_of(search.label, [search]) for search in searches)
    return Plan("comparison", by_key, searches, [Study(name="models", base=base, variants=others)])
