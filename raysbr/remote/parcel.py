"""A command as it travels to the head, where all of its paths are the head's."""

import hashlib
from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel

from raysbr.data.options import DataOptions
from raysbr.models.plugins import Plugin
from raysbr.models.registry import register
from raysbr.options.declaration import from_environment
from raysbr.planning.options import (
    AblationOptions,
    ComparisonOptions,
    ExperimentOptions,
    RunOptions,
    SuiteOptions,
    SweepOptions,
)
from raysbr.planning.request import Entry, Request

Kind = Literal["sweep", "ablation", "comparison", "suite"]
OPTIONS: Mapping[Kind, type[RunOptions]] = {
    "sweep": SweepOptions,
    "ablation": AblationOptions,
    "comparison": ComparisonOptions,
    "suite": SuiteOptions,
}


class Parcel(BaseModel):
    kind: Kind
    options: dict[str, Any]  # those that were given
    command: str
    plugins: list[Plugin]
    models: list[tuple[str, str | None]] = []  # each with its preset
    data: dict[str, Any] = {}
    frames: dict[str, list[str]] = {}  # Parquet files
    suite_file: str = ""

    @property
    def name(self) -> str:
        return str(self.options["name"])

    @property
    def digest(self) -> str:
        """Equal for commands that differ only in how they are shown."""
        shown = {"command": True, "options": {"cluster"}}
        return hashlib.sha256(self.model_dump_json(exclude=shown).encode()).hexdigest()  # type: ignore[arg-type]

    def unpack_options(self) -> RunOptions:
        """Runs the code of the user's models. The head's variables fill in what was not given."""
        for plugin in self.plugins:
            register(plugin)
        kind = OPTIONS[self.kind]
        return kind.parse(from_environment(kind) | self.options, kind.where)

    def unpack_request(self) -> Request:
        options = self.unpack_options()
        assert isinstance(options, ExperimentOptions)
        return Request(
            options,
            [Entry(model, preset) for model, preset in self.models],
            DataOptions.parse(self.data, DataOptions.where),
            self.command,
            {side: list(map(pd.read_parquet, files)) for side, files in self.frames.items()},
        )
