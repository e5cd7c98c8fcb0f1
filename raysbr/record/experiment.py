"""Reads and writes the folder of a sweep, an ablation or a comparison."""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raysbr.errors import DamagedError, InputError
from raysbr.metrics import View
from raysbr.record.folder import Folder, is_partial
from raysbr.record.migrations import format_1, format_2
from raysbr.record.schema import FINALISTS, Backup, Heartbeat, Manifest, Role, Trial
from raysbr.record.stored import Migration, Stored, parse_stored
from raysbr.settings import suggestion

MANIFEST, BACKUP, RESULT = "experiment.json", "backup.json", "result.json"
SUITE_RESULT = "suite.json"
HEARTBEAT, STOP, LOCK = "driver.json", "stop", "lock"
RESERVED_NAMES = ("cache", "mlflow")
REPAIR = "The command that began it trains again what is lost"
# Tells a trial's files from a user's, even where the file itself is damaged.
_TRIAL_ID = r"(?P<search>.+)-\d{4,}(-ensemble)?(-refit\d+(-window\d+)?|-delivered)?(-member\d+)?"


def check_name(name: str) -> str:
    if not re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,99}", name) or name in RESERVED_NAMES:
        raise InputError(
            f"{name!r} cannot be a name. It becomes a folder: use up to 100 characters, with no "
            f"slash or leading dot, other than {' and '.join(RESERVED_NAMES)}"
        )
    return name


def experiment_names(out: Folder) -> list[str]:
    marks = (MANIFEST, BACKUP, HEARTBEAT)
    return [name for name in out.names() if any(out.has(f"{name}/{mark}") for mark in marks)]


def parts_of(out: Folder, name: str) -> list[str]:
    """The experiments that a name stands for: itself, or a suite's parts."""
    found = []
    for each in out.names():
        if each == name or each.startswith(f"{name}-"):
            with suppress(InputError):  # Whoever opens it by its name is told what is wrong.
                manifest = read_manifest(out / each)
                if manifest and name in (each, manifest.suite):
                    found.append(each)
    return found


def ranked(trials: Iterable[Trial], objective: str) -> list[Trial]:
    """Trials that ended with a validation result, best first. Of equals, the earlier.

    An ensemble that was kept comes first, and those that cannot win come last.
    """
    scored = [t for t in trials if t.status in ("completed", "pruned") and not t.is_final_fit]
    scored.sort(key=lambda trial: (-max(trial.curve(objective)), trial.id))
    single = [trial for trial in scored if trial.role == Role.SEARCH and not trial.barred]

    def on_all_cases(trial: Trial) -> float:
        metrics = trial.confirmed(objective)
        return metrics[objective] if metrics else -1.0

    return [
        *(trial for trial in scored if trial.role == Role.ENSEMBLE and not trial.barred),
        *sorted(single[:FINALISTS], key=on_all_cases, reverse=True),
        *single[FINALISTS:],
        *(trial for trial in scored if trial.barred),
    ]


def by_outcome(trials: Iterable[Trial], objective: str) -> list[Trial]:
    """The best trial, the completed ones, and then the pruned ones by how far they came.

    A pruned trial's score is not final, so it is ranked only against others of its epoch.
    """
    ordered = ranked(trials, objective)

    def place(trial: Trial) -> tuple[bool, float]:
        return bool(trial.barred), -len(trial.epochs) if trial.status == "pruned" else -math.inf

    return ordered[:1] + sorted(ordered[1:], key=place)


def best_of(trials: Iterable[Trial], objective: str) -> Trial | None:
    return next((trial for trial in ranked(trials, objective) if not trial.barred), None)


def trial_id(search: str, number: int) -> str:
    return f"{search}-{number:04d}"


