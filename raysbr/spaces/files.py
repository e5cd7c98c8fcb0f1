"""Reads a search space file and checks it against its model, before anything starts."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from raysbr.errors import InputError
from raysbr.models.config import ModelConfig, NeuralConfig
from raysbr.models.registry import PLUGINS, model_class
from raysbr.settings import listed_keys, suggestion
from raysbr.spaces.space import Dimension, Pruning, Space, SpaceFile
from raysbr.versions import space_files

SpaceSource = Path | Mapping[str, Any]  # a YAML file, or what one would hold

MAX_BYTES = 64 * 1024
MAX_DEPTH = 8
MOST_EXTENDED = 8  # files in a chain
MERGED_SECTIONS = ("defaults", "search", "presets", "ablations")


def own_space(model: str) -> Path | None:
    """A user's model may have one beside its file."""
    if model in PLUGINS:
        space = PLUGINS[model].space
        return space if space and space.is_file() else None
    return _built_in_spaces()[model]


@cache
def _built_in_spaces() -> dict[str, Path]:
    return {file.stem: file for file in space_files()}


def load_space(
    model: str,
    source: SpaceSource | None = None,
    preset: str | None = None,
    fixed: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    base: Mapping[str, Any] | None = None,
) -> SpaceFile:
    """A checked space whose `defaults` are a whole config. Keys in `fixed` are not searched."""
    kind = model_class(model).Config
    file, where = _read((own_space(model) or {}) if source is None else source)
    _check_overrides(kind, file, where)
    if preset is not None and preset not in file.presets:
        known = ", ".join(file.presets) or "none"
        hint = suggestion(preset, file.presets)
        raise InputError(f"{model} has no preset {preset!r}{hint}. Its presets: {known}")
    fixed = dict(fixed or {})
    if epochs is not None and issubclass(kind, NeuralConfig):
        fixed["epochs"] = epochs
    chosen = {**file.defaults, **file.presets.get(preset or "", {}), **(base or {}), **fixed}
    defaults = kind.parse(chosen, f"settings of {model}").pinned().model_dump()
    search = _typed_search(kind, file, where)
    for key in file.explore:
        if key not in search:
            raise InputError(f"{where}: explore: {key!r} is not searched{suggestion(key, search)}")
    space = Space(search=search).fixing(fixed)
    starts = [
        kind.parse(file.defaults | start, where).model_dump(include=set(start))
        for start in file.starts
    ]
    file = file.model_copy(update={"defaults": defaults, "search": space.search, "starts": starts})
    return with_sampler(file, file.sampler)


def with_sampler(file: SpaceFile, name: str) -> SpaceFile:
    sampler = Space.parse({"sampler": name}, "the space").sampler
    ranges = [key for key, dimension in file.search.items() if dimension.is_continuous]
    if sampler == "grid" and ranges:
        raise InputError(
            f"the sampler grid needs a list of choices, or a step, for {', '.join(ranges)}"
        )
    if sampler == "grid" and "pruning" not in file.model_fields_set:
        # Whoever asks for every combination wants each one's final score.
        file = file.model_copy(update={"pruning": Pruning(kind="none")})
    return file.model_copy(update={"sampler": sampler})


def whole_space(source: SpaceSource) -> dict[str, Any]:
    """What a file would hold that says the same, and extends nothing."""
    return _with_extended(source, _where(source))


def _where(source: SpaceSource) -> str:
    return str(source) if isinstance(source, Path) else "the space"


def _read(source: SpaceSource) -> tuple[SpaceFile, str]:
    """The space, and the words that open its errors."""
    return SpaceFile.parse(whole_space(source), _where(source)), _where(source)


def _with_extended(source: SpaceSource, where: str, depth: int = 0) -> dict[str, Any]:
    """The space's own keys, over those of the space that it `extends`."""
    own = read_yaml(source) if isinstance(source, Path) else _as_in_yaml(source)
    if not (named := own.pop("extends", None)):
        return own
    if depth >= MOST_EXTENDED:
        raise InputError(f"{where}: extends: the files form a circle, or a chain of over {depth}")
    folder = source.parent if isinstance(source, Path) else Path()
    base = _with_extended(_extended_file(str(named), folder, where), where, depth + 1)
    merged = base | own
    for section in base.keys() & own.keys() & set(MERGED_SECTIONS):
        if isinstance(base[section], dict) and isinstance(own[section], dict):
            merged[section] = base[section] | own[section]
    if isinstance(search := merged.get("search"), dict):
        dropped = [key for key in base.get("search", ()) if search.get(key) in ("none", None)]
        merged["search"] = {key: each for key, each in search.items() if key not in dropped}
        if "explore" in base and "explore" not in own:
            merged["explore"] = [key for key in listed_keys(base["explore"]) if key not in dropped]
    return merged


