"""A suite on Ray, through a kill."""

import pytest

import raysbr
from devtools.processes import (
    RAYSBR,
    background,
    kill_driver,
    mlflow_runs,
    run_json,
    trials_in,
    wait_for,
)

pytestmark = pytest.mark.slow

SUITE = """
{seeds: 2, trials: 3, epochs: 2, windows: 3, set: {dim: 8}, models: [stamp, itemknn, "fpmc:paper"],
 data: {one: {shop: {sessions: 150, items: 20}}, two: {shop: {sessions: 200, items: 30}}}}
"""


def test_a_killed_suite_gives_the_table_of_an_unbroken_one(tmp_path, without_ray):
    (tmp_path / "s.yaml").write_text(SUITE)
    command = [*RAYSBR, "suite", tmp_path / "s.yaml", "--out", tmp_path / "cut"]
    with background(*command) as driver:
        wait_for(lambda: any(trial.test for trial in trials_in(tmp_path / "cut", "s-one")))
        kill_driver(driver)
    assert not (tmp_path / "cut/s").exists()
    cut, whole = run_json(*command), raysbr.run_suite(tmp_path / "s.yaml", out=tmp_path / "whole")
    keys = ("data", "model", "mean", "windows", "by_window", "delta", "interval", "verdict")
    tables = [[[row[key] for key in keys] for row in each["rows"]] for each in (cut, whole)]
    assert (len(tables[0]), tables[0]) == (6, tables[1])

    _, runs = mlflow_runs(f"sqlite:///{tmp_path}/cut/mlflow/mlflow.db", "s")
    assert (len(runs), {run.info.status for run in runs} - {"KILLED"}) == (2 + 2 * 9, {"FINISHED"})
    assert {run.inputs.dataset_inputs[0].dataset.name for run in runs} == {"one", "two"}
