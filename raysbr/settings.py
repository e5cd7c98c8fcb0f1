"""The base of every typed setting, and errors that name the key at fault."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from raysbr.errors import InputError

# What a value should have been, by pydantic's name for the problem or else by its first word.
EXPECTED = {
    "literal_error": "{expected}",
    "greater_than": "a number above {gt:g}",
    "greater_than_equal": "{ge:g} or more",
    "less_than": "a number less than {lt:g}",
    "less_than_equal": "at most {le:,.10g}",
    "finite_number": "a finite number",
    "too_short": "{min_length} or more entries",
}
TYPES = {"int": "a whole number", "float": "a number", "bool": "true or false", "string": "text"}
TYPES |= dict.fromkeys(("dict", "mapping", "model"), "keys with values")
TYPES |= dict.fromkeys(("list", "tuple", "sequence"), "a list")


def listed_keys(written: Any) -> Any:
    """Keys as a list or with commas between them, each once. `none` stands for no key."""
    if isinstance(written, str):
        written = written.split(",")
    if not isinstance(written, list | tuple) or not all(isinstance(key, str) for key in written):
        return written
    keys = list(dict.fromkeys(filter(None, map(str.strip, written))))
    return [] if keys == ["none"] else keys


Keys = Annotated[list[str], BeforeValidator(listed_keys)]


class Settings(BaseModel):
    """Values that are frozen, and strict about unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate `values`. `where` opens the message of the InputError."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{where}: {describe_problems(cls, values, error)}") from None


def describe_problems(kind: type[BaseModel], values: Any, error: ValidationError) -> str:
    """One clause for each key. pydantic reports a key once for each type that it could have had."""
    wanted: dict[tuple[Any, ...], list[Mapping[str, Any]]] = {}
    for problem in error.errors():
        wanted.setdefault(_place(problem, values), []).append(problem)
    return "; ".join(_describe(kind, place, problems) for place, problems in wanted.items())


def _place(problem: Mapping[str, Any], values: Any) -> tuple[Any, ...]:
    """The keys that lead to the value, without the names of types that pydantic puts among them."""
    place = []
    for part in problem["loc"]:
        is_key = isinstance(values, Mapping) and part in values
        is_index = isinstance(values, list | tuple) and isinstance(part, int)
        if is_key or is_index:
            place.append(part)
            values = values[part]
    return (*place, problem["loc"][-1]) if problem["type"] == "missing" else tuple(place)


def _describe(kind: Any, place: Sequence[Any], problems: Sequence[Mapping[str, Any]]) -> str:
    key, first = ".".join(map(str, place)), problems[0]
    if first["type"] == "extra_forbidden":
        return f"unknown key {key!r}{suggestion(str(place[-1]), _keys_at(kind, place[:-1]))}"
    if first["type"] == "missing":
        return f"{key} is missing"
    if first["type"] == "value_error":
        message = str(first["ctx"]["error"])
    else:
        kinds = (EXPECTED.get(each["type"]) or _by_type(each["type"]) for each in problems)
        filled = (text.format(**p.get("ctx", {})) for text, p in zip(kinds, problems, strict=True))
        message = f"give {' or '.join(dict.fromkeys(filled))}, not {first['input']!r:.60}"
    return f"{key}: {message}" if key else message


def _by_type(problem: str) -> str:
    return TYPES.get(problem.partition("_")[0], "another value")


def _keys_at(kind: Any, place: Sequence[Any]) -> Iterable[str]:
    for part in place:
        if field := getattr(kind, "model_fields", {}).get(part):
            kind = field.annotation
        else:  # A mapping or a list, whose values' type is its last argument.
            kind = get_args(kind)[-1] if get_args(kind) else None
    return getattr(kind, "model_fields", ())


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def value_text(value: Any) -> str:
    """A setting's value for a reader: as a space's file spells it, with three digits."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.3g}" if isinstance(value, float) else str(value)
