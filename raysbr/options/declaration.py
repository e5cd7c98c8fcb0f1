"""An option is a typed field of an `Options` class, annotated with an `Option`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from os import environ
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Self, Union, get_args, get_origin

from pydantic import ConfigDict, model_validator
from pydantic.fields import FieldInfo

from raysbr.settings import Settings

Shape = Literal["switch", "value", "list", "pairs"]


@dataclass(frozen=True)
class Option:
    """What is known of an option besides its type and its default."""

    help: str
    metavar: str | None = None
    flag: str | None = None  # by default the field's name, with dashes
    switches: tuple[tuple[str, str], ...] = ()  # in its place, --VALUE-FLAG for each value and help
    panel: str | None = None  # of `--help`
    variable: str | None = None  # of the environment, which sets it too
    python_only: bool = False
    range: tuple[float, float] | None = None
    group: str | None = None  # Giving one option of a group replaces all that were stored.
    reading: bool = False  # A saved model remembers it, and reads a later log with it.
    kept: bool = False  # An experiment that is continued keeps it, unless it is given again.
    identity: bool = False  # As `kept`, but another value makes another experiment.
    inherited: bool = False  # `--from` takes it over.


@dataclass(frozen=True)
class Declared:
    """One field of an `Options` class."""

    key: str
    field: FieldInfo
    option: Option

    @property
    def keyword(self) -> str:
        return self.field.alias or self.key

    @property
    def flag(self) -> str:
        return self.option.flag or "--" + self.keyword.replace("_", "-")

    @property
    def types(self) -> list[Any]:
        """Those that it may have, other than None."""
        kind = self.field.annotation
        choices = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
        return [each for each in choices if each is not NoneType]

    @property
    def shape(self) -> Shape:
        kind, *others = (get_origin(each) or each for each in self.types)
        if others or not isinstance(kind, type) or kind is str:
            return "value"
        if kind is bool:
            return "switch"
        if issubclass(kind, Mapping | Settings):
            return "pairs"
        return "list" if issubclass(kind, Sequence) else "value"

    def words(self, value: Any) -> list[str]:
        """The part of a command line that gives it this value."""
        if self.option.switches:
            return [f"--{value}-{self.flag.removeprefix('--')}"]
        match self.shape:
            case "switch":
                return [self.flag]
            case "pairs":
                values = [f"{name}={each}" for name, each in value.items()]
            case "list":
                values = list(value)
            case _:
                values = [",".join(map(str, value)) or "none" if isinstance(value, list) else value]
        return [word for each in values for word in (self.flag, str(each))]


@cache
def declared(kind: "type[Options]") -> dict[str, Declared]:
    """A class's options, by their keys. A field without an `Option` is not for users to give."""
    found = {}
    for key, field in kind.model_fields.items():
        if option := next((each for each in field.metadata if isinstance(each, Option)), None):
            found[key] = Declared(key, field, option)
    return found


def from_environment(kind: "type[Options]") -> dict[str, str]:
    variables = {each.keyword: each.option.variable for each in declared(kind).values()}
    return {key: environ[name] for key, name in variables.items() if name and environ.get(name)}


class Options(Settings):
    model_config = ConfigDict(populate_by_name=True, arbitrary_types_allowed=True, defer_build=True)
    where: ClassVar[str] = "options"  # opens a message about them

    @model_validator(mode="before")
    @classmethod
    def _one_value_is_a_list(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        lists = {key for key, each in declared(cls).items() if each.shape == "list"}
        return {k: [v] if k in lists and isinstance(v, str) else v for k, v in values.items()}

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        for key, each in declared(type(self)).items():
            if each.option.range and (value := getattr(self, key)) is not None:
                least, most = each.option.range
                if not least <= value <= most:
                    raise ValueError(f"{each.flag} must be from {least:g} to {most:,}, not {value}")
        return self

    @classmethod
    def flag_of(cls, key: str) -> str:
        return declared(cls)[key].flag

    @classmethod
    def keys_marked(cls, *marks: str) -> list[str]:
        """The options whose `Option` has any of these marks, such as "reading"."""
        options = declared(cls).items()
        return [key for key, each in options if any(getattr(each.option, mark) for mark in marks)]

    @classmethod
    def keys_of_group(cls, group: str) -> list[str]:
        return [key for key, each in declared(cls).items() if each.option.group == group]

    def replaced_keys(self) -> set[str]:
        """The options that were given, and the others of their groups."""
        given = self.model_fields_set & declared(type(self)).keys()
        groups = filter(None, (declared(type(self))[key].option.group for key in given))
        return given.union(*map(self.keys_of_group, groups))

    def completed(self, stored: Mapping[str, Any], keys: Iterable[str]) -> Self:
        """These options with the stored values of `keys`, unless a given one replaces them."""
        taken = (set(keys) & stored.keys()) - self.replaced_keys()
        given = {key: getattr(self, key) for key in self.model_fields_set}
        return self.parse({key: stored[key] for key in taken} | given, "stored options")

    def as_flags(self, left_out: Iterable[str] = ()) -> list[str]:
        """The words of a command line that gives the options which are not at their defaults."""
        options = declared(type(self))
        keys = {key for key, each in options.items() if not each.option.python_only} - {*left_out}
        values = self.model_dump(mode="json", include=keys, exclude_defaults=True, fallback=str)
        return [word for key, value in values.items() for word in options[key].words(value)]
