"""Reads and writes the folder of a sweep, an ablation or a comparison."""

import io
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raysbr.errors import InputError
from raysbr.record.folder import PARTIAL, Folder
from raysbr.record.migrations import migrate_manifest, migrate_trial
from raysbr.record.schema import Heartbeat, Manifest, Trial
from raysbr.record.stored import Json, Stored, parse_stored
from raysbr.settings import suggestion

MANIFEST, HEARTBEAT, STOP = "experiment.json", "driver.json", "stop"
RESERVED_NAMES = ("cache", "mlflow")


def check_name(name: str) -> str:
    if not re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,99}", name) or name in RESERVED_NAMES:
        raise InputError(
            f"{name!r} cannot be a name. It becomes a folder: use up to 100 characters, with no "
            f"slash or leading dot, other than {' and '.join(RESERVED_NAMES)}"
        )
    return name


def experiment_names(out: Folder) -> list[str]:
    return [name for name in out.names() if out.has(f"{name}/{MANIFEST}")]


def ranked(trials: Iterable[Trial], objective: str) -> list[Trial]:
    """Trials that ended with a validation result, best first. Of equals, the earlier."""
    scored = [t for t in trials if t.status in ("completed", "pruned") and t.refits is None]
    return sorted(scored, key=lambda trial: (-max(trial.curve(objective)), trial.id))


class Experiment:
    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self.checkpoints = folder / "checkpoints"
        self.trials: dict[str, Trial] = {}
        files, migrate = folder / "trials", partial(migrate_trial, manifest)
        for name in files.names():
            if name.endswith(".json") and (trial := _load(files, name, Trial, migrate)):
                self.trials[trial.id] = trial

    @classmethod
    def open(cls, out: Folder, name: str) -> "Experiment":
        manifest = read_manifest(out / name)
        if manifest is None:
            hint = suggestion(name, experiment_names(out))
            raise InputError(f"{out} holds no {name!r}{hint}. `raysbr status` lists what it holds")
        return cls(out / name, manifest)

    def save_manifest(self) -> None:
        self.folder.write(MANIFEST, self.manifest.model_dump_json(indent=1))

    def save(self, trial: Trial) -> None:
        self.folder.write(f"trials/{trial.id}.json", trial.model_dump_json(indent=1))
        self.trials[trial.id] = trial
        if trial.status != "running":
            self.checkpoints.remove(checkpoint_name(trial.id))

    def tidy(self) -> None:
        """Remove what a killed process left behind. Only the driver may call it."""
        needed = {checkpoint_name(t.id) for t in self.trials.values() if t.status == "running"}
        for name in set(self.checkpoints.names()) - needed:
            self.checkpoints.remove(name)
        for folder in (self.folder, self.folder / "trials", self.folder / "cases"):
            for name in folder.names():
                if name.endswith(PARTIAL):
                    folder.remove(name)

    def search_trials(self, search: str | None = None) -> list[Trial]:
        """The trials of one search, or of all but the baselines, without refits."""
        ids = {search} if search else {each.id for each in self.manifest.searches}
        return [t for t in self.trials.values() if t.refits is None and t.search in ids]

    def winner(self, search: str) -> Trial | None:
        return next(iter(ranked(self.search_trials(search), self.manifest.objective)), None)

    def tested_refits(self, search: str) -> list[Trial]:
        """The tested refits of the search's winner."""
        winner = self.winner(search)
        return [t for t in self.trials.values() if winner and t.refits == winner.id and t.test]

    def saved_refit(self, tested: bool = False, winner: Trial | None = None) -> Trial | None:
        """The refit that saved the delivered model, or the tested one. By default, the newest."""
        delivers = not tested and any(each.delivered_fold for each in self.manifest.searches)
        saved = [
            trial
            for trial in self.trials.values()
            if trial.saves_model and trial.status == "completed"
            if winner is None or trial.refits == winner.id
        ]
        wanted = [trial for trial in saved if bool(trial.fold.scored) != delivers]
        # While a sweep is being extended, the model that it had before still serves.
        usable = wanted or (saved if delivers and winner is None else [])
        return max(usable, key=lambda trial: trial.ended or 0, default=None)

    def cases(self, refit: Trial) -> dict[str, NDArray[Any]]:
        content = self.folder.read(f"cases/{refit.id}.npz")
        if content is None:
            raise InputError(f"{self.folder}/cases/{refit.id}.npz is missing")
        return dict(np.load(io.BytesIO(content), allow_pickle=False))


def checkpoint_name(trial_id: str) -> str:
    return f"{trial_id}.safetensors"


def model_folder(folder: Folder, refit: Trial) -> Folder:
    return folder / "models" / refit.id


def write_cases(folder: Folder, refit: Trial, table: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **table)
    folder.write(f"cases/{refit.id}.npz", buffer.getvalue())


def read_manifest(folder: Folder) -> Manifest | None:
    return _load(folder, MANIFEST, Manifest, migrate_manifest)


def read_heartbeat(folder: Folder) -> Heartbeat | None:
    return _load(folder, HEARTBEAT, Heartbeat)


def _load(
    folder: Folder, name: str, kind: type[Stored], migrate: Callable[[Json], Json] = dict
) -> Stored | None:
    content = folder.read(name)
    return None if content is None else parse_stored(content, kind, str(folder / name), migrate)
