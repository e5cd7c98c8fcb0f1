"""How a search shares its budget among its models."""

from collections.abc import Sequence

from raysbr.models.registry import is_neural
from raysbr.record.experiment import ranked
from raysbr.record.schema import Trial
from raysbr.search.costs import Costs

LEAST_SHARE = 1 / 16  # of the best model's; each place further down halves it
MOST_COUNTING_TRIALS = 20


def models_in_turn(costs: Costs, tried: Sequence[Trial]) -> list[str]:
    """The models that have not run, cheapest first, and then those furthest below their share."""
    plan = costs.plan
    if not plan.has_several_models:
        return list(plan.models)
    own = {model: [t for t in tried if t.model == model] for model in plan.models}
    waiting = [model for model, trials in own.items() if not trials]
    # The cheapest neural model tries its starts first, and hands its best settings to the others.
    scout = next(filter(is_neural, own), None)
    has_room = plan.trials >= 2 * len(own)
    if scout and has_room and 0 < len(own[scout]) <= len(plan.spaces[scout].starts):
        waiting.insert(0, scout)
    for model, trials in own.items():
        if len(trials) <= sum(start["model"] == model for start in plan.starts):
            waiting.append(model)
    scored = [trial.model for trial in ranked(tried, costs.objective) if not trial.barred]
    places = list(dict.fromkeys([*scored, *own]))

    def spent_of_share(model: str) -> float:
        spent = len(own[model]) * (costs.whole_trial(model) if plan.hours else 1)
        return spent / max(0.5 ** places.index(model), LEAST_SHARE)

    def is_worth_more(model: str) -> bool:
        failed = all(trial.status == "failed" for trial in own[model])
        return not failed and (is_neural(model) or len(own[model]) < MOST_COUNTING_TRIALS)

    return list(dict.fromkeys(waiting + sorted(filter(is_worth_more, own), key=spent_of_share)))
