"""The real `ray up` on the shipped cluster.yaml. The tests run in order, on one cluster.

With RAYSBR_TEST_WHEELS set to a folder of wheels, the nodes install every dependency from it.
"""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

import raysbr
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
from tests.docs.pages import script

pytestmark = pytest.mark.slow

CHECKOUT = ["raysbr", "search_spaces", "cluster", "pyproject.toml", "constraints.txt", "README.md"]
GUIDE = "docs/guides/cluster.md"
SMALLER = {
    "--hours 8": "--trials 2 --epochs 2 --set dim=8 --workers 2",
    "-i KEY": f"-i {HOME}/key -o StrictHostKeyChecking=no",
    "USER@HEAD": f"root@{ADDRESSES['head']}",
}
NODES = "import ray; ray.init(); print(sum(node['Alive'] for node in ray.nodes()))"


class Cluster:
    def __init__(self, folder, hosts):
        self.shared = folder / "shared"
        self.laptop, self.head, self.worker = hosts

    def on_laptop(self, commands):
        settings = "cd checkout; export RAY_USAGE_STATS_ENABLED=0"
        return self.laptop.run(f"{settings}; {commands}", timeout=900).stdout

    def follow(self, step):
        """Runs the guide's block that has these words."""
        return self.on_laptop(script(GUIDE, step, SMALLER))

    @contextmanager
    def tunnel(self):
        ssh = self.laptop.shell(script(GUIDE, "ssh -N", SMALLER))
        with background(*ssh, stdin=subprocess.DEVNULL):
            wait_for(lambda: ":8265" in self.laptop.run("ss -ltn").stdout)
            yield

    def wait_for_the_end(self, name):
        driver = self.shared / name / "driver.json"
        wait_for(lambda: driver.exists() and not json.loads(driver.read_text())["active"], 300)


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
        cluster.follow("ray up")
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


def test_the_guide_with_ddp_across_both_hosts(cluster):
    doctor = cluster.follow("raysbr doctor")
    assert f"ok      node worker ({ADDRESSES['worker']})" in doctor
    clicks = raysbr.simulate_shop({"sessions": 100, "items": 30, "domains": 2})
    clicks.to_csv(cluster.laptop.home / "checkout/clicks.csv", index=False)
    cluster.follow("ray rsync-up")
    with cluster.tunnel():
        cluster.follow("ray job submit")
        fetch = "import requests; print(requests.get('http://127.0.0.1:5000/health').text)"
        assert cluster.laptop.run(f'python -c "{fetch}"').stdout == "OK\n"
    cluster.wait_for_the_end("night")
    for trial in assert_whole(cluster.shared, "night", 2).trials.values():
        assert sorted(trial.hosts) == ["head", "worker"]
    status = cluster.follow("raysbr status")
    assert re.search(r"night +finished +2/2", status)
    assert "fitted on all of the log" in cluster.follow("ray rsync-down")


def test_a_job_uses_both_hosts_outlives_one_and_takes_on_a_new_one(cluster):
    """The model's file is on the head alone."""
    run("cp", ROOT / "tests/faulty.py", ROOT / "tests/faulty.yaml", cluster.head.home)
    (cluster.shared / "gate").touch()
    sweep = (
        f"python -m raysbr.sweep {HOME}/faulty.py:Faulty --name job --trials 4 {' '.join(SMALL)}"
    )
    sweep += f" --set gate={SHARED}/gate"
    with cluster.tunnel():
        cluster.on_laptop(f"ray job submit --address http://127.0.0.1:8265 --no-wait -- {sweep}")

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
    cluster.wait_for_the_end("job")
    experiment = assert_whole(cluster.shared, "job", 4)
    assert not any(trial.error for trial in experiment.trials.values())


def test_mlflow_and_the_dashboard_listen_on_loopback(cluster):
    sockets = [line.split()[3] for line in cluster.head.run("ss -Hltn").stdout.splitlines()]
    ours = {each for each in sockets if each.endswith((":5000", ":8265"))}
    assert ours == {"127.0.0.1:5000", "127.0.0.1:8265"}


def test_the_store_outlives_the_cluster(cluster):
    cluster.follow("ray down")
    wait_for(lambda: not cluster.head.run("pgrep gcs_server || true").stdout)
    cluster.head.power_off()
    cluster.laptop.power_off()
    assert len(mlflow_runs(f"sqlite:///{cluster.shared}/mlflow/mlflow.db", "job")[1]) == 5
