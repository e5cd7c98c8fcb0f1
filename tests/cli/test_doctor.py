"""Faults of the set-up are named before any training. A stand-in plays each faulty GPU."""

import json
import sys

import pytest
import torch

from devtools.processes import free_port
from raysbr.errors import InputError
from raysbr.training import devices

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update"
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"


def with_gpu(message, monkeypatch, folder):
    def fail(index):
        raise RuntimeError(f"{message}\nA hint.")

    (folder / "nvidia0").touch()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "DEVICE_FILES", folder)
    monkeypatch.setattr(devices, "_run_kernel", fail)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)


def test_a_sound_set_up_passes(cli, tmp_path):
    code, stdout, _ = cli("doctor", "--json")
    found = json.loads(stdout)
    assert (code, found["ok"], len(found["checks"])) == (0, True, 3)
    assert list((tmp_path / "runs").iterdir()) == []


def test_every_fault_is_named_in_one_run(cli, tmp_path, monkeypatch):
    with_gpu(OLD_DRIVER, monkeypatch, tmp_path)
    uri = f"http://ada:hunter2@127.0.0.1:{free_port()}"
    code, stdout, stderr = cli("doctor", "--out", "nvidia0/runs", "--tracking-uri", uri)
    storage, tracking, node = stdout.splitlines()
    assert (code, "hunter2" in stdout + stderr) == (1, False)
    assert "cannot write" in storage and "Connection refused" in tracking and OLD_DRIVER in node


@pytest.mark.parametrize("message", [OLD_DRIVER, NO_KERNEL])
def test_a_gpu_that_torch_cannot_use_is_not_passed_over_in_silence(
    message, tmp_path, monkeypatch, caplog
):
    with_gpu(message, monkeypatch, tmp_path)
    assert devices.pick_device("auto").type == "cpu"
    assert message in caplog.text
    with pytest.raises(InputError, match=message[:30]):
        devices.pick_device("cuda")


def test_a_full_gpu_is_not_a_broken_one(tmp_path, monkeypatch):
    with_gpu(full := "CUDA error: out of memory", monkeypatch, tmp_path)
    assert devices.cuda_problem() is None
    assert not devices.is_fatal_cuda_error(full)
    assert devices.is_fatal_cuda_error("AcceleratorError: CUDA error: device-side assert triggered")


@pytest.mark.parametrize(
    ("uri", "message"),
    [
        ("databricks", "Databricks cannot be"),
        ("databricks://profile", "Databricks cannot be"),
        ("postgresql://ada:hunter2@127.0.0.1/db", "pip install 'psycopg[binary]'"),
        ("mysql+pymysql://ada:hunter2@127.0.0.1/db", "pip install pymysql"),
        ("postgres://ada:hunter2@127.0.0.1/db", "postgresql://"),
        ("postgresql+odd://ada:hunter2@127.0.0.1/db", "DIALECT[+DRIVER]"),
    ],
)
def test_a_store_that_cannot_work_is_refused_before_training(uri, message, cli, monkeypatch):
    for driver in ("psycopg", "pymysql"):
        monkeypatch.setitem(sys.modules, driver, None)
    code, _, stderr = cli("sweep", "pop", "--shop", "sessions=40", "--tracking-uri", uri)
    assert (code, message in stderr, "hunter2" in stderr) == (2, True, False), stderr
