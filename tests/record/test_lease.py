"""Two drivers never both hold a sweep in S3."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from werkzeug import Response

import raysbr
from devtools.services import s3_server
from raysbr.errors import InputError, RunError
from raysbr.record.experiment import HEARTBEAT, read_heartbeat
from raysbr.record.folder import Folder
from raysbr.record.lock import DriverLock
from raysbr.record.schema import Heartbeat
from raysbr.training.worker import Worker

pytestmark = pytest.mark.slow

LAPSED = Heartbeat(host="elsewhere", pid=1, time=0, seconds=5, active=True).model_dump_json()


@pytest.fixture
def s3():
    with s3_server() as server:
        yield server


def hold(folder):
    try:
        return DriverLock(folder).__enter__()
    except InputError as error:
        assert "is being written by process" in str(error)


def test_of_each_of_twenty_racing_pairs_exactly_one_wins(s3):
    """Both find the sweep free, since S3 holds each one's write until the other's has come."""
    for pair in range(20):
        folder = Folder.at(f"s3://bucket/sweep-{pair}")
        if pair % 2:
            folder.write(HEARTBEAT, LAPSED)
        both = threading.Barrier(2, lambda: setattr(s3, "before_upload", lambda _: None), 60)
        s3.before_upload = lambda _, both=both: both.wait()
        with ThreadPoolExecutor() as pool:
            [winner] = filter(None, pool.map(hold, [folder, folder]))
        assert not both.broken and not winner.stop_requested.is_set()
        winner.__exit__()
        assert not read_heartbeat(folder).active


def test_a_driver_whose_lease_was_taken_stops_and_leaves_it_alone(s3, monkeypatch):
    monkeypatch.setattr("raysbr.record.lock.BEAT_SECONDS", 0.05)
    folder = Folder.at("s3://bucket/sweep")
    with DriverLock(folder) as lock:
        assert hold(folder) is None
        folder.write(HEARTBEAT, LAPSED)
        assert lock.stop_requested.wait(60)
    assert read_heartbeat(folder).host == "elsewhere"


def test_a_write_whose_answer_was_lost_still_wins(s3):
    answers = iter([Response(status=500)])
    s3.after_upload = lambda response: next(answers, response)
    with DriverLock(folder := Folder.at("s3://bucket/sweep")):
        assert read_heartbeat(folder).pid == os.getpid()
    assert not read_heartbeat(folder).active


def test_the_lease_follows_the_settings_in_a_uri(s3, monkeypatch):
    endpoint = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
    users = set()
    s3.before_upload = lambda request: users.add(request.headers["Authorization"].split("/")[0])
    with monkeypatch.context() as changed:
        changed.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
        folder = Folder.at(f"s3://ada:hunter2@bucket/a?scheme=http&endpoint_override={endpoint}")
        with DriverLock(folder / "sweep"):
            assert users == {"AWS4-HMAC-SHA256 Credential=ada"}
    assert "hunter2" not in f"{folder} {folder!r}"


def test_doctor_finds_a_store_that_ignores_conditions(s3, cli):
    assert cli("doctor", "--out", "s3://bucket/runs")[0] == 0
    s3.before_upload = lambda request: request.environ.pop("HTTP_IF_MATCH", None)
    code, stdout, _ = cli("doctor", "--out", "s3://bucket/runs")
    assert (code, "ignores conditional writes" in stdout) == (1, True)
    assert Folder.at("s3://bucket/runs").names() == []


def test_a_driver_whose_lease_was_taken_writes_no_trial(s3, without_ray, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    folder, run_epoch = Folder.at("s3://bucket/runs/s"), Worker.run_epoch

    def taken_over_meanwhile(worker, trial):
        folder.write(HEARTBEAT, LAPSED)
        folder.write(f"trials/{trial.id}.json", "the other driver's")
        return run_epoch(worker, trial)

    monkeypatch.setattr(Worker, "run_epoch", taken_over_meanwhile)
    with pytest.raises(RunError, match="another driver has taken over"):
        raysbr.run_sweep("pop", out="s3://bucket/runs", name="s")
    assert folder.read("trials/pop-0000.json") == b"the other driver's"
