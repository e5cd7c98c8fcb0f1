"""The real `ray up` on the shipped cluster.yaml. The tests run in order, on one cluster.

With RAYSBR_TEST_WHEELS set to a folder of wheels, the nodes install every dependency from it.
"""

import json
import os
import shutil
import subprocess

import pytest

from devtools.processes import (
    ROOT,
    SMALL,
    assert_whole,
    background,
    mlflow_runs,
    run,
    trials_in,
    wait_for,
)
from tests.cluster.hosts import ADDRESSES, HOME, SHARED, hosts_on_a_bridge

pytestmark = pytest.mark.slow

CHECKOUT = ["raysbr", "search_spaces", "cluster", "pyproject.toml", "constraints.txt", "README.md"]
NODES = "import ray; ray.init(); print(sum(node['Alive'] for node in ray.nodes()))"


class Cluster:
    def __init__(self, folder, hosts):
        self.shared = folder / "shared"
        self.laptop, self.head, self.worker = hosts

    def ray(self, words):
        return self.laptop.run(f"cd checkout; RAY_USAGE_STATS_ENABLED=0 ray {words}", timeout=900)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with hosts_on_a_bridge(folder, ADDRESSES) as hosts:
        cluster = Cluster(folder, hosts)
        if wheels := os.environ.get("RAYSBR_TEST_WHEELS"):
            shutil.copytree(wheels, cluster.shared / "wheels")
            source = f"--no-index --find-links {SHARED}/wheels"
        else:
            source = "--no-index --no-build-isolation"
            cluster.head.borrow_packages()
            cluster.worker.borrow_packages()
        checkout = cluster.laptop.home / "checkout"
        checkout.mkdir()
        run("cp", "-r", *CHECKOUT, checkout, cwd=ROOT)
        config = (ROOT / "cluster.yaml").read_text()
        for field, value in {
            "HEAD_ADDRESS": ADDRESSES["head"],
            "WORKER_ADDRESS": ADDRESSES["worker"],
            "SSH_USER": "root",
            "SSH_KEY_FILE": f"{HOME}/key",
            "SHARED_FOLDER": f"{SHARED} {source}",
        }.items():
            assert config.count(field) == 1
            config = config.replace(field, value)
        (checkout / "cluster.yaml").write_text(config)
        cluster.ray("up --yes --no-config-cache cluster.yaml")
        wait_for(lambda: cluster.worker.run("pgrep raylet || sleep 1").stdout, 900)
        wait_for(lambda: cluster.head.run(f'python -c "{NODES}"').stdout.split()[-1] == "2")
        yield cluster


def test_a_client_without_the_token_is_refused(cluster):
    join = f"import ray; ray.init('{ADDRESSES['head']}:6379')"
    stranger = cluster.worker.shell(f'RAY_AUTH_TOKEN=wrong python -c "{join}" 2>&1')
    assert "authentication" in run(*stranger, code=1).stdout.lower()
    fetch = "import requests; print(requests.get('http://127.0.0.1:8265/api/jobs/').status_code)"
    assert cluster.head.run(f'python -c "{fetch}"').stdout == "401\n"


def test_storage_that_a_node_lacks_is_found_before_the_first_trial(cluster):
    refusal = cluster.head.run("raysbr sweep pop --out /tmp/head-only", code=2).stderr
    assert f"the node worker ({ADDRESSES['worker']})" in refusal
    found = json.loads(cluster.head.run("raysbr doctor --out /tmp/head-only --json", code=1).stdout)
    [failed] = [check for check in found["checks"] if not check["ok"]]
    assert (len(found["checks"]), failed["subject"]) == (4, f"node worker ({ADDRESSES['worker']})")
    assert "Give a shared --out" in failed["detail"]


def test_ddp_spans_both_hosts(cluster):
    command = f"python -m raysbr.sweep dcmi --workers 2 --trials 2 --epochs 2 {' '.join(SMALL)}"
    result = json.loads(cluster.head.run(f"{command} --json").stdout)
    for trial in assert_whole(cluster.shared, result["name"], 2).trials.values():
        assert sorted(trial.hosts) == ["head", "worker"]


def test_a_job_uses_both_hosts_outlives_one_and_takes_on_a_new_one(cluster):
    """The model's file is on the head alone."""
    run("cp", ROOT / "tests/faulty.py", ROOT / "tests/faulty.yaml", cluster.head.home)
    (cluster.shared / "gate").touch()
    sweep = (
        f"python -m raysbr.sweep {HOME}/faulty.py:Faulty --name job --trials 4 {' '.join(SMALL)}"
    )
    sweep += f" --set gate={SHARED}/gate"
    ssh = "ssh -N -i key -o StrictHostKeyChecking=no -L 8265:127.0.0.1:8265 -L 5000:127.0.0.1:5000"
    with background(*cluster.laptop.shell(f"{ssh} {ADDRESSES['head']}"), stdin=subprocess.DEVNULL):
        wait_for(lambda: ":5000" in cluster.laptop.run("ss -ltn").stdout)
        cluster.ray(f"job submit --address http://127.0.0.1:8265 --no-wait -- {sweep}")
        fetch = "import requests; print(requests.get('http://127.0.0.1:5000/health').text)"
        assert cluster.laptop.run(f'python -c "{fetch}"').stdout == "OK\n"

    def hosts_at_work():
        return {host for trial in trials_in(cluster.shared, "job") for host in trial.hosts}

    wait_for(
        lambda: (
            hosts_at_work() == {"head", "worker"}
            and len(list(cluster.shared.glob("waiting-*"))) == 2
        )
    )
    cluster.worker.power_off()
    settings = "RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0"
    cluster.laptop.run(f"{settings} ray start --address {ADDRESSES['head']}:6379 >/dev/null 2>&1")
    wait_for(lambda: hosts_at_work() == {"head", "laptop"})
    (cluster.shared / "gate").unlink()
    driver = cluster.shared / "job" / "driver.json"
    wait_for(lambda: not json.loads(driver.read_text())["active"], 300)
    experiment = assert_whole(cluster.shared, "job", 4)
    assert not any(trial.error for trial in experiment.trials.values())
    [status] = json.loads(cluster.head.run("raysbr status job --json").stdout)["sweeps"]
    assert (status["state"], status["ended"]) == ("finished", 4)


def test_mlflow_and_the_dashboard_listen_on_loopback(cluster):
    sockets = [line.split()[3] for line in cluster.head.run("ss -Hltn").stdout.splitlines()]
    ours = {each for each in sockets if each.endswith((":5000", ":8265"))}
    assert ours == {"127.0.0.1:5000", "127.0.0.1:8265"}


def test_the_store_outlives_the_cluster(cluster):
    cluster.ray("down --yes cluster.yaml")
    wait_for(lambda: not cluster.head.run("pgrep gcs_server || true").stdout)
    cluster.head.power_off()
    cluster.laptop.power_off()
    assert len(mlflow_runs(f"sqlite:///{cluster.shared}/mlflow/mlflow.db", "job")[1]) == 5
