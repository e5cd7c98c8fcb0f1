"""A search space: defaults, what to search, presets and ablations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from raysbr.settings import Keys, Settings, listed_keys

Value = bool | int | float | str
SamplerName = Literal["tpe", "gp", "random", "qmc", "grid"]
MOST_STEPS = 10_000  # of a range with a `step`


class Dimension(Settings):
    """Either `choices` or a range. It is searched only `when` other keys have given values."""

    choices: list[Value] | None = Field(default=None, min_length=1)
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    step: int | float | None = None
    when: dict[str, list[Value]] = {}

    @model_validator(mode="before")
    @classmethod
    def _list_means_choices(cls, written: Any) -> Any:
        if isinstance(written, Value):
            raise ValueError("give a list of choices, or low and high. Fix a value under defaults")
        return {"choices": written} if isinstance(written, list) else written

    @field_validator("when", mode="before")
    @classmethod
    def _one_value_is_a_list(cls, when: Any) -> Any:
        if not isinstance(when, dict):
            return when
        return {key: each if isinstance(each, list) else [each] for key, each in when.items()}

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.choices is not None:
            if self.low is not None or self.high is not None or self.log or self.step:
                raise ValueError("give choices or a range, not both")
        elif self.low is None or self.high is None:
            raise ValueError("give a list of choices, or low and high")
        elif self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high})")
        elif self.log and self.low <= 0:
            raise ValueError("a log range needs low above 0")
        elif self.step is not None:
            if self.log:
                raise ValueError("give step or log, not both")
            if self.step <= 0:
                raise ValueError(f"give a step above 0, not {self.step}")
            if (self.high - self.low) / self.step > MOST_STEPS:
                raise ValueError(f"the step gives more than the limit of {MOST_STEPS:,} values")
        return self

    @property
    def is_continuous(self) -> bool:
        return isinstance(self.low, float) and self.low != self.high and not self.step

    @property
    def steps(self) -> Sequence[Any]:
        """All of its values or, if it is continuous, its ends."""
        if isinstance(self.low, int) and isinstance(self.high, int):
            return range(self.low, self.high + 1, int(self.step or 1))
        if self.step and self.low is not None and self.high is not None:
            # In binary, 0.1 + 2 * 0.1 is not 0.3.
            low, high, step = (Decimal(str(each)) for each in (self.low, self.high, self.step))
            return [float(low + n * step) for n in range(int((high - low) / step) + 1)]
        return self.choices or list(dict.fromkeys([self.low, self.high]))

    @property
    def design_values(self) -> list[Any]:
        """The values that a design tries: all of the choices, or a range's ends and its middle."""
        if self.choices:
            return self.choices
        low, high = self.steps[0], self.steps[-1]
        middle = math.sqrt(low * high) if self.log else (low + high) / 2
        return list(dict.fromkeys([low, self.rounded(middle), high]))

    def rounded(self, value: Any) -> Any:
        """The nearest value with three digits, or with more where the range is too narrow."""
        if self.is_continuous and value:
            width = self.steps[-1] - self.steps[0]
            digits = max(2 - math.floor(math.log10(abs(value))), math.ceil(-math.log10(width / 20)))
            value = round(value, digits)
        return self.nearest(value)

    def applies(self, params: Mapping[str, Any]) -> bool:
        return all(params[key] in values for key, values in self.when.items())

    def holds(self, value: Any) -> bool:
        return bool(self.low <= value <= self.high) if self.is_continuous else value in self.steps

    def place(self, value: Any) -> float:
        """A value's place, from 0 at the first value to 1 at its last."""
        if self.choices:
            return self.choices.index(value) / max(len(self.choices) - 1, 1)
        low, high = self.steps[0], self.steps[-1]
        low, value, high = (math.log(x) if self.log else x for x in (low, value, high))
        return float((value - low) / ((high - low) or 1))

    def nearest(self, value: Any) -> Any:
        if not self.choices:
            steps = self.steps
            inside = min(max(value, steps[0]), steps[-1])
            if self.is_continuous:
                return inside
            return steps[round((inside - steps[0]) / (self.step or 1))]
        if isinstance(value, str):
            return value if value in self.choices else self.choices[0]
        return min(self.choices, key=lambda choice: abs(choice - value))


class Pruning(Settings):
    """Under ASHA, at epochs g, g * r, g * r * r and so on, one trial in r goes on."""

    kind: Literal["asha", "median", "hyperband", "none"] = "asha"
    enabled: bool = True
    grace_epochs: int = Field(default=1, ge=1)
    reduction_factor: int = Field(default=2, ge=2)


class Space(Settings):
    defaults: dict[str, Value] = {}
    search: dict[str, Dimension] = {}
    starts: list[dict[str, Value]] = []  # tried after the defaults
    sampler: SamplerName = "tpe"
    pruning: Pruning = Pruning()

    def fixing(self, values: Mapping[str, Any]) -> "Space":
        """The space with these keys held at these values."""
        search = {key: each for key, each in self.search.items() if key not in values}
        own = {key: getattr(self, key) for key in Space.model_fields}
        return Space(**own | {"defaults": {**self.defaults, **values}, "search": search})

    def nearest(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """The values of the searched keys that lie nearest to a config, or to a part of one."""
        point: dict[str, Any] = {}
        for key, dimension in self.search.items():
            if dimension.applies(self.defaults | point):
                point[key] = dimension.nearest(params.get(key, self.defaults[key]))
        return point

    def points(self, chosen: Mapping[str, Any] | None = None) -> Iterator[dict[str, Any]]:
        """Every combination, with the last key changing fastest."""
        chosen = dict(chosen or {})
        for key, dimension in self.search.items():
            if key not in chosen and dimension.applies(self.defaults | chosen):
                for value in dimension.steps:
                    yield from self.points(chosen | {key: value})
                return
        yield chosen


class StudyDeclaration(Settings):
    """Named overrides that are compared with a base, or keys whose values are crossed."""

    base: dict[str, Value] = {}
    variants: dict[str, dict[str, Value]] = {}
    curve: str | None = None  # a cross of one key
    values: list[Value] = []
    cross: dict[str, list[Value]] = {}  # A key without values takes its curve's or the search's.
    on_request: bool = False  # like a cross, it runs only when it is named

    @field_validator("cross", mode="before")
    @classmethod
    def _keys_alone(cls, cross: Any) -> Any:
        if isinstance(cross, str | list):
            return {str(key): [] for key in listed_keys(cross)}
        return cross

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = sum(map(bool, (self.variants, self.curve, self.cross)))
        if kinds != 1 or bool(self.curve) != bool(self.values):
            raise ValueError("give either variants, or curve and values, or cross")
        return self

    @property
    def crossed(self) -> dict[str, list[Value]]:
        return {self.curve: self.values} if self.curve else self.cross


class SpaceFile(Space):
    format: int = Field(default=1, ge=1, le=1)
    explore: Keys = []  # the searched keys whose effects a sweep reports
    presets: dict[str, dict[str, Value]] = {}
    ablations: dict[str, StudyDeclaration] = {}
