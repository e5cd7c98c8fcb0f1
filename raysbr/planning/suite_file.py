"""A suite's YAML file: data sets, models and studies."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from raysbr.data.options import PATH_KEYS, DataOptions
from raysbr.errors import InputError
from raysbr.options.declaration import declared
from raysbr.planning.options import ComparisonBudget, TrainingOptions
from raysbr.planning.request import Entry
from raysbr.settings import Settings, suggestion
from raysbr.spaces.files import read_yaml
from raysbr.spaces.space import Value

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


class SuiteFile(ComparisonBudget, TrainingOptions):
    data: dict[str, dict[str, Any]] = Field(min_length=1)
    models: list[SuiteModel] = []
    studies: list[SuiteStudy] = []
    windows: int = 1
    settings: dict[str, Value] = Field(default={}, alias="set")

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
        keys = {_as_key(each.flag): key for key, each in declared(DataOptions).items()}
        values = {keys.get(_as_key(k), _as_key(k)): v for k, v in self.data[name].items()}
        for key in values.keys() & PATH_KEYS:
            paths = values[key] if isinstance(values[key], list) else [values[key]]
            values[key] = [_path(str(each), root) for each in paths]
        windows = {} if "test_data" in values else {"windows": self.windows}
        return DataOptions.parse(windows | values, f"the data set {name!r}")


def _as_key(written: str) -> str:
    return written.lstrip("-").replace("-", "_")


def _path(written: str, root: Path) -> str:
    return written if "://" in written else str(root / Path(written).expanduser())


def _located(model: str, root: Path) -> str:
    return _path(model, root) if ".py:" in model else model
