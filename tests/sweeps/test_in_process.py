"""The Python API inside one Ray that was started before it, and that it must leave as it was."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import mlflow.pyfunc
import pandas as pd
import psutil
import pytest
import ray

import raysbr
from devtools.processes import (
    FAULTY,
    ROOT,
    assert_whole,
    kill_workers,
    mlflow_runs,
    trials_in,
    wait_for,
)
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.errors import InputError, RunError
from raysbr.execution.ray_internals import post
from raysbr.execution.runtime import ray_session
from raysbr.execution.sharing import Claim
from raysbr.record.folder import partial_name
from tests.analysis.by_hand import interval_by_hand

pytestmark = pytest.mark.slow

SHOP = {"shop": {"sessions": 100, "items": 30}}


@pytest.fixture(scope="module", autouse=True)
def _users_ray():
    with ray_session(None):
        yield


@pytest.fixture(autouse=True)
def _nothing_leaks():
    yield
    assert ray.is_initialized()
    wait_for(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 30)
    groups = ray.util.placement_group_table
    wait_for(lambda: all(group["state"] == "REMOVED" for group in groups().values()), 30)


def test_failing_trials_are_recorded_and_the_sweep_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr("raysbr.search.attempts.ATTEMPTS", 2)
    space = tmp_path / "space.yaml"
    space.write_text("search: {fault: [none, raise, nan, allocate, killed]}")
    frame = simulate(Shop(**SHOP["shop"]))
    result = raysbr.run_sweep(
        FAULTY, frame, trials=5, epochs=1, space=space, settings={"dim": 8}, out=tmp_path
    )
    assert_whole(tmp_path, result.name, 5)
    errors = result.trials.set_index("fault")["error"]
    assert result.result["outcomes"] == {"completed": 1, "failed": 4}
    assert "this config is broken" in errors["raise"]
    assert "nan in epoch 1" in errors["nan"]
    assert "memory" in errors["allocate"]
    assert "died 2 times" in errors["killed"]
    assert result.result["best"]["params"]["fault"] == "none"


def test_a_trial_whose_worker_is_killed_twice_in_one_epoch_ends_as_without(tmp_path, monkeypatch):
    monkeypatch.setattr("raysbr.search.attempts.ATTEMPTS", 2)
    monkeypatch.setattr("raysbr.execution.dispatch.PAUSE_SECONDS", 0.2)
    monkeypatch.setattr("raysbr.execution.dispatch.SHORT_PAUSE_SECONDS", 0.2)
    settings = {"dim": 8, "batch_size": 8, "step_seconds": 0.05}
    options = {"epochs": 1, "settings": settings, "data_options": SHOP}
    checkpoint, killed = tmp_path / "s/checkpoints/faulty-0000.safetensors", []

    def kill_twice():
        for _ in range(2):
            for _ in range(2):  # The driver has heard of the first when the second is written.
                before = checkpoint.exists() and checkpoint.stat().st_mtime_ns
                wait_for(
                    lambda t=before: checkpoint.exists() and checkpoint.stat().st_mtime_ns != t
                )
            checkpoint.with_name(partial_name()).touch()  # as a kill during a write leaves it
            killed.append(kill_workers(psutil.Process().children(recursive=True)))

    with ThreadPoolExecutor() as pool:
        killer = pool.submit(kill_twice)
        raysbr.run_sweep(FAULTY, trials=1, parallel=1, out=tmp_path, name="s", **options)
    killer.result()
    [trial] = assert_whole(tmp_path, "s", 1).search_trials()
    assert (killed, trial.status) == ([1, 1], "completed")
    unbroken = raysbr.train_model(FAULTY, out=tmp_path, **options)
    assert trial.curve("mrr_at_20") == [unbroken["validation"]["mrr_at_20"]]


def test_a_sweep_withdraws_its_queue_and_takes_turns_for_sweeps_that_wait(tmp_path, monkeypatch):
    """Two trials fill the cluster, and two more are demand for an autoscaler."""
    monkeypatch.setattr("raysbr.execution.nodes.has_autoscaler", lambda: True)
    monkeypatch.setattr("raysbr.execution.dispatch.TURN_SECONDS", 600)
    gate, cpus = tmp_path / "gate", ray.cluster_resources()["CPU"]
    gate.touch()

    def groups(state):
        return sum(each["state"] == state for each in ray.util.placement_group_table().values())

    def claim(value):
        for other in ("second", "third"):
            post(other, value and value.model_dump_json())

    def be_two_sweeps():
        try:
            wait_for(lambda: len(list(tmp_path.glob("waiting-*"))) == 2 == groups("PENDING"))
            claim(Claim(time=time.time() + 600, wants={"CPU": cpus}, is_short=True, is_idle=True))
            wait_for(lambda: groups("PENDING") == 0)
            gate.unlink()
            wait_for(lambda: groups("CREATED") == 0)
            return [trial.status for trial in trials_in(tmp_path, "s")].count("completed")
        finally:
            gate.unlink(missing_ok=True)
            claim(None)

    with ThreadPoolExecutor() as pool:
        others = pool.submit(be_two_sweeps)
        raysbr.run_sweep(
            FAULTY, trials=5, parallel=4, cpus_per_trial=int(cpus) // 2, data_options=SHOP,
            settings={"gate": str(gate)}, out=tmp_path, name="s",
        )  # fmt: skip
    assert others.result() == 2
    assert not any(trial.error for trial in assert_whole(tmp_path, "s", 5).trials.values())


def test_a_sweep_with_no_success_fails_with_the_cause(tmp_path):
    with pytest.raises(RunError, match=r"no trial succeeded.*this config is broken"):
        raysbr.run_sweep(
            FAULTY, trials=2, settings={"fault": "raise"}, data_options=SHOP, out=tmp_path, name="x"
        )
    _, runs = mlflow_runs(f"sqlite:///{tmp_path}/mlflow/mlflow.db", "x")
    assert [run.info.status for run in runs] == ["FAILED"] * 3


@pytest.mark.parametrize(
    "need", [{"workers": 999}, {"cpus_per_trial": 999}, {"workers": 99, "gpus_per_trial": 1}]
)
def test_resources_that_cannot_fit_are_an_error(need, tmp_path):
    with pytest.raises(InputError, match="does not fit"):
        raysbr.run_sweep("pop", data_options=SHOP, out=tmp_path, **need)


def test_ddp_prunes_and_survives_the_death_of_a_rank(tmp_path):
    gate = tmp_path / "gate"
    gate.touch()
    space = tmp_path / "space.yaml"
    space.write_text((ROOT / "tests/faulty.yaml").read_text().replace("false", "true"))

    def kill_a_rank():
        try:
            wait_for(lambda: len(list(tmp_path.glob("waiting-*"))) == 2)
            os.kill(int(max(tmp_path.glob("waiting-*")).name.split("-")[1]), signal.SIGKILL)
            return trials_in(tmp_path, "ddp")[0].epochs
        finally:
            gate.unlink()

    with ThreadPoolExecutor() as pool:
        killer = pool.submit(kill_a_rank)
        result = raysbr.run_sweep(
            FAULTY, trials=6, workers=2, parallel=1, ensemble=2, settings={"gate": str(gate)},
            space=space, data_options=SHOP, out=tmp_path, name="ddp",
        )  # fmt: skip
    first = assert_whole(tmp_path, "ddp", 6).search_trials()[0]
    assert (first.status, first.epochs[:1]) == ("completed", killer.result())
    assert set(result.result["outcomes"]) == {"completed", "pruned"}
    _, runs = mlflow_runs(result.result["tracking_uri"], "ddp")
    assert [trial.error for trial in result.experiment.trials.values() if trial.pool] == [None]
    assert {run.data.tags.get("raysbr.devices") for run in runs} == {"cpu,cpu", None}
    assert {run.data.tags.get("raysbr.world_size") for run in runs} == {"2", None}


def test_auto_s_ensemble_is_logged_and_served_by_mlflow(tmp_path, monkeypatch):
    monkeypatch.setattr("raysbr.search.stopping.reason_to_drop", lambda trial: None)
    options = {"epochs": 2, "settings": {"dim": 8}, "data_options": SHOP, "out": tmp_path}
    result = raysbr.run_sweep("auto", trials=5, name="auto", **options)
    assert_whole(tmp_path, "auto", 5)
    best, (client, runs) = result.result["best"], mlflow_runs(result.result["tracking_uri"], "auto")
    [run] = [
        each.data for each in runs if each.data.tags.get("raysbr.trial", "").endswith(best["trial"])
    ]
    assert run.params["member_1.model"] == best["members"][0]["model"]
    assert run.metrics["test/mrr_at_20"] == best["test"]["mrr_at_20"]
    _, parent, path = result.result["model_uri"].split("/", 2)
    served = mlflow.pyfunc.load_model(client.download_artifacts(parent, path, str(tmp_path)))
    listed = served.predict(pd.DataFrame([{"items": ["1", "2"]}]))["items"][0]
    assert list(listed) == result.recommender().recommend(["1", "2"]).items


def test_a_model_from_outside_the_package_is_swept_ablated_and_compared(tmp_path):
    for name in ("sasrec.py", "sasrec.yaml"):
        shutil.copy(ROOT / "examples" / name, tmp_path)
    model, out = f"{tmp_path}/sasrec.py:SasRec", tmp_path / "out"
    sweep = raysbr.run_sweep(model, trials=3, epochs=2, data_options=SHOP, out=out)
    assert sweep.trials["mrr_at_20"].iloc[0] == sweep.result["best"]["validation"]["mrr_at_20"]
    _, runs = mlflow_runs(sweep.result["tracking_uri"], sweep.name)
    [parent] = [run.data.metrics for run in runs if "raysbr.trial" not in run.data.tags]
    for name, scores in sweep.result["baselines"].items():
        assert parent[f"baselines/{name}/test/mrr_at_20"] == scores["test"]["mrr_at_20"]
    assert len(sweep.recommender().recommend(["1", "2"], top=5).items) == 5

    ablation = raysbr.run_ablation(model, from_sweep=sweep.name, seeds=2, out=out)
    [row] = ablation.rows.to_dict("records")
    assert (row["variant"], row["seeds"]) == ("no positions", 2)
    [study] = ablation.experiment.manifest.studies
    expected = interval_by_hand(ablation.experiment, study.variants[0], study.base, comparisons=1)
    assert row["interval"] == pytest.approx(expected)
    assert ablation.result["fingerprint"] == sweep.result["fingerprint"]
    base = assert_whole(out, ablation.name, 4).search_trials(
        ablation.experiment.manifest.searches[0].id
    )[0]
    assert base.params == sweep.result["best"]["params"]

    comparison = raysbr.run_comparison(
        [model, "srgnn"], trials=2, seeds=2, epochs=1, data_options=SHOP, out=out
    )
    assert comparison.rows[["variant", "seeds"]].to_numpy().tolist() == [["srgnn", 2], ["pop", 1]]
    assert comparison.rows["interval"].notna().all()
    assert_whole(out, comparison.name, 5)
