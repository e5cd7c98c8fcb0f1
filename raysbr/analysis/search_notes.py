"""What a reader must know about how a search went, and about its ensemble."""

from collections.abc import Collection, Sequence
from typing import Any

from raysbr.errors import InputError
from raysbr.metrics import metric_label
from raysbr.models.registry import model_class
from raysbr.record.experiment import Experiment
from raysbr.record.schema import SearchPlan, Trial
from raysbr.settings import value_text
from raysbr.spaces.space import Space

EDGE = 0.05  # of a range


def edge_notes(who: str, trial: Trial, space: Space, keys: Collection[str]) -> list[str]:
    """An end past which the model takes no value is no edge, and neither is one of two choices."""
    edges = []
    for key, value in trial.searched.items():
        dimension = space.search[key]
        is_ordered = len(dimension.steps) > 2 or dimension.is_continuous
        if key not in keys or isinstance(value, str | bool) or not is_ordered:
            continue
        ends: Sequence[Any] = sorted(dimension.choices) if dimension.choices else dimension.steps
        ordered = dimension.model_copy(update={"choices": dimension.choices and ends})
        place = ordered.place(value)
        for side, is_near, end, step in (
            ("low", place <= EDGE, ends[0], -1),
            ("high", place >= 1 - EDGE, ends[-1], 1),
        ):
            if is_near and _accepts(trial, key, end + step * (1 if isinstance(end, int) else 1e-9)):
                edges.append(f"{key} {value_text(value)} ({side})")
    if not edges:
        return []
    advice = "A wider range may hold a better value."
    return [f"{who} lies at the edge of the space in {', '.join(edges)}. {advice}"]


def _accepts(trial: Trial, key: str, value: float) -> bool:
    try:
        model_class(trial.model).Config.parse(trial.params | {key: value}, trial.id)
    except InputError:  # also where the model is a user's, and its code is not loaded
        return False
    return True


def search_notes(experiment: Experiment, search: SearchPlan) -> list[str]:
    tried, notes = experiment.search_trials(search.id), []
    if slow := sum(bool(trial.barred) for trial in tried):
        notes.append(
            f"{slow} of {len(tried)} trials cannot win, since a request takes them over "
            f"{search.max_latency_ms:g} ms."
        )
    left_out = [model for model in search.models if all(trial.model != model for trial in tried)]
    if tried and left_out:
        notes.append(f"The budget did not reach {', '.join(left_out)}.")
    if search.is_spent:
        notes.append(
            f"The search ended after {len(tried)} trials, which are all that the space holds."
        )
    if search.most_members > 1 and experiment.manifest.finished:
        notes.append(_ensemble_note(experiment, search))
    return notes


def _ensemble_note(experiment: Experiment, search: SearchPlan) -> str:
    if not (ensembles := experiment.ensembles(search.id)):
        return "There is no ensemble: it needs two trials that can win, and the time to mix them."
    last = ensembles[-1]
    if last.choice is None:
        return (
            f"The ensemble failed, so the best single trial wins: {last.error}. "
            "The same command tries it again."
        )
    scores = (
        f"On the {last.choice.cases:,} validation cases that were held back, its "
        f"{metric_label(experiment.manifest.objective)} is {100 * last.choice.score:.2f}, against "
        f"{100 * last.choice.rival_score:.2f} for the best single trial."
    )
    if last.choice.is_one_trial:
        return f"No ensemble was kept, since {last.barred}."
    if last.barred:
        return f"The ensemble was not kept, since {last.barred}. {scores}"
    count = len(last.choice.trials)
    winner = f"an ensemble of {count} trials" if count > 1 else "an ensemble of 1 trial"
    if last.params["new_repeats"]:
        winner += ", which also lists a session's own new items"
    return f"The winner is {winner}. {scores}"
