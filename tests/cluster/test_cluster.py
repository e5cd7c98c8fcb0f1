"""The real `ray up` on the shipped cluster.yaml. The tests run in order, on one cluster.

With RAYSBR_TEST_WHEELS set to a folder of wheels, the nodes install every dependency from it.
"""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager

import psutil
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
SMALLER = {"--name night": "--name night --trials 2 --epochs 2 --set dim=8 --workers 2"}
IN_CHECKOUT = "cd checkout; export RAY_USAGE_STATS_ENABLED=0"
NODES = "import ray; ray.init(); print(sum(node['Alive'] for node in ray.nodes()))"
JOBS = (
    "from ray.job_submission import JobSubmissionClient as Client; "
    "print(*sorted(job.status for job in Client().list_jobs() if job.submission_id))"
)


class Cluster:
    def __init__(self, folder, hosts):
        self.shared = folder / "shared"
        self.laptop, self.head, self.worker = hosts

    def on_laptop(self, commands, **options):
        return self.laptop.run(f"{IN_CHECKOUT}; {commands}", timeout=900, **options)

    def start_on_laptop(self, command, **options):
        """Tests that run in a shell's background would hand down that Ctrl-C is ignored."""
        shell = self.laptop.shell(f"{IN_CHECKOUT}; exec env --default-signal=INT {command}")
        return background(*shell, stdin=subprocess.DEVNULL, **options)

    @contextmanager
    def printing(self, command):
        """Yields the laptop's process, and a function that gives all that it has printed."""
        file = self.laptop.home / "printed"
        with file.open("w") as out, self.start_on_laptop(command, stdout=out, stderr=out) as shell:
            yield shell, file.read_text

    def follow(self, step):
        """Runs the guide's block that has these words."""
        return self.on_laptop(script(GUIDE, step, SMALLER))

    def jobs(self):
        return self.head.run(f'python -c "{JOBS}"').stdout.split()

    def driver(self, name):
        file = self.shared / name / "driver.json"
        return json.loads(file.read_text()) if file.exists() else {}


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
        cluster.laptop.run(f"mount -t tmpfs tmpfs {SHARED}")  # It shares no folder with them.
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
    doctor = cluster.follow("raysbr doctor").stdout
    assert f"ok      node worker ({ADDRESSES['worker']})" in doctor
    assert "ok      raysbr: the cluster has this machine's code" in doctor
    checkout = cluster.laptop.home / "checkout"
    clicks = raysbr.simulate_shop({"sessions": 100, "items": 30, "domains": 2})
    for name, (_, own) in zip(("food", "kitchen"), clicks.groupby("domain"), strict=True):
        own.drop(columns="domain").to_csv(checkout / f"{name}.csv", index=False)
    done = cluster.follow("python -m raysbr.sweep")
    assert "[2/2] dcmi-0001 " in done.stderr
    assert "Report:  runs/night/report/report.html" in done.stdout
    assert "<html" in (checkout / "runs/night/report/report.html").read_text()
    for trial in assert_whole(cluster.shared, "night", 2).trials.values():
        assert sorted(trial.hosts) == ["head", "worker"]
    assert "fitted on all of the log" in cluster.follow("raysbr recommend").stdout

    printed = cluster.follow("raysbr fetch").stdout
    assert re.search(r"night +finished +2/2", printed)
    assert "[2/2] dcmi-0001 " in printed and "night is not running" in printed
    with cluster.printing(script(GUIDE, "raysbr ui")) as (_, shown):
        link = wait_for(lambda: re.search(r"Trials: +(\S+)\n", shown()))[1]
        fetch = f"import requests; print(requests.get('{link}').status_code)"
        assert cluster.laptop.run(f'python -c "{fetch}"').stdout == "200\n"


