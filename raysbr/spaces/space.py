"""A search space: defaults, what to search, presets and ablations."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from raysbr.settings import Settings

Value = bool | int | float | str


class Dimension(Settings):
    """Either `choices` or a range. It is searched only `when` other keys have given values."""

    choices: list[Value] | None = Field(default=None, min_length=1)
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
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
            if self.low is not None or self.high is not None or self.log:
                raise ValueError("give choices or a range, not both")
        elif self.low is None or self.high is None:
            raise ValueError("give a list of choices, or low and high")
        elif self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high})")
        elif self.log and self.low <= 0:
            raise ValueError("a log range needs low above 0")
        return self

    def applies(self, params: Mapping[str, Any]) -> bool:
        return all(params[key] in values for key, values in self.when.items())

    def holds(self, value: Any) -> bool:
        return value in self.choices if self.choices else bool(self.low <= value <= self.high)

    def nearest(self, value: Any) -> Any:
        if not self.choices:
            assert self.low is not None and self.high is not None
            return min(max(value, self.low), self.high)
        if isinstance(value, str):
            return value if value in self.choices else self.choices[0]
        return min(self.choices, key=lambda choice: abs(choice - value))


class Pruning(Settings):
    """ASHA. At epochs g, g * r, g * r * r and so on, one trial in r goes on."""

    enabled: bool = True
    grace_epochs: int = Field(default=1, ge=1)
    reduction_factor: int = Field(default=2, ge=2)


class Space(Settings):
    defaults: dict[str, Value] = {}
    search: dict[str, Dimension] = {}
    pruning: Pruning = Pruning()

    def fixing(self, values: Mapping[str, Any]) -> "Space":
        """The space with these keys held at these values."""
        search = {key: each for key, each in self.search.items() if key not in values}
        return Space(defaults={**self.defaults, **values}, search=search, pruning=self.pruning)


class StudyDeclaration(Settings):
    """Named overrides that are compared with a base, or the values of one key for a curve."""

    base: dict[str, Value] = {}
    variants: dict[str, dict[str, Value]] = {}
    curve: str | None = None
    values: list[Value] = []
    on_request: bool = False  # like a curve, it runs only when it is named

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.variants) == bool(self.curve) or bool(self.curve) != bool(self.values):
            raise ValueError("give either variants, or curve and values")
        return self


class SpaceFile(Space):
    format: int = Field(default=1, ge=1, le=1)
    presets: dict[str, dict[str, Value]] = {}
    ablations: dict[str, StudyDeclaration] = {}
