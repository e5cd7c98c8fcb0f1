"""The plan of an ablation: a search for each config and seed that its studies need."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from raysbr.data.dataset import Dataset
from raysbr.errors import InputError
from raysbr.models.registry import model_class
from raysbr.planning.data_keys import check_columns, idle_keys
from raysbr.planning.plan import Plan, digest, search_plan, variant_of
from raysbr.record.schema import SearchPlan, Study
from raysbr.settings import suggestion
from raysbr.spaces.space import Space, SpaceFile, StudyDeclaration

MOST_CELLS = 1000


def chosen_studies(
    model: str, file: SpaceFile, names: Sequence[str], cross: Sequence[str] = ()
) -> dict[str, StudyDeclaration]:
    """The studies that are asked for or, by default, all but the crosses and those on request."""
    declared = file.ablations
    for name in names:
        if name not in declared:
            raise InputError(
                f"{model} has no study {name!r}{suggestion(name, declared)}. "
                f"Its studies: {', '.join(declared) or 'none'}"
            )
    if names or cross:
        chosen = {name: study for name, study in declared.items() if name in names}
    else:
        chosen = {n: s for n, s in declared.items() if not (s.crossed or s.on_request)}
    if cross:
        chosen[f"cross of {', '.join(cross)}"] = StudyDeclaration(cross={key: [] for key in cross})
    if not chosen:
        raise InputError(f"the search space of {model} declares no variants under `ablations`")
    return {name: _with_values(name, study, file) for name, study in chosen.items()}


def _with_values(name: str, study: StudyDeclaration, file: SpaceFile) -> StudyDeclaration:
    """The study, with values for each key that it crosses."""
    cross = {key: values or _values_of(key, file) for key, values in study.cross.items()}
    if (cells := math.prod(map(len, cross.values()))) > MOST_CELLS:
        raise InputError(f"the study {name!r} has {cells:,} cells, and the limit is {MOST_CELLS:,}")
    return study.model_copy(update={"cross": cross})


def _values_of(key: str, file: SpaceFile) -> list[Any]:
    if curve := next((each for each in file.ablations.values() if each.curve == key), None):
        return curve.values
    if key in file.search:
        return file.search[key].design_values
    if key not in file.defaults:
        raise InputError(f"cross: unknown key {key!r}{suggestion(key, file.defaults)}")
    raise InputError(
        f"cross: {key} has no curve in the space and is not searched, so it has no values. "
        f"List them in a study, as in `cross: {{{key}: [A, B]}}`"
    )


class AblationPlanner:
    """Equal configs get equal ids, so they run once however many studies hold them."""

    def __init__(
        self,
        model: str,
        space: Space,
        dataset: Dataset,
        seed: int,
        seeds: int,
        tuning_trials: int,
        stored: Sequence[SearchPlan] = (),
    ) -> None:
        self.model, self.dataset, self.tuning_trials = model, dataset, tuning_trials
        self.space = space.fixing({}) if tuning_trials else Space(defaults=space.defaults)
        self.seed, self.seeds = seed, seeds
        self.searches: dict[str, SearchPlan] = {}
        # A later release's configs have more keys, and so other digests than the stored ones.
        self.stored_ids = {(self._digest(each.space), each.seed): each.id for each in stored}

    def plan(self, declared: Mapping[str, StudyDeclaration]) -> Plan:
        for name, study in declared.items():
            keys = {*study.crossed, *study.base}.union(*study.variants.values())
            if "min_item_count" in keys and not self.dataset.rules.score_unknown:
                raise InputError(
                    f"the study {name!r} sets min_item_count. Under --unknown-targets drop, a "
                    "variant would then win by discarding hard cases"
                )
        studies = [
            self._cross(name, study) if study.crossed else self._table(name, study)
            for name, study in declared.items()
        ]
        return Plan("ablation", {self.model: self.space}, list(self.searches.values()), studies)

    def _table(self, name: str, study: StudyDeclaration) -> Study:
        # A key that the study varies is not tuned in its base, or the base could become a variant.
        varied = {key for changes in study.variants.values() for key in changes}
        held = {key: self.space.defaults[key] for key in varied} | study.base
        base_space = self._space_with(held)
        base = variant_of("base", self._searches(f"{name}: base", base_space, tested=True))
        variants = []
        for label, changes in study.variants.items():
            space = self._space_with(held | changes)
            applicable = self._effective(held | changes) != self._effective(held)
            searches = self._searches(f"{name}: {label}", space, tested=True) if applicable else []
            variants.append(variant_of(label, searches, applicable=applicable))
        return Study(name=name, base=base, variants=variants)

    def _cross(self, name: str, study: StudyDeclaration) -> Study:
        typed = {
            key: dict.fromkeys(getattr(self._config(study.base | {key: v}), key) for v in values)
            for key, values in study.crossed.items()
        }
        cells = []
        for combination in product(*typed.values()):
            values = dict(zip(typed, combination, strict=True))
            label = " ".join(f"{key}={value}" for key, value in values.items())
            searches = self._searches(label, self._space_with(study.base | values), tested=False)
            cells.append(variant_of(label, searches, values=values))
        return Study(name=name, variants=cells, cross=list(typed))

    def _config(self, changes: Mapping[str, Any]) -> Any:
        values = {**self.space.defaults, **changes}
        check_columns(values, self.dataset)
        return (
            model_class(self.model)
            .Config.parse(values, "ablation")
            .pinned()
            .sized(self.dataset.training_cases)
        )

    def _effective(self, changes: Mapping[str, Any]) -> Any:
        config = self._config(changes).effective(self.dataset.log.time is not None)
        fields = type(config).model_fields
        return config.model_copy(
            update={k: fields[k].default for k in idle_keys(self.dataset) & fields.keys()}
        )

    def _space_with(self, changes: Mapping[str, Any]) -> Space:
        return self._canonical(self.space.fixing(changes))

    def _canonical(self, space: Space) -> Space:
        config = self._config(space.defaults) if space.search else self._effective(space.defaults)
        return space.model_copy(update={"defaults": config.model_dump()})

    def _digest(self, space: Space) -> str:
        return digest(self._canonical(space).model_dump(), 12)

    def _searches(self, label: str, space: Space, tested: bool) -> list[SearchPlan]:
        """Untuned, each seed picks its own epoch. Tuned, one search picks for all seeds."""
        whole = search_plan(
            {self.model: space}, self.dataset, self.tuning_trials, self.seed, self.seeds
        )
        config = self._digest(space)
        seeds_of = {self.seed: whole.test_seeds}
        if not space.search:
            seeds_of = {seed: [seed] for seed in whole.test_seeds}
        searches = []
        for seed, test_seeds in seeds_of.items():
            key = self.stored_ids.get((config, seed), f"{config}-seed{seed}")
            fields = {"id": key, "label": label, "seed": seed}
            new = whole.model_copy(update=fields | {"test_seeds": []})
            search = self.searches.setdefault(new.id, new)
            if tested:
                search.test_seeds = test_seeds
            searches.append(search)
        return searches
