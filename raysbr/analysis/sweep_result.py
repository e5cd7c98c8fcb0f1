"""A sweep's winner, beside its defaults and the simple baselines."""

from collections.abc import Mapping, Sequence

from raysbr.analysis.effects import leads_clearly, sentence, sweep_effects, too_few_note
from raysbr.analysis.importance import importances
from raysbr.analysis.result_types import (
    Effect,
    ExperimentResult,
    Scores,
    SweepWinner,
    WinningMember,
)
from raysbr.analysis.search_notes import edge_notes, search_notes
from raysbr.analysis.seed_results import seed_results
from raysbr.data.dataset import describe_periods, period_name
from raysbr.metrics import metric_label
from raysbr.record.experiment import Experiment, best_of, model_folder, ranked
from raysbr.record.schema import SearchPlan, Trial
from raysbr.training.diagnosis import is_still_rising, training_notes

BASELINE_NAMES = {"pop": "POP", "itemknn": "Item-KNN", "stan": "STAN", "content": "Content"}


def add_sweep_result(result: ExperimentResult, experiment: Experiment) -> None:
    manifest, notes = experiment.manifest, result["notes"]
    search, objective = manifest.searches[0], manifest.objective
    tried, winner = experiment.search_trials(search.id), experiment.winner(search.id)
    # With several models, the defaults and the importances are those of the best single trial's.
    single = best_of(tried, objective)
    model = single.model if single else next(iter(search.spaces))
    space, own = search.spaces[model], [trial for trial in tried if trial.model == model]
    as_default = [trial for trial in tried if trial.params == search.spaces[trial.model].defaults]
    yardsticks = ranked(as_default, objective) if search.has_several_models else tried[:1]
    scored = [
        trial.confirmed(objective) for trial in yardsticks if trial.epochs and not trial.error
    ]
    result["best"] = _best(experiment, winner) if winner else None
    result["defaults"] = {"validation": scored[0] if scored else None}
    result["effects"] = effects = sweep_effects(search, tried, objective)
    result["effect_sentences"] = {key: sentence(each) for key, each in effects.items()}
    result["importance"] = importances(space, own, objective)
    result["baselines"] = {each.model: _scores(experiment, each) for each in manifest.baselines}
    if winner:
        notes += _behind_a_baseline(_scores(experiment, search), result["baselines"], objective)
    if single:
        who = "The winner" if single is winner else "The best single trial"
        notes += training_notes(who, single.curve(objective), single.health)
        notes += edge_notes(who, single, space, _found_keys(search, single, effects))
    if search.explored and not effects:
        notes.append(too_few_note(search, tried))
    notes += search_notes(experiment, search)
    baselines = {each.id: BASELINE_NAMES[each.model] for each in manifest.baselines}
    for trial in experiment.trials.values():
        if trial.error and trial.search in baselines:
            notes.append(f"The baseline {baselines[trial.search]} failed: {trial.error}")
    if manifest.origin:
        starts = [(s.get("model", model), s) for s in search.starts]
        points = [(name, search.spaces[name].nearest(start)) for name, start in starts]
        warm = sum((trial.model, trial.searched) in points for trial in tried[1:])
        notes.append(
            f"The search tried {warm} of the best trials of {manifest.origin}, after the defaults."
            if warm
            else f"No trial started from {manifest.origin}: its best trials add nothing to the "
            "defaults in this space, or the budget ended first."
        )


def _found_keys(
    search: SearchPlan, trial: Trial, effects: Mapping[str, Sequence[Effect]]
) -> set[str]:
    """The keys whose values say where the best lies. A start's or a design's values were given."""
    space = search.spaces[trial.model]
    others = {key: value for key, value in trial.searched.items() if key not in effects}
    given = [space.defaults, *map(space.nearest, space.starts)]
    was_given = any(others.items() <= each.items() for each in given)
    leading = {key for key, each in effects.items() if leads_clearly(trial.params[key], each)}
    return leading if was_given else leading | others.keys()


def _scores(experiment: Experiment, search: SearchPlan) -> Scores:
    winner, runs = experiment.winner(search.id), seed_results(experiment, search)
    validation = winner.confirmed(experiment.manifest.objective) if winner else None
    scores: Scores = {"validation": validation, "test": runs[0].metrics if runs else None}
    if runs and search.windows > 1:
        scores["windows"] = runs[0].by_window
    return scores


def _best(experiment: Experiment, winner: Trial) -> SweepWinner:
    objective = experiment.manifest.objective
    refits = {
        "delivered": experiment.saved_refit(winner=winner),
        "tested": experiment.saved_refit(tested=True, winner=winner),
    }
    scores = _scores(experiment, experiment.manifest.searches[0])
    folders = {key: str(model_folder(experiment.folder, t)) for key, t in refits.items() if t}
    return {
        "trial": winner.id,
        "params": winner.params,
        "epoch": winner.best_epoch(objective),
        "still_rising": is_still_rising(winner.curve(objective)),
        "latency_ms": winner.latency_ms,
        "members": _members(winner),
        "validation": winner.confirmed(objective) or {},
        "test": scores["test"],
        "windows": scores.get("windows", []),
        "model": folders.get("delivered"),
        "tested_model": folders.get("tested"),
        "fitted_on": {key: _seen(experiment, t) for key, t in refits.items() if t},
    }


def _members(winner: Trial) -> list[WinningMember]:
    if winner.choice is None:
        return [{"trial": winner.id, "model": winner.model, "params": winner.params, "weight": 1.0}]
    return [
        {"trial": trial, "model": each["model"], "params": each["params"], "weight": each["weight"]}
        for trial, each in zip(winner.choice.trials, winner.params["members"], strict=True)
    ]


def _seen(experiment: Experiment, refit: Trial) -> str:
    periods = experiment.manifest.data.summary["periods"]
    seen = [periods[period_name(each)] for each in refit.fold.fitted]
    end = max((period["end"] for period in seen if period["end"]), default=None)
    text = f"{describe_periods(refit.fold.fitted)}, {sum(p['events'] for p in seen):,} events"
    return f"{text}, until {end}" if end else text


def _behind_a_baseline(winner: Scores, baselines: dict[str, Scores], objective: str) -> list[str]:
    """One sentence, on the first of these figures in which a baseline leads."""
    for period, ours, theirs in (
        ("the test set", winner["test"], {name: each["test"] for name, each in baselines.items()}),
        (
            "validation",
            winner["validation"],
            {name: each["validation"] for name, each in baselines.items()},
        ),
    ):
        for metric in (objective, "recall_at_20"):
            value, name = max(
                ((each[metric], n) for n, each in theirs.items() if each), default=(0, "")
            )
            if ours and name and value > ours[metric]:
                return [
                    f"The winner is behind untuned {BASELINE_NAMES[name]} on {period}: its "
                    f"{metric_label(metric)} is {100 * ours[metric]:.2f}, "
                    f"against {100 * value:.2f}."
                ]
    return []