def _extended_file(named: str, folder: Path, where: str) -> Path:
    if named.lower().endswith((".yaml", ".yml")):
        return folder / Path(named).expanduser()
    if (spaces := _built_in_spaces()).get(named.lower()) is None:
        raise InputError(
            f"{where}: extends: no built-in space is called {named!r}{suggestion(named, spaces)}. "
            "Give a model's name, neural, or a .yaml file"
        )
    return spaces[named.lower()]


def _as_in_yaml(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_in_yaml(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_as_in_yaml, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def stated_keys(source: SpaceSource, preset: str | None) -> set[str]:
    """The keys to which a space, with this preset, gives a value."""
    file, _ = _read(source)
    return {*file.defaults, *file.presets.get(preset or "", {})}


def stated_sections(source: SpaceSource) -> set[str]:
    return _read(source)[0].model_fields_set


def _check_overrides(kind: type[ModelConfig], file: SpaceFile, where: str) -> None:
    overrides = {"defaults": file.defaults}
    overrides |= {f"presets.{name}": each for name, each in file.presets.items()}
    overrides |= {f"starts.{place}": each for place, each in enumerate(file.starts)}
    for name, study in file.ablations.items():
        overrides[f"ablations.{name}.base"] = study.base
        for variant, changes in study.variants.items():
            overrides[f"ablations.{name}.variants.{variant}"] = study.base | changes
        for key, values in study.crossed.items():
            place = f"ablations.{name}.{'values' if study.curve else 'cross'}"
            if key not in kind.model_fields:
                hint = suggestion(key, kind.model_fields)
                raise InputError(f"{where}: ablations.{name}: unknown key {key!r}{hint}")
            overrides |= {f"{place}.{key}={value}": study.base | {key: value} for value in values}
    for place, changes in overrides.items():
        kind.parse(file.defaults | changes, f"{where}: {place}")


def _typed_search(kind: type[ModelConfig], file: SpaceFile, where: str) -> dict[str, Dimension]:
    """Values in their key's own type, with each key after those that it depends on."""

    def typed(key: str, value: Any, place: str) -> Any:
        return getattr(kind.parse(file.defaults | {key: value}, f"{where}: {place}"), key)

    search = {}
    for key, dimension in file.search.items():
        place = f"search.{key}"
        update: dict[str, Any] = {
            "when": {
                other: [typed(other, value, f"{place}.when") for value in values]
                for other, values in dimension.when.items()
            }
        }
        if dimension.choices:
            update["choices"] = list(dict.fromkeys(typed(key, v, place) for v in dimension.choices))
        else:
            update |= {end: typed(key, getattr(dimension, end), place) for end in ("low", "high")}
            if isinstance(update["low"], bool):
                raise InputError(f"{where}: {place}: give [false, true], not a range")
            if isinstance(update["low"], int) and (dimension.step or 0) % 1:
                raise InputError(f"{where}: {place}: give a whole step, since {key} is whole")
        search[key] = dimension.model_copy(update=update)

    ordered: dict[str, Dimension] = {}
    while waiting := [key for key in search if key not in ordered]:
        ready = [key for key in waiting if not set(search[key].when) & set(waiting)]
        if not ready:
            raise InputError(f"{where}: search.{waiting[0]}: its `when` conditions form a circle")
        ordered |= {key: search[key] for key in ready}
    return ordered


class _Loader(yaml.BaseLoader):
    """Scalars stay text until their key's type is known, so `1e-3` and `no` mean what they say."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark
        if self.check_event(yaml.AliasEvent):
            raise yaml.MarkedYAMLError(problem="aliases are not supported", problem_mark=mark)
        if self.depth >= MAX_DEPTH:
            problem = f"nested deeper than the limit of {MAX_DEPTH} levels"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        # A section whose lines are all commented out is an absent section.
        is_section = SpaceFile.model_fields.__contains__
        return {key: value for key, value in mapping.items() if value != "" or not is_section(key)}


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 1024} KiB")
        document = yaml.load(content, _Loader) or {}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(f"{path}, line {line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML in UTF-8: {str(error).splitlines()[0]}") from None
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold keys with values")
    return document
