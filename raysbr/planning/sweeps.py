"""The plan of a sweep: one search, beside the simple baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from raysbr.data.dataset import Dataset, FoldSpec, Period
from raysbr.models.registry import model_class
from raysbr.planning.auto import expected_seconds
from raysbr.planning.explored import explored_values
from raysbr.planning.options import AUTO_MEMBERS, DEFAULT_TRIALS, SweepOptions
from raysbr.planning.plan import Plan, search_plan
from raysbr.record.schema import UNLIMITED, SearchPlan, Trial
from raysbr.search.proposals import WARM_STARTS, warm_starts
from raysbr.spaces.space import Space, SpaceFile

BASELINES = ("pop", "itemknn", "stan")


def sweep_plan(spaces: Mapping[str, SpaceFile], dataset: Dataset, options: SweepOptions) -> Plan:
    trials = options.trials or (UNLIMITED if options.hours else DEFAULT_TRIALS)
    search = search_plan(spaces, dataset, trials, options.seed)
    search.saves_model, search.hours = True, options.hours
    search.most_members, search.max_latency_ms = options.ensemble or 1, options.max_latency
    if not dataset.summary["ready_made"]:  # A test file is never fitted.
        periods = tuple(range(Period.TEST + dataset.windows))
        search.delivered_fold = FoldSpec(periods, (), dataset.rules)
    names = (*BASELINES, "content") if dataset.log.items else BASELINES
    baselines = [_baseline(name, dataset, options.seed) for name in names]
    if not search.has_several_models:
        [(model, file)] = spaces.items()
        search.explored = explored_values(model, file, options.explore, search.has_time)
    else:
        seconds = expected_seconds(spaces, dataset)
        search.models = {
            model: search.models[model].model_copy(update={"seconds": seconds[model]})
            for model in sorted(spaces, key=seconds.__getitem__)
        }
        search.most_members, search.hours_cover_finals = options.ensemble or AUTO_MEMBERS, True
        # Its own trials are the baselines, so that they can win and are trained once.
        baselines = [
            each.model_copy(update={"tried_in": search.id, "trials": 0})
            for each in baselines
            if each.model in spaces
        ]
        search.trials = max(search.trials, len(baselines))
    return Plan("sweep", search.spaces, [search], baselines=baselines)


def started_from(plan: Plan, best_first: Sequence[Trial]) -> Plan:
    """The sweep, with an earlier one's best trials as its starts."""
    [search] = plan.searches
    if search.has_several_models:
        usable = [trial for trial in best_first if trial.model in search.models]
        starts = [trial.params | {"model": trial.model} for trial in usable[:WARM_STARTS]]
    else:
        starts = warm_starts(search.space, best_first)
    return replace(plan, searches=[search.model_copy(update={"starts": starts})])


def _baseline(model: str, dataset: Dataset, seed: int) -> SearchPlan:
    """The model untuned, and on every item unless the threshold decides the cases."""
    threshold = 1 if dataset.rules.score_unknown else dataset.rules.min_item_count
    space = Space(defaults=model_class(model).Config(min_item_count=threshold).model_dump())
    search = search_plan({model: space}, dataset, trials=1, seed=seed)
    return search.model_copy(update={"id": f"baseline-{model}"})
