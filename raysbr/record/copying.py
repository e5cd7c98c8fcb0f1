"""Copies an experiment's folder to another place, and never over work that only that place has."""

from typing import Self

from pydantic import BaseModel

from raysbr.errors import InputError
from raysbr.record.experiment import (
    BACKUP,
    HEARTBEAT,
    MANIFEST,
    SUITE_RESULT,
    Experiment,
    is_lasting,
    read_heartbeat,
    read_manifest,
)
from raysbr.record.folder import Folder
from raysbr.record.lock import DriverLock


class Lineage(BaseModel):
    """Tells two copies of one experiment from two experiments, and which copy is ahead."""

    uid: str
    epochs: set[tuple[str, float]]  # each one's trial, and when it ended

    @classmethod
    def of(cls, folder: Folder) -> Self | None:
        if (manifest := read_manifest(folder)) is None:
            return None
        trials = Experiment(folder, manifest).trials.values()
        return cls(uid=manifest.uid, epochs={(t.id, e.ended) for t in trials for e in t.epochs})


def obstacle(source: Folder, target: Folder) -> str | None:
    """Why a copy of `source`, which may be a suite's own folder, must not go to `target`."""
    held = any(map(is_lasting, target.names()))
    if not held or (source.has(SUITE_RESULT) and target.has(SUITE_RESULT)):
        return None
    theirs, ours = Lineage.of(source), Lineage.of(target)
    if not (theirs and ours and theirs.uid == ours.uid):
        return "holds something else of that name"
    return None if ours.epochs <= theirs.epochs else "holds newer work"


def take_snapshot(source: Folder, target: Folder) -> None:
    """A driver may be writing. What a copied trial refers to is there when it is copied after."""
    _copy(source, target, [name for name in source.files() if _is_index(name)])
    _copy(source, target, [name for name in source.files() if not _is_index(name)])
    _copy_heartbeat(source, target)


def install(snapshot: Folder, target: Folder) -> None:
    """If it is interrupted, the target is still a copy that the next call completes."""
    _refuse_obstacle(snapshot, target)  # before the lock leaves its files in a stranger's folder
    if snapshot.has(SUITE_RESULT):
        _copy(snapshot, target, [SUITE_RESULT, *snapshot.files()])
        return
    with DriverLock(target, trains=False):
        _refuse_obstacle(snapshot, target)
        _copy(snapshot, target, [MANIFEST, *sorted(snapshot.files(), key=_is_index)])
        Experiment.open(target.parent, target.name).tidy()
    _copy_heartbeat(snapshot, target)


def _refuse_obstacle(source: Folder, target: Folder) -> None:
    if found := obstacle(source, target):
        raise InputError(f"{target} {found}, so it is not replaced")


def _is_index(name: str) -> bool:
    return name in (MANIFEST, BACKUP) or name.startswith("trials/")


def _copy(source: Folder, target: Folder, names: list[str]) -> None:
    for name in dict.fromkeys(names):
        if is_lasting(name) and (content := source.read(name)) is not None:
            target.write(name, content)


def _copy_heartbeat(source: Folder, target: Folder) -> None:
    """The copy keeps the hours that were spent, and has no driver."""
    if beat := read_heartbeat(source):
        idle = beat.model_copy(update={"active": False, "activity": None})
        target.write(HEARTBEAT, idle.model_dump_json())
