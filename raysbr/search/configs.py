"""The next config of a search: the defaults, then the starts, and then the sampler's."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

from raysbr.models.config import NeuralConfig
from raysbr.models.registry import is_neural, model_class
from raysbr.record.experiment import best_of
from raysbr.record.schema import SearchPlan, Trial
from raysbr.search.proposals import Point, Sampler, propose, searched_defaults
from raysbr.spaces.space import Space


class Configs:
    def __init__(self, plan: SearchPlan, objective: str, sampler: Sampler | None = None) -> None:
        self.plan, self.objective, self.sampler = plan, objective, sampler

    def next_point(
        self, model: str, tried: Sequence[Trial], preferred: Sequence[Point] = ()
    ) -> Point | None:
        """Values for the searched keys, or None if every config of the model has been tried."""
        space, own = self.plan.spaces[model], [trial for trial in tried if trial.model == model]
        # Neural models share their head and training, so each learns from the others' trials.
        others = [t for t in tried if t.model != model and is_neural(model) and is_neural(t.model)]
        is_new = self._novelty(model, own)
        for point in chain(preferred, self._starts(model, own, others)):
            if is_new(point):
                return point
        history = own + [_moved(trial, space) for trial in others]
        return propose(space, history, self.objective, self.plan.seed, is_new, self.sampler)

    def _starts(self, model: str, own: Sequence[Trial], others: Sequence[Trial]) -> Iterator[Point]:
        space = self.plan.spaces[model]
        leader, own_best = best_of([*own, *others], self.objective), best_of(own, self.objective)
        if leader and leader.model != model and space.search:
            base = own_best.params if own_best else space.defaults
            yield space.nearest(base | _shared(leader.params))
        elif not own:
            yield searched_defaults(space)
        yield from (space.nearest(s) for s in self.plan.starts if s.get("model", model) == model)
        if model == next(filter(is_neural, self.plan.spaces), None) or not is_neural(model):
            yield from map(space.nearest, space.starts)

    def _novelty(self, model: str, own: Sequence[Trial]) -> Callable[[Point], bool]:
        """A config is not new if it differs from a tried one only in keys that have no effect."""
        kind, defaults = model_class(model).Config, self.plan.spaces[model].defaults

        def identity(params: dict[str, Any]) -> frozenset[tuple[str, Any]]:
            unused = kind.model_construct(**params).unused(self.plan.has_time)
            return frozenset(pair for pair in params.items() if pair[0] not in unused)

        seen = {identity(defaults | trial.params) for trial in own}
        return lambda point: identity(defaults | point) not in seen


def _shared(params: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in params.items() if key in NeuralConfig.model_fields}


def _moved(trial: Trial, space: Space) -> Trial:
    """Another model's trial, as if it had been this space's."""
    point = space.nearest(_shared(trial.params))
    return trial.model_copy(update={"searched": point, "params": space.defaults | point})
