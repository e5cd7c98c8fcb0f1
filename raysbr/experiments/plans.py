"""What a sweep, an ablation and a comparison run. Each is a list of searches."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from raysbr.data.dataset import Dataset, FoldSpec, Period
from raysbr.errors import InputError
from raysbr.experiments.data_keys import check_columns, idle_keys
from raysbr.models.base import CountingModel
from raysbr.models.registry import model_class, short_name
from raysbr.record.schema import (
    AUTO,
    FINALISTS,
    Contender,
    Given,
    Kind,
    SearchPlan,
    Study,
    Trial,
    Variant,
)
from raysbr.search.proposals import WARM_STARTS, Sampler, warm_starts
from raysbr.settings import suggestion
from raysbr.spaces.files import SpaceSource
from raysbr.spaces.space import Space, SpaceFile, StudyDeclaration

SCREENED_CASES = 25_000
BASELINES = ("pop", "itemknn", "stan")


@dataclass(frozen=True)
class Plan:
    kind: Kind
    spaces: dict[str, Space]
    searches: list[SearchPlan]
    studies: list[Study] = field(default_factory=list)
    baselines: list[SearchPlan] = field(default_factory=list)
    sampler: Sampler | None = None  # an object from Python, which is not stored
    given: Given = field(default_factory=Given)
    register: str | None = None  # the name in MLflow's registry that gets the delivered model
    notes: Sequence[str] = ()
    suite: str | None = None
    data_name: str | None = None  # in the suite
    origin: str | None = None  # the earlier experiment whose best trials it starts from


def digest(value: Any, length: int = 6) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


@dataclass(frozen=True)
class Entry:
    """A row of a comparison. One model may have several."""

    model: str
    preset: str | None = None
    name: str | None = None
    tune: bool = True
    space: SpaceSource | None = field(default=None, hash=False)
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def parse(cls, written: str) -> "Entry":
        """From MODEL or MODEL:PRESET, where MODEL may be FILE.py:Class."""
        file, mark, rest = written.rpartition(".py:")
        model, _, preset = rest.partition(":")
        return cls(file + mark + model, preset or None)

    @property
    def label(self) -> str:
        return self.name or ":".join(filter(None, [short_name(self.model), self.preset]))

    @property
    def _variant(self) -> str:
        is_plain = self.tune and self.label == short_name(self.model) and not self.preset
        return "" if is_plain else digest([self.preset, self.label, self.tune])

    @property
    def id(self) -> str:
        return "_".join(filter(None, [short_name(self.model), self._variant]))

    @property
    def key(self) -> str:
        return ":".join(filter(None, [self.model, self._variant]))


def _tuning(
    model: str, space: Space, dataset: Dataset, trials: int, seed: int, seeds: int
) -> SearchPlan:
    is_large = dataset.summary["examples"]["validation"] > 2 * SCREENED_CASES
    runs = 1 if model == AUTO or issubclass(model_class(model), CountingModel) else seeds
    has_choice = bool(space.search) or model == AUTO
    return SearchPlan(
        id=short_name(model),
        label=short_name(model),
        model=model,
        space=space.fixing({}),
        trials=trials if has_choice else 1,
        seed=seed,
        validation_fold=FoldSpec.scoring(Period.VALIDATION, dataset.rules),
        test_fold=FoldSpec.scoring(Period.TEST, dataset.rules),
        test_seeds=list(range(seed, seed + runs)),
        screened_cases=SCREENED_CASES if has_choice and trials > FINALISTS and is_large else None,
        windows=dataset.windows,
        has_time=dataset.log.time is not None,
    )


def _variant(name: str, searches: Sequence[SearchPlan], **fields: Any) -> Variant:
    deterministic = any(issubclass(model_class(s.model), CountingModel) for s in searches)
    return Variant(
        name=name, searches=[s.id for s in searches], deterministic=deterministic, **fields
    )


def sweep_plan(
    model: str,
    space: Space,
    dataset: Dataset,
    trials: int,
    hours: float | None,
    seed: int,
    most_members: int = 1,
    max_latency_ms: float | None = None,
    contenders: Mapping[str, Contender] | None = None,
) -> Plan:
    search = _tuning(model, space, dataset, trials, seed, seeds=1)
    search.saves_model, search.hours, search.contenders = True, hours, dict(contenders or {})
    search.most_members, search.max_latency_ms = most_members, max_latency_ms
    if not dataset.summary["ready_made"]:  # A test file is never fitted.
        search.delivered_fold = FoldSpec(
            tuple(range(Period.TEST + dataset.windows)), (), dataset.rules
        )
    names = (*BASELINES, "content") if dataset.log.items else BASELINES
    baselines = [_baseline(name, dataset, seed) for name in names]
    if contenders:  # Its trials are the baselines, so that they can win and are trained once.
        baselines = [
            each.model_copy(update={"tried_in": search.id, "trials": 0})
            for each in baselines
            if each.model in contenders
        ]
        search.trials = max(search.trials, len(baselines))
    return Plan("sweep", search.spaces, [search], baselines=baselines)


def _baseline(model: str, dataset: Dataset, seed: int) -> SearchPlan:
    """Untuned, and on every item unless the threshold decides the cases."""
    threshold = 1 if dataset.rules.score_unknown else dataset.rules.min_item_count
    space = Space(defaults=model_class(model).Config(min_item_count=threshold).model_dump())
    search = _tuning(model, space, dataset, trials=1, seed=seed, seeds=1)
    return search.model_copy(update={"id": f"baseline-{model}"})


def started_from(plan: Plan, origin: str, best_first: Sequence[Trial]) -> Plan:
    [search] = plan.searches
    starts = warm_starts(search.space, best_first)
    if search.contenders:
        usable = [trial for trial in best_first if trial.model in search.contenders]
        starts = [trial.params | {"model": trial.model} for trial in usable[:WARM_STARTS]]
    search = search.model_copy(update={"starts": starts})
    return replace(plan, searches=[search], origin=origin)


def comparison_plan(
    spaces: Mapping[Entry, Space], dataset: Dataset, trials: int, seeds: int, seed: int
) -> Plan:
    """The first model is the base that the others are compared with."""
    searches = [
        _tuning(entry.model, space, dataset, trials, seed, seeds).model_copy(
            update={"id": entry.id, "label": entry.label}
        )
        for entry, space in spaces.items()
    ]
    by_key = {entry.key: search.space for entry, search in zip(spaces, searches, strict=True)}
    base, *others = (_variant(search.label, [search]) for search in searches)
    study = Study(name="models", base=base, variants=others)
    return Plan("comparison", by_key, searches, [study])


def with_margin(plan: Plan, margin: float | None) -> Plan:
    return replace(plan, studies=[s.model_copy(update={"margin": margin}) for s in plan.studies])


def chosen_studies(
    model: str, file: SpaceFile, names: Sequence[str]
) -> dict[str, StudyDeclaration]:
    """The named studies or, by default, all but the curves and those on request."""
    declared = file.ablations
    for name in names:
        if name not in declared:
            raise InputError(
                f"{model} has no study {name!r}{suggestion(name, declared)}. "
                f"Its studies: {', '.join(declared) or 'none'}"
            )
    chosen = {
        n: s for n, s in declared.items() if n in names or not (names or s.curve or s.on_request)
    }
    if not chosen:
        raise InputError(f"the search space of {model} declares no variants under `ablations`")
    return chosen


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
        self.stored_ids = {self._digest(s.space): s.id.partition("-seed")[0] for s in stored}

    def plan(self, declared: Mapping[str, StudyDeclaration]) -> Plan:
        for name, study in declared.items():
            keys = {study.curve, *study.base, *(key for v in study.variants.values() for key in v)}
            if "min_item_count" in keys and not self.dataset.rules.score_unknown:
                raise InputError(
                    f"the study {name!r} sets min_item_count. Under --unknown-targets drop, a "
                    "variant would then win by discarding hard cases"
                )
        studies = [
            self._curve(name, study) if study.curve else self._table(name, study)
            for name, study in declared.items()
        ]
        return Plan("ablation", {self.model: self.space}, list(self.searches.values()), studies)

    def _table(self, name: str, study: StudyDeclaration) -> Study:
        # A key that the study varies is not tuned in its base, or the base could become a variant.
        varied = {key for changes in study.variants.values() for key in changes}
        held = {key: self.space.defaults[key] for key in varied} | study.base
        base_space = self._space_with(held)
        base = _variant("base", self._searches(f"{name}: base", base_space, tested=True))
        variants = []
        for label, changes in study.variants.items():
            space = self._space_with(held | changes)
            applicable = self._effective(held | changes) != self._effective(held)
            searches = self._searches(f"{name}: {label}", space, tested=True) if applicable else []
            variants.append(_variant(label, searches, applicable=applicable))
        return Study(name=name, base=base, variants=variants)

    def _curve(self, name: str, study: StudyDeclaration) -> Study:
        key, points = str(study.curve), []
        for written in study.values:
            changes = study.base | {key: written}
            value = getattr(self._config(changes), key)
            searches = self._searches(f"{key}={value}", self._space_with(changes), tested=False)
            points.append(_variant(str(value), searches, value=value))
        return Study(name=name, variants=points, curve=key)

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
        whole = _tuning(self.model, space, self.dataset, self.tuning_trials, self.seed, self.seeds)
        config_id = self.stored_ids.get(own_id := self._digest(space), own_id)
        seeds_of = {self.seed: whole.test_seeds}
        if not space.search:
            seeds_of = {seed: [seed] for seed in whole.test_seeds}
        searches = []
        for seed, test_seeds in seeds_of.items():
            fields = {"id": f"{config_id}-seed{seed}", "label": label, "seed": seed}
            new = whole.model_copy(update=fields | {"test_seeds": []})
            search = self.searches.setdefault(new.id, new)
            if tested:
                search.test_seeds = test_seeds
            searches.append(search)
        return searches
