"""What an experiment runs: a list of searches, and the studies that compare them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from raysbr.data.dataset import Dataset, FoldSpec, Period
from raysbr.models.base import CountingModel
from raysbr.models.registry import model_class, short_name
from raysbr.record.schema import (
    AUTO,
    FINALISTS,
    ExperimentKind,
    SearchedModel,
    SearchPlan,
    Study,
    Variant,
)
from raysbr.spaces.space import Space

SCREENED_CASES = 25_000


@dataclass(frozen=True)
class Plan:
    kind: ExperimentKind
    spaces: dict[str, Space]
    searches: list[SearchPlan]
    studies: list[Study] = field(default_factory=list)
    baselines: list[SearchPlan] = field(default_factory=list)
    notes: Sequence[str] = ()


def digest(value: Any, length: int = 6) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def search_plan(
    spaces: Mapping[str, Space], dataset: Dataset, trials: int, seed: int, seeds: int = 1
) -> SearchPlan:
    """A search over these models, whose winner is tested on `seeds` seeds if it has randomness."""
    is_large = dataset.summary["examples"]["validation"] > 2 * SCREENED_CASES
    has_choice = len(spaces) > 1 or any(space.search for space in spaces.values())
    name = AUTO if len(spaces) > 1 else short_name(next(iter(spaces)))
    runs = 1 if all(map(_is_deterministic, spaces)) else seeds
    return SearchPlan(
        id=name,
        label=name,
        models={model: SearchedModel(space=space.fixing({})) for model, space in spaces.items()},
        trials=trials if has_choice else 1,
        seed=seed,
        validation_fold=FoldSpec.scoring(Period.VALIDATION, dataset.rules),
        test_fold=FoldSpec.scoring(Period.TEST, dataset.rules),
        test_seeds=list(range(seed, seed + runs)),
        screened_cases=SCREENED_CASES if has_choice and trials > FINALISTS and is_large else None,
        windows=dataset.windows,
        has_time=dataset.log.time is not None,
    )


def variant_of(name: str, searches: Sequence[SearchPlan], **fields: Any) -> Variant:
    deterministic = any(_is_deterministic(search.model) for search in searches)
    return Variant(
        name=name, searches=[s.id for s in searches], deterministic=deterministic, **fields
    )


def _is_deterministic(model: str) -> bool:
    return issubclass(model_class(model), CountingModel)
