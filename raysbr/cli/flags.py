"""Turns the declared options into a command's flags."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from raysbr.errors import InputError
from raysbr.options.declaration import Declared, Options, declared

Model = Annotated[
    str, typer.Argument(help="A name from `raysbr models`, or FILE.py:Class.", show_default=False)
]
Name = Annotated[str, typer.Argument(help="As `raysbr status` lists it.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@dataclass(frozen=True)
class Only:
    """Annotates a parameter of options, of which the command offers only these."""

    keys: Sequence[str]
    panel: str | None = None


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces each parameter whose type is an `Options` class with that class's flags."""
    own, flags, groups = [], [], {}
    for parameter in inspect.signature(command).parameters.values():
        kind, only = _options_of(parameter.annotation)
        if kind is None:
            own.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        offered = [
            each
            for each in declared(kind).values()
            if not each.option.python_only and (only is None or each.key in only.keys)
        ]
        groups[parameter.name] = kind, offered
        panel = only.panel if only else None
        flags += [flag for each in offered for flag in _parameters(each, panel)]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, (kind, offered) in groups.items():
            # A flag that was not given stays out, so that a preset or a stored sweep can fill it.
            given = {each.key: _take_value(each, values) for each in offered}
            given = {key: value for key, value in given.items() if value is not None}
            values[name] = kind.parse(given, kind.where)
        command(**values)

    run.__signature__ = inspect.Signature(own + flags)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + flags}
    return run


def flag_names(each: Declared) -> dict[str, str]:
    """The option's flags, each with its help."""
    if each.option.switches:
        return {each.words(value)[0]: text for value, text in each.option.switches}
    default, text = each.field.default, each.option.help
    if isinstance(default, str | int | float) and not isinstance(default, bool):
        text += f" Default: {default}."
    return {each.flag: text}


def _options_of(annotation: Any) -> tuple[type[Options] | None, Only | None]:
    kind, *extras = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    if not (isinstance(kind, type) and issubclass(kind, Options)):
        return None, None
    return kind, next(iter(extras), None)


def _parameters(each: Declared, panel: str | None) -> Iterator[inspect.Parameter]:
    """Values stay text here, since the options' own class parses and checks them."""
    is_switch = each.shape == "switch" or bool(each.option.switches)
    kind: Any = bool if is_switch else str | None if each.shape == "value" else list[str] | None
    default = False if is_switch else ... if each.field.is_required() else None
    for flag, text in flag_names(each).items():
        option = typer.Option(
            flag,
            help=text,
            metavar=None if is_switch else _metavar(each),
            envvar=each.option.variable,
            rich_help_panel=panel or each.option.panel,
            show_default=False,
        )
        yield inspect.Parameter(
            _parameter_name(flag),
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if default is ... else default,
            annotation=Annotated[kind, option],
        )


def _metavar(each: Declared) -> str:
    if each.option.metavar:
        return each.option.metavar
    if each.shape == "pairs":
        return "KEY=VALUE"
    if get_origin(kind := each.types[0]) is Literal:
        return "|".join(get_args(kind))
    return "N" if kind is int else "X"


def _parameter_name(flag: str) -> str:
    return "flag" + flag.replace("-", "_")


def _take_value(each: Declared, values: dict[str, Any]) -> Any:
    """Removes the option's flags from the command's values. None if none of them was given."""
    taken = {flag: values.pop(_parameter_name(flag)) for flag in flag_names(each)}
    given = {flag: value for flag, value in taken.items() if value not in (None, False, [])}
    if len(given) > 1:
        raise InputError(f"Give {' or '.join(given)}, not both")
    if not given:
        return None
    for value, _ in each.option.switches:
        if each.words(value)[0] in given:
            return value
    return _pairs(given[each.flag], each.flag) if each.shape == "pairs" else given[each.flag]


def _pairs(written: Sequence[str], flag: str) -> dict[str, str]:
    values = {}
    for assignment in written:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"{flag} takes key=value, not {assignment!r}")
        values[key.strip()] = value.strip()
    return values
