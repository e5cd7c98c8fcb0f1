"""Writes the pages of flags and of settings from the code: `python -m devtools.reference`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from typer.core import TyperOption
from typer.main import get_command

from raysbr.cli.app import app
from raysbr.cli.flags import flag_names
from raysbr.cli.help import OPENINGS, example
from raysbr.data.options import DataOptions
from raysbr.models.config import ModelConfig, NeuralConfig
from raysbr.models.registry import MODELS
from raysbr.options.declaration import declared
from raysbr.planning.options import RunOptions
from raysbr.report.table import setting
from raysbr.spaces.files import load_space

DOCS = Path(__file__).parent.parent / "docs"
MADE = "This page is written from the code by `python -m devtools.reference`."
GROUPS = {
    title: [flag for each in declared(kind).values() for flag in flag_names(each)]
    for title, kind in (("Experiment flags", RunOptions), ("Data flags", DataOptions))
}


def commands_page() -> str:
    commands: dict[str, Any] = get_command(app).commands  # type: ignore[attr-defined]
    parts = ["# Commands", f"`raysbr COMMAND --help` prints the same flags. {MADE}"]
    for name in OPENINGS:
        command = commands[name]
        own = {each.opts[0]: each for each in command.params}
        taken = [title for title, keys in GROUPS.items() if own.keys() >= set(keys)]
        shared = {key for title in taken for key in GROUPS[title]}
        links = " and ".join(f"[{t.lower()}](#{t.lower().replace(' ', '-')})" for t in taken)
        about = command.help.partition("\n")[0]
        if taken:
            about += f" It also takes the {links}."
        parts += [f"## {name}", about, f"```sh\n{example(name)}\n```"]
        parts.append(_flags(each for key, each in own.items() if key not in shared))
    of_sweep = {each.opts[0]: each for each in commands["sweep"].params}
    for title, keys in GROUPS.items():
        parts += [f"## {title}", _flags(of_sweep[key] for key in keys)]
    return "\n\n".join(parts) + "\n"


def _flags(parameters: Iterable[Any]) -> str:
    rows = []
    for each in sorted(parameters, key=lambda each: isinstance(each, TyperOption)):
        assert each.help, f"{each.name} has no help"
        written = each.name.upper()
        if isinstance(each, TyperOption):
            written = each.opts[0] if each.is_flag else f"{each.opts[0]} {each.metavar or 'VALUE'}"
        default = (
            "" if each.default is None or each.default is False else f" Default: {each.default}."
        )
        variable = f" `{each.envvar}` also sets it." if each.envvar else ""
        rows.append([f"`{written}`", each.help + default + variable])
    return _table(["Argument", "Meaning"], rows)


def settings_page() -> str:
    parts = [
        "# Settings",
        "`--set KEY=VALUE` fixes a setting, and a [search space](search-spaces.md) searches it. "
        f"[Models](models.md) and [Baselines](baselines.md) explain the methods. {MADE}",
        "## Every model",
        _keys(ModelConfig, ModelConfig().model_dump()),
        "## Every neural model",
        _keys(NeuralConfig, _without(NeuralConfig().model_dump(), ModelConfig)),
    ]
    for name, kind in MODELS.items():
        space = load_space(name)
        base = NeuralConfig if issubclass(kind.Config, NeuralConfig) else ModelConfig
        other = {k: v for k, usual in base() if (v := space.defaults[k]) != usual}
        facts = {
            "Of the shared defaults it changes": [f"{k}={setting(v)}" for k, v in other.items()],
            "A sweep searches": list(space.search),
            "Its presets are": list(space.presets),
        }
        said = [f"{text} `{'`, `'.join(each)}`." for text, each in facts.items() if each]
        parts += [f"## {name}", " ".join([(kind.__doc__ or "").strip().partition("\n")[0], *said])]
        if own := _without(space.defaults, base):
            parts.append(_keys(kind.Config, own))
    return "\n\n".join(parts) + "\n"


def _without(values: Mapping[str, Any], base: type[ModelConfig]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in base.model_fields}


def _keys(kind: type[ModelConfig], defaults: Mapping[str, Any]) -> str:
    rows = []
    for key, value in defaults.items():
        field = kind.model_fields[key]
        assert field.description, f"{key} has no description"
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        rows.append([f"`{key}`", setting(value), ", ".join(choices), field.description])
    return _table(["Key", "Default", "Choices", "Meaning"], rows)


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


PAGES = {DOCS / "commands.md": commands_page, DOCS / "settings.md": settings_page}

if __name__ == "__main__":
    for path, write in PAGES.items():
        path.write_text(write(), encoding="utf-8")