class Experiment:
    def __init__(
        self, folder: Folder, manifest: Manifest, confirm_lock: Callable[[], None] = lambda: None
    ) -> None:
        """`confirm_lock` is called before each change, and raises if another driver took over."""
        self.folder, self.manifest = folder, manifest
        self.checkpoints = folder / "checkpoints"
        self.trials: dict[str, Trial] = {}
        self.lost: dict[str, str] = {}  # for each trial whose file is unusable, the cause
        self.restored: list[str] = []  # notes on the files that were read from the backup
        self.view = View()  # of the command that opened it
        self.confirm_lock = confirm_lock
        self._read_trials()

    @classmethod
    def open(cls, out: Folder, name: str) -> "Experiment":
        manifest = read_manifest(out / name)
        if manifest is None and (out / name / "trials").names():
            raise DamagedError(f"{out / name / MANIFEST} is missing, and so is {BACKUP}")
        if manifest is None:
            hint = suggestion(name, experiment_names(out))
            raise InputError(f"{out} holds no {name!r}{hint}. `raysbr status` lists what it holds")
        return cls(out / name, manifest)

    def _read_trials(self) -> None:
        files = self.folder / "trials"
        migrations = [partial(step.trial, self.manifest) for step in (format_1, format_2)]
        for name in files.names():
            if key := self._own_id(name, ".json"):
                try:
                    if trial := _load(files, name, Trial, migrations):
                        self._hold(trial)
                except DamagedError as error:
                    self.lost[key] = str(error)
        backup = _read_backup(self.folder)
        for trial in backup.trials if backup and backup.manifest.uid == self.manifest.uid else []:
            if trial.id not in self.trials:
                self._hold(trial)
                self.restored.append(f"trials/{trial.id}.json was lost, and read from {BACKUP}.")
        self.trials = dict(sorted(self.trials.items(), key=lambda pair: _in_order(pair[1])))
        for key in self._implied_ids() - self.trials.keys():
            self.lost.setdefault(key, f"{files / key}.json is missing")

    def _hold(self, trial: Trial) -> None:
        trial.experiment = self.folder.name
        self.trials[trial.id] = trial
        self.lost.pop(trial.id, None)

    def _implied_ids(self) -> set[str]:
        """The trials that must exist, by the numbers of others and by the files that they left."""
        ids = {trial.parent for trial in self.trials.values() if trial.parent}
        for search in self.manifest.all_searches:
            numbers = [trial.number for trial in self.search_trials(search.id)]
            ids |= {trial_id(search.id, n) for n in range(max(numbers, default=0))}
        scored = (self._own_id(name, ".npz") for name in (self.folder / "cases").names())
        return ids | set(filter(None, scored))

    def _own_id(self, name: str, suffix: str) -> str | None:
        """The trial that a file belongs to, if this experiment could have written it."""
        found = re.fullmatch(_TRIAL_ID + re.escape(suffix), name)
        ours = found and any(found["search"] == each.id for each in self.manifest.all_searches)
        return name.removesuffix(suffix) if ours else None

    @property
    def metric(self) -> str:
        """The one that test results and verdicts are on."""
        return self.view.metric or self.manifest.objective

    def require_whole(self) -> None:
        """A result from the trials that are left would pass for the experiment's."""
        if self.lost:
            raise DamagedError(f"{'. '.join(list(self.lost.values())[:3])}. {REPAIR}")

    def save_manifest(self) -> None:
        self.confirm_lock()
        self.folder.write(MANIFEST, self.manifest.model_dump_json(indent=1))
        ended = [trial for trial in self.trials.values() if trial.status != "running"]
        self.folder.write(BACKUP, Backup(manifest=self.manifest, trials=ended).model_dump_json())

    def save(self, trial: Trial) -> None:
        self.confirm_lock()
        self.folder.write(f"trials/{trial.id}.json", trial.model_dump_json(indent=1))
        self._hold(trial)
        if trial.status != "running":
            self.checkpoints.remove(checkpoint_name(trial.id))

    def forget(self, key: str) -> None:
        """Removes a trial and its files, so that it is run again if it is still needed."""
        self.confirm_lock()
        self.trials.pop(key, None)
        self.lost.pop(key, None)
        self.checkpoints.remove(checkpoint_name(key))
        for name in (f"cases/{key}.npz", f"trials/{key}.json"):
            self.folder.remove(name)

    def tidy(self) -> None:
        """Remove what a killed process left behind. Only the driver may call it."""
        running = {trial.id for trial in self.trials.values() if trial.status == "running"}
        for name in self.checkpoints.names():
            if self._own_id(name, ".safetensors") not in (None, *running):
                self.checkpoints.remove(name)
        for folder in (
            self.folder,
            self.checkpoints,
            self.folder / "trials",
            self.folder / "cases",
        ):
            for name in filter(is_partial, folder.names()):
                folder.remove(name)

    def search_trials(self, search: str | None = None) -> list[Trial]:
        """The trials of one search, or of all but the baselines, without refits and ensembles."""
        ids = {search} if search else {each.id for each in self.manifest.searches}
        return [t for t in self.trials.values() if t.role == Role.SEARCH and t.search in ids]

    def standings(self) -> list[Trial]:
        """The searches' trials in the order of `by_outcome`, and then those without a result."""
        tried = self.search_trials()
        without_result = [trial for trial in tried if trial.status in ("failed", "running")]
        return by_outcome(tried, self.manifest.objective) + without_result

    def ensembles(self, search: str) -> list[Trial]:
        """A search's ensembles, oldest first. A sweep that is extended chooses another."""
        return [
            trial
            for trial in self.trials.values()
            if trial.role == Role.ENSEMBLE and trial.search == search
        ]

    def winner(self, search: str) -> Trial | None:
        if plan := next(
            (p for p in self.manifest.baselines if p.id == search and p.tried_in), None
        ):
            first = next(
                (t for t in self.search_trials(plan.tried_in) if t.model == plan.model), None
            )
            return first if first and first.status == "completed" else None
        return best_of(self.search_trials(search) + self.ensembles(search), self.manifest.objective)

    def tested_refits(self, search: str) -> list[Trial]:
        """The tested refits of the search's winner."""
        winner = self.winner(search)
        tested = [trial for trial in self.trials.values() if trial.search == search and trial.test]
        return [trial for trial in tested if winner and trial.parent == winner.id]

    def saved_refit(self, tested: bool = False, winner: Trial | None = None) -> Trial | None:
        """The refit that saved the delivered model, or the tested one. By default, the newest."""
        if lost := sorted(self.lost.keys() & (self.folder / "models").names()):
            raise DamagedError(f"{self.lost[lost[0]]}. {REPAIR}")
        delivers = not tested and any(each.delivered_fold for each in self.manifest.searches)
        saved = [
            trial
            for trial in self.trials.values()
            if trial.saves_model and trial.status == "completed"
            if winner is None or trial.parent == winner.id
        ]
        # The delivered model is checked against the tested one, and so waits for it.
        checked = {trial.parent for trial in saved if trial.role == Role.TESTED}
        saved = [trial for trial in saved if trial.parent in checked or not trial.fit_check]
        wanted = [trial for trial in saved if (trial.role == Role.DELIVERED) == delivers]
        # While a sweep is being extended, the model that it had before still serves.
        usable = wanted or (saved if delivers and winner is None else [])
        return max(usable, key=lambda trial: trial.ended or 0, default=None)

    def cases(self, refit: Trial) -> dict[str, NDArray[Any]]:
        name = f"cases/{refit.id}.npz"
        if (content := self.folder.read(name)) is None:
            raise DamagedError(f"{self.folder / name} is missing. {REPAIR}")
        try:
            return dict(np.load(io.BytesIO(content), allow_pickle=False))
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError):
            raise DamagedError(f"{self.folder / name} is damaged. {REPAIR}") from None


