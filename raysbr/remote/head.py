"""What the head does for a client. Each public method is a call, whose values are JSON."""

import json
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from raysbr.errors import InputError, RunError
from raysbr.execution.ray_jobs import RayJob, RayJobs
from raysbr.experiments.preparing import prepare_job
from raysbr.experiments.watching import activity_lines
from raysbr.planning.plan import digest
from raysbr.record.copying import Lineage, install, take_snapshot
from raysbr.record.experiment import (
    SUITE_RESULT,
    Experiment,
    check_name,
    experiment_names,
    parts_of,
    read_heartbeat,
)
from raysbr.record.folder import Folder, local_folder, results_folder
from raysbr.remote.parcel import Parcel
from raysbr.remote.sent_files import Inbox, Links
from raysbr.tracking.store import Store
from raysbr.tracking.views import view_links

PARCEL, RESULT = "parcel.json", "result.json"  # in a job's folder
NAME, DIGEST, FOLDER, COMMAND = (f"raysbr.{key}" for key in ("name", "digest", "folder", "command"))


class Head:
    def __init__(
        self, module: str, run_command: Callable[[list[str]], tuple[int, str, str]]
    ) -> None:
        """`module` runs a job from its folder, and `run_command` a `raysbr` command's words."""
        self._module, self._run_command = module, run_command
        self._results = results_folder(None)
        self._out, self._cache = Folder.at(self._results), local_folder(self._results) / "cache"
        self._scratch: list[str] = []

    def places(self) -> dict[str, str]:
        return {"out": str(self._out), "cache": str(self._cache)}

    def names(self) -> list[str]:
        return experiment_names(self._out)

    def command(self, words: list[str], name: str | None) -> tuple[int, str, str]:
        self._await_start(name)
        return self._run_command(words)

    def activity(self, name: str | None) -> list[str]:
        return activity_lines(self._out, name) or self._await_start(name)

    def lineages(self, names: list[str]) -> dict[str, Any]:
        found = {name: Lineage.of(self._out / name) for name in names}
        return {name: each.model_dump(mode="json") for name, each in found.items() if each}

    def lacks(self, links: Links) -> list[str]:
        return Inbox(self._cache).lacks(links)

    def scratch(self) -> str:
        """A folder for one transfer, which goes when the client does."""
        self._cache.mkdir(parents=True, exist_ok=True)
        self._scratch.append(tempfile.mkdtemp(prefix="transfer-", dir=self._cache))
        return self._scratch[-1]

    def take_in(self, scratch: str, links: Links) -> None:
        Inbox(self._cache).take_in(Path(scratch, "contents"), links)
        records = Folder.at(scratch) / "records"
        for name in records.names():
            install(records / name, self._out / name)

    def check(self, parcel: dict[str, Any]) -> str:
        """Plans the request, as its job will, and returns the experiment's name."""
        return prepare_job(self._parcel(parcel).unpack_request()).name

    def start(self, parcel: dict[str, Any], joins_any: bool) -> dict[str, Any]:
        """Starts the parcel's job, unless it is running. `joins_any` takes any job of its name."""
        sent = self._parcel(parcel)
        jobs = self._jobs_of(sent.name)
        if is_new := not any(job.is_active for job in jobs):
            # Two clients that come at once choose one id, and Ray lets only one have it.
            job_id = f"raysbr-{digest(self._label(sent.name))}-{len(jobs) + 1}"
            is_new = self._submit(job_id, sent)
            jobs = [self._jobs.get(job_id)]
        job = next((each for each in jobs if each.is_active), jobs[-1])
        if not joins_any and job.labels.get(DIGEST) != sent.digest:
            raise InputError(
                f"{sent.name} is running with other files or options "
                f"({job.labels.get(COMMAND, job.id)}). Wait for its end, or stop it first"
            )
        return {"job": job.id, "is_new": is_new}

    def newest_job(self, name: str) -> str:
        if not (jobs := self._jobs_of(name)):
            self._experiments(name)
            raise InputError(f"no job has run {name} since the cluster was started")
        return jobs[-1].id

    def poll(self, job: str, name: str, offset: int) -> dict[str, Any]:
        """The job's state, and what it has printed beyond `offset`."""
        state = self._jobs.get(job)  # first, so that an ended job's output is whole
        return {
            "is_active": state.is_active,
            "was_stopped": state.was_stopped,
            "exit_code": state.exit_code,
            "message": state.message,
            "output": self._jobs.output(job)[offset:],
            "activity": activity_lines(self._out, name) if state.is_active else [],
        }

    def result(self, job: str) -> str:
        if (folder := self._jobs.get(job).labels.get(FOLDER)) is None:
            raise RunError(f"the job {job} was submitted by hand. `raysbr fetch` has its results")
        return Path(folder, RESULT).read_text()

    def snapshot(self, name: str) -> str:
        """A folder with a copy of the experiment, or of the suite and its parts."""
        self._await_start(name)
        names, scratch = self._experiments(name), self.scratch()
        for each in names + ([name] if (self._out / name).has(SUITE_RESULT) else []):
            take_snapshot(self._out / each, Folder.at(scratch) / each)
        return scratch

    def views(self, name: str | None, port: int) -> dict[str, Any]:
        """MLflow's address and the experiment's links, if the head's UI is brought to this port."""
        self._await_start(name)
        names = self._experiments(name) if name else []
        manifests = [Experiment.open(self._out, each).manifest for each in names]
        uri = manifests[0].tracking_uri if manifests else os.environ.get("MLFLOW_TRACKING_URI")
        store = Store.choose(uri, self._results)
        links: dict[str, str] = {}
        address = store.ui_address(port)
        if manifests and (experiment_id := store.experiment_with_views(manifests[0].tracked_as)):
            for manifest in manifests:
                links |= view_links(manifest, address, experiment_id)
        return {"address": address, "links": links, "is_server": store.is_server}

    def close(self) -> None:
        for folder in self._scratch:
            shutil.rmtree(folder, ignore_errors=True)

    @cached_property
    def _jobs(self) -> RayJobs:
        return RayJobs()

    def _jobs_of(self, name: str) -> list[RayJob]:
        """Also those that were submitted by hand, if they wrote its latest heartbeat."""
        beats = (read_heartbeat(self._out / each) for each in parts_of(self._out, name))
        ids = {beat.job for beat in beats if beat}
        own = self._label(name)
        return [job for job in self._jobs.all() if job.labels.get(NAME) == own or job.id in ids]

    def _label(self, name: str) -> str:
        return str(self._out / check_name(name))

    def _submit(self, job_id: str, parcel: Parcel) -> bool:
        """Returns False if another client has just submitted a job with this id."""
        # Not in the shared folder, nor in the job's command, since options may hold credentials.
        (jobs := Path.home() / ".raysbr" / "jobs").mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(dir=jobs)
        Path(folder, PARCEL).write_text(json.dumps(parcel.model_dump(mode="json")))
        labels = {NAME: self._label(parcel.name), DIGEST: parcel.digest}
        labels |= {FOLDER: folder, COMMAND: parcel.command}
        try:
            command = shlex.join([sys.executable, "-P", "-m", self._module, folder])
            self._jobs.submit(job_id, command, labels)
        except RunError:
            shutil.rmtree(folder)
            if all(job.id != job_id for job in self._jobs.all()):
                raise
            return False
        return True

    def _parcel(self, values: dict[str, Any]) -> Parcel:
        parcel = Parcel.model_validate(values)
        parcel.options["out"] = self._results if "://" in self._results else str(self._out)
        return parcel

    def _experiments(self, name: str) -> list[str]:
        # Where there is none, opening it gives the message.
        return parts_of(self._out, name) or [Experiment.open(self._out, name).folder.name]

    def _await_start(self, name: str | None) -> list[str]:
        """A job that was just submitted takes some seconds to open its record."""
        with suppress(RunError):  # The record can be read without Ray.
            while name and not (lines := activity_lines(self._out, name)):
                if not any(job.is_active for job in self._jobs_of(name)):
                    return []
                time.sleep(1)
            return lines if name else []
        return []