def test_a_sweep_outlives_its_client_shares_the_cluster_and_outlives_a_host(cluster):
    """The model's file is on the laptop alone."""
    run("cp", ROOT / "tests/faulty.py", ROOT / "tests/faulty.yaml", cluster.laptop.home)
    (cluster.shared / "gate").touch()
    sweep = f"raysbr sweep {HOME}/faulty.py:Faulty --name job --trials 5 {' '.join(SMALL)}"
    sweep += f" --set gate={SHARED}/gate --cluster cluster.yaml --json"

    def held():
        return list(cluster.shared.glob("waiting-*"))

    with cluster.start_on_laptop(sweep) as shell:
        wait_for(lambda: len(held()) == 2)
        [client] = psutil.Process(shell.pid).children()
        client.kill()
    begun = {trial.id: trial.epochs for trial in trials_in(cluster.shared, "job")}

    second = "raysbr sweep pop --data food.csv --name second --cluster cluster.yaml"
    with cluster.printing(second) as (shell, shown):
        wait_for(lambda: "Queued: it waits for workers" in shown())
        [client] = psutil.Process(shell.pid).children()
        client.send_signal(signal.SIGINT)
        assert shell.wait(60) == 130
    assert "`raysbr stop second --cluster cluster.yaml` stops it" in shown()
    assert "Sending" not in shown(), "the head has had this log"
    wait_for(lambda: cluster.driver("second")["activity"]["waits_for"])
    status = cluster.on_laptop("raysbr status --cluster cluster.yaml").stdout
    assert re.search(r"second is queued.*\n  It waits for workers, which other sweeps", status)
    assert re.search(r"faulty-000\d on worker \(cpu\), epoch 2, validation", status)
    held()[0].write_text("go on")
    wait_for(lambda: any(trial.epochs for trial in trials_in(cluster.shared, "second")))
    assert [t.status for t in trials_in(cluster.shared, "job")].count("completed") == 1
    wait_for(lambda: len(held()) == 2 and not cluster.driver("second")["active"])

    with cluster.start_on_laptop(sweep, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
        cluster.worker.power_off()
        settings = f"umount {SHARED}; RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0"
        join = f"ray start --address {ADDRESSES['head']}:6379 >/dev/null 2>&1"
        cluster.laptop.run(f"{settings} {join}")
        wait_for(lambda: any(mark.name.endswith("laptop") for mark in held()))
        (cluster.shared / "gate").unlink()
        stdout, stderr = client.communicate(timeout=300)
    assert "job is already running as" in stderr
    assert json.loads(stdout)["report"] == f"{HOME}/checkout/runs/job/report/report.html"
    experiment = assert_whole(cluster.shared, "job", 5)
    assert not any(trial.error for trial in experiment.trials.values())
    assert all(experiment.trials[key].epochs[:1] == epochs for key, epochs in begun.items())
    assert trials_in(cluster.laptop.home / "checkout/runs", "job") == trials_in(
        cluster.shared, "job"
    )
    assert cluster.driver("job")["spent"]["core_hours"] > 0


def test_a_job_that_was_stopped_has_not_failed(cluster):
    """It is submitted by hand, from an upload, with a relative --out."""
    (cluster.shared / "gate").touch()
    (cluster.head.home / "work").mkdir()
    run("cp", ROOT / "tests/faulty.py", ROOT / "tests/faulty.yaml", cluster.head.home / "work")
    (cluster.head.home / "runs").symlink_to(SHARED)
    sweep = f"raysbr sweep faulty.py:Faulty {' '.join(SMALL)} --set gate={SHARED}/gate"
    sweep += " --name held --out runs"
    cluster.head.run(f"ray job submit --working-dir work --no-wait -- {sweep}")
    wait_for(lambda: cluster.driver("held").get("activity"))
    cluster.head.run("raysbr stop held")
    wait_for(lambda: cluster.jobs() == ["STOPPED", "SUCCEEDED", "SUCCEEDED", "SUCCEEDED"], 90)


def test_mlflow_and_the_dashboard_listen_on_loopback(cluster):
    sockets = [line.split()[3] for line in cluster.head.run("ss -Hltn").stdout.splitlines()]
    ours = {each for each in sockets if each.endswith((":5000", ":8265"))}
    assert ours == {"127.0.0.1:5000", "127.0.0.1:8265"}


def test_the_store_outlives_the_cluster(cluster):
    cluster.follow("ray down")
    wait_for(lambda: not cluster.head.run("pgrep gcs_server || true").stdout)
    cluster.head.power_off()
    cluster.laptop.power_off()
    assert len(mlflow_runs(f"sqlite:///{cluster.shared}/mlflow/mlflow.db", "job")[1]) == 6