def _in_order(trial: Trial) -> tuple[str, int, str]:
    return trial.search, trial.number, trial.id


def checkpoint_name(trial_id: str) -> str:
    return f"{trial_id}.safetensors"


def model_folder(folder: Folder, refit: Trial) -> Folder:
    return folder / "models" / refit.id


def kept_folder(folder: Folder, trial_id: str) -> Folder:
    """Of a model that an ensemble may need. Where it is missing, it is trained again."""
    return folder / "members" / trial_id


def member_id(refit: str, place: int) -> str:
    return f"{refit}-member{place}"


def write_cases(folder: Folder, refit: Trial, table: Mapping[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **table)
    folder.write(f"cases/{refit.id}.npz", buffer.getvalue())


def read_manifest(folder: Folder) -> Manifest | None:
    try:
        manifest = _load(folder, MANIFEST, Manifest, [format_1.manifest, format_2.manifest])
    except DamagedError:
        if (manifest := _manifest_from_backup(folder)) is None:
            raise
    return manifest or _manifest_from_backup(folder)


def is_lasting(name: str) -> bool:
    """Whether a file is more than a driver's sign of life, or what an interrupted write left."""
    return name not in (HEARTBEAT, STOP, LOCK) and not is_partial(name.rpartition("/")[2])


def refuse_foreign(folder: Folder) -> None:
    """A new experiment takes only a folder that holds nothing, or what a killed start left."""
    foreign = list(filter(is_lasting, folder.names()))
    if foreign and read_manifest(folder) is None:
        raise InputError(
            f"{folder} holds {foreign[0]!r} but no {MANIFEST}, so it is not an experiment that can "
            "be continued. Give another --name"
        )


def read_heartbeat(folder: Folder) -> Heartbeat | None:
    with suppress(DamagedError):
        return _load(folder, HEARTBEAT, Heartbeat)
    return None


def _manifest_from_backup(folder: Folder) -> Manifest | None:
    if (backup := _read_backup(folder)) is None:
        return None
    backup.manifest.notes.append(f"{MANIFEST} was lost, and read from {BACKUP}.")
    return backup.manifest


def _read_backup(folder: Folder) -> Backup | None:
    with suppress(DamagedError):
        return _load(folder, BACKUP, Backup, [dict, format_2.backup])  # Format 1 had none.
    return None


def _load(
    folder: Folder, name: str, kind: type[Stored], migrations: Sequence[Migration] = ()
) -> Stored | None:
    content = folder.read(name)
    return None if content is None else parse_stored(content, kind, str(folder / name), migrations)
