"""A suite's YAML file: data sets, models and studies."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from raysbr.data.options import PATH_KEYS, DataOptions
from raysbr.errors import InputError
from raysbr.experiments.plans import Entry
from raysbr.metrics import DEFAULT_OBJECTIVE
from raysbr.settings import Settings, suggestion
from raysbr.spaces.files import read_yaml
from raysbr.spaces.space import Value

_LISTS = (*PATH_KEYS, "event_types", "domains")
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class SuiteModel(Settings):
    model: str
    preset: str | None = None
    name: str | None = None
    tune: bool = True
    space: str | None = None
    set: dict[str, Value] = {}

    @model_validator(mode="before")
    @classmethod
    def _text_is_a_model(cls, written: Any) -> Any:
        if not isinstance(written, str):
            return written
        entry = Entry.parse(written)
        return {"model": entry.model, "preset": entry.preset}

    def entry(self, root: Path) -> Entry:
        space = root / self.space if self.space else None
        return Entry(_located(self.model, root), self.preset, self.name, self.tune, space, self.set)


class SuiteStudy(Settings):
    model: str
    studies: Names = []  # by default, those that `ablate` runs
    data: Names = []  # by default, all that suit the model
    tuned: bool = True  # around the model's winner on that data set
    origin: str | None = Field(default=None, alias="from")  # the experiment that has the winner
    trials: int = Field(default=0, ge=0)  # of each variant's own search

    @model_validator(mode="after")
    def _has_one_base(self) -> Self:
        if self.origin and not self.tuned:
            raise ValueError("`from` and `tuned: false` each set the base: give one")
        return self

    @property
    def needs_comparison(self) -> bool:
        return self.tuned and not self.origin

    def located(self, root: Path) -> str:
        return _located(self.model, root)


class SuiteFile(Settings):
    data: dict[str, dict[str, Any]] = Field(min_length=1)
    models: list[SuiteModel] = []
    studies: list[SuiteStudy] = []
    trials: int = 10
    seeds: int = 5
    windows: int = 1
    margin: float | None = None
    epochs: int | None = None
    seed: int = 0
    objective: str = DEFAULT_OBJECTIVE
    set: dict[str, Value] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        file = cls.parse(read_yaml(path), str(path))
        if not file.models and not file.studies:
            raise InputError(f"{path}: give models, studies or both")
        for name in (name for study in file.studies for name in study.data):
            if name not in file.data:
                raise InputError(
                    f"{path}: studies: no data set {name!r}{suggestion(name, file.data)}"
                )
        return file

    def options(self, name: str, root: Path) -> DataOptions:
        """A key is a data flag's name, and may be written as one."""
        values = {key.lstrip("-").replace("-", "_"): v for key, v in self.data[name].items()}
        for key in values.keys() & _LISTS:
            values[key] = [values[key]] if isinstance(values[key], str) else values[key]
            if key in PATH_KEYS and isinstance(values[key], list):
                values[key] = [_path(str(each), root) for each in values[key]]
        windows = {} if "test_data" in values else {"windows": self.windows}
        return DataOptions.parse(windows | values, f"the data set {name!r}")


def _path(written: str, root: Path) -> str:
    return written if "://" in written else str(root / Path(written).expanduser())


def _located(model: str, root: Path) -> str:
    return _path(model, root) if ".py:" in model else model
