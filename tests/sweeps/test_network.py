import json
import os
import sys

import pytest

from devtools.processes import ROOT, require_namespaces, run

pytestmark = pytest.mark.slow


def test_an_embedded_sweep_calls_nobody_and_listens_on_loopback_alone(tmp_path):
    """With two workers, so that Ray Train and torch's own sockets are covered too."""
    require_namespaces()
    home = tmp_path / "home"
    home.mkdir()
    environment = {"HOME": str(home), "PATH": os.environ["PATH"]}
    script = f"ip link set lo up && exec {sys.executable} {ROOT}/tests/sweeps/eavesdrop.py"
    heard = json.loads(
        run("unshare", "--net", "sh", "-c", script, env=environment, cwd=tmp_path).stdout
    )
    assert heard["result"]["outcomes"] == {"completed": 1}, heard
    assert heard["result"]["synced"]
    assert heard["control"] == ["GET http://127.0.0.1:9/control HTTP/1.1"]
    assert heard["requests"] == []
    assert heard["listening"]
    assert set(heard["listening"]) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not (home / "ray_bootstrap_config.yaml").exists()
