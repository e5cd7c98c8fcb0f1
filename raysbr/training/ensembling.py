"""Puts an ensemble together from trained members, and judges it on held-back sessions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from raysbr.data.protocol.folds import Fold
from raysbr.errors import InputError, RunError
from raysbr.metrics import metric_named
from raysbr.models.base import Model, NeuralModel
from raysbr.models.ensemble import Ensemble, EnsembleConfig, Member
from raysbr.models.registry import config_of
from raysbr.record.folder import Folder
from raysbr.record.schema import Choice, Pool
from raysbr.training.devices import Placement
from raysbr.training.evaluation import Evaluation, evaluate
from raysbr.training.fitting import Fit
from raysbr.training.mixing import choose_mix, shortlists
from raysbr.training.saved import load_model
from raysbr.training.trainer import Trainer

ODDS = (0.0, 0.01, 0.03, 0.1, 0.2, 0.4)
FEWEST_NEW_REPEATS, MOST_CASES_FOR_ODDS = 10, 2000
FoldAt = Callable[[int], Fold]  # from a `min_item_count`


def kept_or_trained(
    member: Member, kept: Folder, fold_at: FoldAt, seed: int, placement: Placement
) -> Model:
    """A kept model only saves time: the seed gives the same one again."""
    config = config_of(member)
    with suppress(InputError):
        model, saved = load_model(kept)
        if (saved.config, saved.epochs) == (config.model_dump(), member.epochs):
            return _on_device(model, placement)
    trainer = Trainer(member.model, config, fold_at(config.min_item_count), seed, placement)
    Fit(trainer, member.epochs).run()
    return trainer.model.eval()


def _on_device(model: Model, placement: Placement) -> Model:
    """Counting models score on the CPU."""
    for part in model.modules():
        if isinstance(part, NeuralModel):
            part.to(placement.device)
    return model


def _choose_new_repeats(
    ensemble: Ensemble, fold: Fold, objective: str, placement: Placement
) -> None:
    """Sets the ensemble's `new_repeats`.

    On a sparse log, many clicks go back to an item of the session that no member knows.
    """
    cases, plain = fold.scored, ensemble.config
    if ensemble.candidate_floor is not None or plain.fallback != "session":
        return
    cases = cases.take(~cases.is_held_back & (cases.input_length > 0) & cases.has_unknown_input)
    if (cases.repeat & (cases.target < 0)).sum() < FEWEST_NEW_REPEATS:
        return
    sample = replace(fold, scored=cases).sampled(MOST_CASES_FOR_ODDS)

    def score(odds: float) -> float:
        ensemble.config = plain.model_copy(update={"new_repeats": odds})
        return float(evaluate(ensemble, sample, placement).metrics[objective] or 0)

    ensemble.config = plain.model_copy(update={"new_repeats": max(ODDS, key=score)})


def choose_ensemble(
    pool: Pool,
    objective: str,
    models: Sequence[Model],
    rival: Model,
    fold_at: FoldAt,
    placement: Placement,
) -> tuple[Ensemble, Choice, Evaluation]:
    """`models` are the pool's candidates. The evaluation is on all of validation."""

    def is_allowed(places: list[int]) -> bool:
        chosen = [pool.candidates[place] for place in places]
        limits = [
            (len(chosen), pool.most_members),
            (sum(each.latency_ms for each in chosen), pool.max_latency_ms),
            (sum(each.final_seconds for each in chosen), pool.most_seconds),
        ]
        return all(most is None or needed <= most for needed, most in limits)

    everyone = Ensemble.of(EnsembleConfig.of([each.member for each in pool.candidates]), models)
    cases = fold_at(everyone.config.min_item_count).scored
    lists = shortlists(everyone, cases.take(~cases.is_held_back), placement.device)
    weights = choose_mix(lists, is_allowed) if lists else {}
    weights = dict(sorted(weights.items(), key=lambda pair: -pair[1])) or {0: 1.0}
    members = [
        pool.candidates[place].member.model_copy(update={"weight": weight})
        for place, weight in weights.items()
    ]
    ensemble = Ensemble.of(EnsembleConfig.of(members), [models[place] for place in weights])
    _choose_new_repeats(ensemble, fold_at(ensemble.config.min_item_count), objective, placement)
    ours, theirs = (
        evaluate(model, fold_at(model.config.min_item_count), placement)
        for model in (ensemble, rival)
    )
    if ours.has_nan:
        raise RunError("the ensemble's scores are nan")
    held = cases.is_held_back
    choice = Choice(
        params=ensemble.config.model_dump(),
        trials=[pool.candidates[place].trial for place in weights],
        score=metric_named(objective).mean(ours.rank[held], cases.domain[held]),
        rival_score=metric_named(objective).mean(theirs.rank[held], cases.domain[held]),
        cases=int(held.sum()),
    )
    return ensemble, choice, ours
