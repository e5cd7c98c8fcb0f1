"""A head in this process. SSH and Ray's jobs are stood in for here, and real in tests/cluster."""

import io
import json
import shutil
from contextlib import redirect_stderr
from pathlib import Path

import pytest

from raysbr.cli import on_head
from raysbr.environment import environment
from raysbr.errors import InputError
from raysbr.execution.ray_jobs import RayJob
from raysbr.remote import wire
from raysbr.remote.connection import Connection
from raysbr.remote.head import Head
from raysbr.versions import __version__, source_digest


class Cluster:
    """A job runs to its end as it is submitted, unless the cluster `holds` it."""

    def __init__(self, folder):
        self.out, self.home = folder / "shared", folder / "home"
        self.home.mkdir(parents=True)
        self.hello = {"version": __version__, "source": source_digest()}
        self.jobs, self.outputs, self.sent, self.holds = {}, {}, [], False

    def all(self):
        return list(self.jobs.values())

    def get(self, job):
        return self.jobs[job]

    def output(self, job):
        return self.outputs[job]

    def submit(self, job, command, labels):
        code = None
        with redirect_stderr(io.StringIO()) as printed:
            try:
                if not self.holds:
                    on_head._run_job(Path(command.split()[-1]))
                    code = 0
            except InputError as error:
                code = 2
                printed.write(f"error: {error}\n")
        self.outputs[job] = printed.getvalue()
        self.jobs[job] = RayJob(job, labels, self.holds, False, code, "")

    def answer(self, call, arguments):
        with (
            pytest.MonkeyPatch.context() as patch,
            environment({"RAYSBR_OUT": str(self.out), "HOME": str(self.home)}),
        ):
            patch.chdir(self.home)
            patch.delenv("RAYSBR_CLUSTER", raising=False)
            try:
                return {"value": getattr(on_head._make_head(), call)(**arguments)}
            except InputError as error:
                return wire._failure(error)

    def transfer(self, source, target, down):
        if not down:
            self.sent.append(sorted(file.name for file in Path(source).glob("*/*")))
        shutil.copytree(source, target, dirs_exist_ok=True)


@pytest.fixture
def cluster(cli, without_ray, monkeypatch, tmp_path_factory):
    cluster, answers = Cluster(tmp_path_factory.mktemp("cluster")), []
    Path("cluster.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("RAYSBR_CLUSTER", "cluster.yaml")
    monkeypatch.setattr(Head, "_jobs", cluster)
    monkeypatch.setattr(Connection, "_connect", lambda self: setattr(self, "_hello", cluster.hello))
    monkeypatch.setattr(Connection, "transfer", staticmethod(cluster.transfer))
    monkeypatch.setattr(
        Connection,
        "_write",
        lambda self, call: answers.append(
            json.dumps(cluster.answer(*json.loads(json.dumps(call))))
        ),
    )
    monkeypatch.setattr(Connection, "_read", lambda self: wire.value_of(answers.pop()))
    return cluster
