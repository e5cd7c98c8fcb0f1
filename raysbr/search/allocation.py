"""How `auto` shares its budget among models, and how long its steps will take."""

import statistics
from collections.abc import Sequence

from raysbr.models.base import NeuralModel
from raysbr.models.registry import model_class
from raysbr.record.experiment import ranked
from raysbr.record.schema import SearchPlan, Trial

LEAST_SHARE = 1 / 16  # of the best model's; each place further down halves it
MOST_COUNTING_TRIALS = 20
GROWTH = 1.25  # of a final fit's data over a trial's


def is_neural(model: str) -> bool:
    return issubclass(model_class(model), NeuralModel)


def models_in_turn(plan: SearchPlan, tried: Sequence[Trial], objective: str) -> list[str]:
    """Those that have not run, cheapest first, and then those furthest below their share."""
    own = {model: [t for t in tried if t.model == model] for model in plan.contenders}
    waiting = [model for model, trials in own.items() if not trials]
    # The cheapest neural model tries its starts first, and hands its best settings to the others.
    scout = next(filter(is_neural, own), None)
    has_room = plan.trials >= 2 * len(own)
    if scout and has_room and 0 < len(own[scout]) <= len(plan.spaces[scout].starts):
        waiting.insert(0, scout)
    for model, trials in own.items():
        if len(trials) <= sum(start["model"] == model for start in plan.starts):
            waiting.append(model)
    scored = [trial.model for trial in ranked(tried, objective) if not trial.barred]
    places = list(dict.fromkeys([*scored, *own]))

    def spent_of_share(model: str) -> float:
        spent = len(own[model]) * (trial_seconds(plan, tried, model) if plan.hours else 1)
        return spent / max(0.5 ** places.index(model), LEAST_SHARE)

    def is_worth_more(model: str) -> bool:
        failed = all(trial.status == "failed" for trial in own[model])
        return not failed and (is_neural(model) or len(own[model]) < MOST_COUNTING_TRIALS)

    return list(dict.fromkeys(waiting + sorted(filter(is_worth_more, own), key=spent_of_share)))


def trial_seconds(plan: SearchPlan, tried: Sequence[Trial], model: str) -> float:
    """Of a whole trial: as measured or, before that, as the other models' trials suggest."""
    timed = [t for t in tried if t.epochs and is_neural(t.model) == is_neural(model)]
    timed = [trial for trial in timed if trial.model == model] or timed
    ratios = [_whole_seconds(t) / plan.contenders[t.model].seconds for t in timed]
    return plan.contenders[model].seconds * statistics.median(ratios or [1])


def _whole_seconds(trial: Trial) -> float:
    each = statistics.mean(epoch.seconds + epoch.other_seconds for epoch in trial.epochs)
    return each * int(trial.params.get("epochs", 1))


def scoring_seconds(trial: Trial) -> float:
    return max(epoch.other_seconds for epoch in trial.epochs)


def fit_seconds(trial: Trial, objective: str) -> float:
    """Of one final fit."""
    return GROWTH * sum(epoch.seconds for epoch in trial.epochs[: trial.best_epoch(objective)])
