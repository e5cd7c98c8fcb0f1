"""What a user asks for, and the earlier experiment that it starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from raysbr.data.options import DataOptions
from raysbr.data.prepare import Frames
from raysbr.models.registry import short_name
from raysbr.planning.options import ExperimentOptions, SpaceGiven
from raysbr.planning.plan import digest
from raysbr.record.schema import Manifest, Trial


@dataclass(frozen=True)
class Entry:
    """A model of a request. In a comparison it is a row, and one model may have several."""

    model: str
    preset: str | None = None
    name: str | None = None
    tune: bool = True
    space: SpaceGiven | None = field(default=None, hash=False)
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def parse(cls, written: str) -> "Entry":
        """Reads MODEL or MODEL:PRESET, where MODEL may be FILE.py:Class."""
        file, mark, rest = written.rpartition(".py:")
        model, _, preset = rest.partition(":")
        return cls(file + mark + model, preset or None)

    @property
    def written(self) -> str:
        return ":".join(filter(None, [self.model, self.preset]))

    @property
    def label(self) -> str:
        return self.name or ":".join(filter(None, [short_name(self.model), self.preset]))

    @property
    def _variant(self) -> str:
        is_plain = self.tune and self.label == short_name(self.model) and not self.preset
        return "" if is_plain else digest([self.preset, self.label, self.tune])

    @property
    def id(self) -> str:
        return "_".join(filter(None, [short_name(self.model), self._variant]))

    @property
    def key(self) -> str:
        return ":".join(filter(None, [self.model, self._variant]))


@dataclass(frozen=True)
class SuitePart:
    suite: str
    data_name: str


@dataclass(frozen=True)
class Request:
    """A sweep, an ablation or a comparison, as the class of its options says."""

    options: ExperimentOptions
    models: Sequence[Entry]  # none, for a stored sweep's own
    data: DataOptions
    command: str = ""
    frames: Frames = field(default_factory=dict)
    part: SuitePart | None = None

    @property
    def model(self) -> str:
        """The one model of a sweep or an ablation."""
        return self.models[0].model


@dataclass(frozen=True)
class Origin:
    """The experiment that `--from` names."""

    manifest: Manifest
    best_first: Sequence[Trial]  # its trials of the request's model
    base: Mapping[str, Any]  # the config around which an ablation varies
