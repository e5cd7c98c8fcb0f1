"""Ray's own autoscaler on its fake provider, whose nodes are processes on one test host.

The head has no CPU, and the GPU is only a number. The tests run in order, on one cluster. With
RAYSBR_TEST_AUTOSCALER=1 they use Ray's first autoscaler.
"""

import json
import os
import subprocess
from contextlib import suppress

import psutil
import pytest

from devtools.processes import FAULTY, SMALL, assert_whole, background, trials_in, wait_for
from tests.cluster.hosts import ADDRESSES, SHARED, hosts_on_a_bridge

pytestmark = pytest.mark.slow

HEAD_ID = "f" * 51 + "00000"  # as the fake provider expects
SMALL_STORE = {"object_store_memory": 100_000_000}
CONFIG = {
    "cluster_name": "fake",
    "max_workers": 2,
    "idle_timeout_minutes": 0.1,
    "provider": {
        # Ray's wheel lacks the file of defaults that the type `fake_multinode` reads.
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": os.environ.get("RAYSBR_TEST_AUTOSCALER") != "1",
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        name: {"resources": resources | SMALL_STORE, "node_config": {}, "max_workers": most}
        for name, resources, most in [
            ("ray.head.default", {"CPU": 0}, 0),
            ("cpu", {"CPU": 1}, 2),
            ("gpu", {"CPU": 1, "GPU": 1}, 1),
        ]
    },
    "auth": {},
    "upscaling_speed": 10,
    "file_mounts": {},
    "cluster_synced_files": [],
    "initialization_commands": [],
    "setup_commands": [],
    "head_setup_commands": [],
    "worker_setup_commands": [],
    "head_start_ray_commands": [],
    "worker_start_ray_commands": [],
}
SETTINGS = f"""
export RAY_ADDRESS=auto RAYSBR_OUT={SHARED} RAY_AUTH_MODE=token RAY_AUTH_TOKEN=for-tests
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
export RAY_worker_niceness=0 RAY_enable_worker_prestart=0 CUDA_VISIBLE_DEVICES=9
export RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S=0.5
"""
# Ends when the two DDP workers have waited several times as long as the cluster's setting allows.
WAIT_FOR_QUEUE = """
import ray, time
ray.init()
def queued():
    groups = ray.util.placement_group_table().items()
    return {key for key, g in groups if g['state'] == 'PENDING' and len(g['bundles']) == 2}
while not (first := queued()):
    time.sleep(0.1)
time.sleep(2)
assert queued() == first
"""
SWEEP = f"raysbr sweep {FAULTY} {' '.join(SMALL)} --trials 2 --set gate={SHARED}/gate"
ON_TWO_NODES = f"{SWEEP} --name s --gpus-per-trial 0 --parallel 2"


class Cluster:
    def __init__(self, head, shared):
        self.head, self.shared = head, shared

    def workers(self):
        """Each one's kind."""
        kinds = []
        for process in psutil.Process(self.head.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.name() == "raylet":
                    kinds.append(process.environ().get("RAY_NODE_TYPE_NAME"))
        return sorted(kind for kind in kinds if kind in ("cpu", "gpu"))

    def start(self, command, **options):
        return background(*self.head.shell(command), stdin=subprocess.DEVNULL, **options)

    def wait_until_both_nodes_train(self):
        wait_for(lambda: len(list(self.shared.glob("waiting-*"))) == 2)
        for mark in self.shared.glob("waiting-*"):
            mark.unlink()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("autoscaling")
    with hosts_on_a_bridge(folder, ["head"]) as [head]:
        (head.home / "ray_bootstrap_config.yaml").write_text(json.dumps(CONFIG))
        with (head.home / ".bashrc").open("a") as file:
            file.write(SETTINGS)
        second = int(CONFIG["provider"]["launch_multiple"])
        head.run(
            f"RAY_FAKE_CLUSTER=1 AUTOSCALER_UPDATE_INTERVAL_S=1 RAY_enable_autoscaler_v2={second} "
            f"RAY_CLOUD_INSTANCE_ID={HEAD_ID} RAY_OVERRIDE_NODE_ID_FOR_TESTING={HEAD_ID} "
            "ray start --head --num-cpus 0 --num-gpus 0 --include-dashboard false "
            "--autoscaling-config ray_bootstrap_config.yaml >started 2>&1"
        )
        yield Cluster(head, folder / "shared")


def test_what_no_node_type_can_hold_is_refused(cluster):
    refusal = cluster.head.run("raysbr sweep pop --shop sessions=40 --cpus-per-trial 9", code=2)
    assert "The autoscaler cannot add room" in refusal.stderr
    assert cluster.workers() == []


def test_the_default_starts_a_gpu_node_and_names_why_torch_cannot_use_it(cluster):
    refusal = cluster.head.run(f"{SWEEP} --name gpu", code=2).stderr
    assert f"the node head ({ADDRESSES['head']}) cannot run trials: torch" in refusal
    assert [trial.status for trial in trials_in(cluster.shared, "gpu")] == ["running"]
    wait_for(lambda: cluster.workers() == [])


def test_nodes_appear_and_go_when_the_driver_is_killed(cluster):
    (cluster.shared / "gate").touch()
    with cluster.start(f"exec {ON_TWO_NODES}") as shell:
        cluster.wait_until_both_nodes_train()
        assert cluster.workers() == ["cpu", "cpu"]
        [driver] = psutil.Process(shell.pid).children()
        driver.kill()
        wait_for(lambda: cluster.workers() == [])


def test_ddp_queues_behind_another_sweep_and_both_finish_and_let_the_nodes_go(cluster):
    """The second is of a counting model, which must not wait for the two GPUs that it is given."""
    queueing = "raysbr sweep pop --shop sessions=40 --name q --workers 2 --gpus-per-trial 1"
    with cluster.start(ON_TWO_NODES) as first:
        cluster.wait_until_both_nodes_train()
        with cluster.start(queueing) as second:
            cluster.head.run(f'python -c "{WAIT_FOR_QUEUE}"')
            (cluster.shared / "gate").unlink()
            assert (first.wait(300), second.wait(300)) == (0, 0)
    for name, trials in (("s", 2), ("q", 1)):
        ended = assert_whole(cluster.shared, name, trials).trials.values()
        assert {trial.error for trial in ended} == {None}
    wait_for(lambda: cluster.workers() == [])
