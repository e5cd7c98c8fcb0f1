"""Checks a request here where that is possible, sends what the head lacks, and starts its job."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from raysbr.data.options import PATH_KEYS, DataOptions
from raysbr.data.reading.files import find_parts
from raysbr.errors import InputError
from raysbr.experiments.preparing import prepare_job, resolved
from raysbr.experiments.suites import Suite
from raysbr.planning.request import Request
from raysbr.record.copying import Lineage, take_snapshot
from raysbr.record.experiment import check_name, parts_of, read_manifest
from raysbr.record.folder import Folder, local_folder
from raysbr.record.lock import live_driver
from raysbr.remote.connection import Connection
from raysbr.remote.following import Follower, RemoteJob
from raysbr.remote.packing import pack_request, pack_suite
from raysbr.remote.parcel import Parcel
from raysbr.remote.sent_files import Outbox

PLACES = {"name", "cluster", "out", "address", "tracking_uri"}  # options that only say where


class Submission:
    def __init__(self, head: Connection, out: str, follower: Follower) -> None:
        self.head, self.out, self.follower = head, out, follower
        self.home = Folder.at(out)

    def of_request(self, request: Request) -> RemoteJob:
        options = request.options
        if not isinstance(getattr(options, "sampler", None), str | None):
            raise InputError("a sampler cannot be sent to a cluster as an object. Give its name")
        only_names_it = not (request.models or request.data.model_fields_set)
        only_names_it &= options.model_fields_set <= PLACES
        request = replace(request, models=[resolved(entry, request) for entry in request.models])
        name = options.name and check_name(options.name)
        origins = list(filter(None, [getattr(options, "from_sweep", None)]))
        if is_checked := self._can_check(request, origins):
            job = prepare_job(request)
            # The files that it inherits from a record go along, too.
            paths = {key: getattr(job.request.data, key) for key in PATH_KEYS}
            data = request.data.model_copy(update={k: v for k, v in paths.items() if v})
            name, request = job.name, replace(request, data=data)
        outbox = self._outbox()
        parcel = pack_request(request, outbox)
        self._send(outbox, name, origins)
        if not is_checked:
            name = self.head.call("check", parcel=parcel.model_dump(mode="json"))
        return self._start(parcel, str(name), only_names_it)

    def of_suite(self, suite: Suite) -> RemoteJob:
        origins = [study.origin for study in suite.file.studies if study.origin]
        is_local = all(_is_here(suite.file.options(name, suite.root)) for name in suite.file.data)
        if is_local and all(read_manifest(self.home / origin) for origin in origins):
            suite.first_jobs()
        outbox = self._outbox()
        parcel = pack_suite(suite, outbox)
        self._send(outbox, suite.name, origins)
        return self._start(parcel, suite.name)

    def _can_check(self, request: Request, origins: Sequence[str]) -> bool:
        """Not if that needs data in S3, or a record or its data that only the cluster has."""
        has_data = bool(request.data.data or request.frames.get("data"))
        needed = list(origins)
        if request.options.name and not (request.models and has_data):
            needed.append(request.options.name)
        for name in needed:
            manifest = read_manifest(self.home / name)
            lacks_data = manifest and not _is_here(DataOptions().over(manifest.data.options))
            is_lacking = manifest is None or (lacks_data and not has_data)
            if is_lacking and name in self.head.call("names"):
                return False
        return not any("://" in path for path in _paths(request.data))

    def _outbox(self) -> Outbox:
        if mismatch := self.head.mismatch():
            raise InputError(mismatch)
        return Outbox(self.head.places["cache"])

    def _send(self, outbox: Outbox, name: str | None, origins: Sequence[str]) -> None:
        own = parts_of(self.home, name) if name else []
        records = self._ahead_of_the_head(own, origins) if self.home.is_local else []
        lacking = self.head.call("lacks", links=outbox.links)
        remote = self.head.call("scratch")
        if lacking or records:
            (cache := local_folder(self.out) / "cache").mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="transfer-", dir=cache) as scratch:
                size = outbox.stage(lacking, Path(scratch, "contents"))
                for each in records:
                    take_snapshot(self.home / each, Folder.at(scratch) / "records" / each)
                what = " and ".join(
                    ([f"{size / 1e6:,.2f} MB of files"] if lacking else []) + records
                )
                self.follower.line(f"Sending {what} to the cluster.")
                self.head.transfer(scratch, remote, down=False)
        self.head.call("take_in", scratch=remote, links=outbox.links)

    def _ahead_of_the_head(self, own: Sequence[str], origins: Sequence[str]) -> list[str]:
        """The records that must be sent. It refuses now what a fetch would refuse at the end."""
        if running := next((name for name in own if live_driver(self.home / name)), None):
            raise InputError(f"{running} is running on this machine. Stop it first")
        found = {name: Lineage.of(self.home / name) for name in [*own, *origins]}
        here = {name: each for name, each in found.items() if each}
        theirs, ahead = self.head.call("lineages", names=list(here)), []
        for name, ours in here.items():
            there = Lineage.model_validate(theirs[name]) if name in theirs else None
            if there and there.uid != ours.uid:
                cause = "are different experiments"
            elif there and ours.epochs <= there.epochs:
                continue
            elif there and not there.epochs <= ours.epochs:
                cause = "each have trials that the other lacks"
            else:
                ahead.append(name)
                continue
            raise InputError(
                f"{self.home / name} and the cluster's {name} {cause}. Move the local one away, "
                "or give another --name or --out"
            )
        return ahead

    def _start(self, parcel: Parcel, name: str, joins_any: bool = False) -> RemoteJob:
        parcel.options["name"] = name
        started = self.head.call(
            "start", parcel=parcel.model_dump(mode="json"), joins_any=joins_any
        )
        verb = "runs as" if started["is_new"] else "is already running as"
        self.follower.line(f"{name} {verb} the job {started['job']} on {self.head.file}.")
        return RemoteJob(self.head, name, started["job"])


def _paths(data: DataOptions) -> Iterable[str]:
    return (path for key in PATH_KEYS for path in getattr(data, key))


def _is_here(data: DataOptions) -> bool:
    try:
        return all("://" not in path and find_parts(path) for path in _paths(data))
    except InputError:
        return False
