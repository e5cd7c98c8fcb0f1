"""What travels to a cluster and back, and what is refused on the way."""

import json
import shutil
from pathlib import Path

import numpy as np
import optuna
import pytest

import raysbr
from devtools.processes import ROOT, trials_in
from devtools.services import s3_server
from raysbr.errors import InputError
from raysbr.record.experiment import Experiment
from raysbr.record.folder import Folder
from raysbr.remote.connection import Connection, Unreachable

HERE = ("--cluster", "")
SWEEP = ("sweep", "itemknn", "--name", "s")


@pytest.fixture
def log(cluster):
    frame = raysbr.simulate_shop({"sessions": 60, "items": 20})
    frame.to_csv("log.csv", index=False)
    return frame


def succeed(cli, *words):
    code, stdout, stderr = cli(*words, "--json")
    assert code == 0, stderr
    return json.loads(stdout)


def refusal(cli, *words):
    code, _, stderr = cli(*words)
    assert code == 2, stderr
    return stderr


def test_a_result_is_the_one_of_this_machine_with_its_paths(cli, cluster):
    frame = raysbr.simulate_shop({"sessions": 60, "items": 20, "domains": 2})
    for name, (_, own) in zip(("my food", "kitchen"), frame.groupby("domain"), strict=True):
        Path(name).mkdir()
        for place, part in ((2, own[:50]), (10, own[50:])):
            part.drop(columns="domain").to_csv(f"{name}/part-{place}.csv", index=False)
    Path("base.yaml").write_text("search: {dim: [4, 8]}")
    Path("space.yaml").write_text("extends: base.yaml\ndefaults: {epochs: 1, dim: 4}")
    words = ["sweep", "dcmi", "--data", "my food", "--data", "kitchen/part-*.csv"]
    words += ["--space", "space.yaml", "--trials", 2]
    there, here = succeed(cli, *words), succeed(cli, *words, *HERE, "--out", "other")
    assert (there["name"], there["best"]["test"]) == (here["name"], here["best"]["test"])
    assert there["best"]["model"].startswith(f"{Path.cwd()}/runs/")
    stored = json.loads(Path("runs", there["name"], "result.json").read_text())
    assert stored["best"]["model"] == there["best"]["model"]

    shutil.rmtree(cluster.out)
    assert cli("recommend", there["name"], "1", "--domain", "my food")[0] == 0
    continued = succeed(cli, "sweep", "--name", there["name"], *HERE)
    assert continued["best"]["test"] == here["best"]["test"]


def test_a_content_is_sent_once_whatever_its_name_and_time(cli, cluster, log):
    succeed(cli, "sweep", "pop", "--data", "log.csv")
    shutil.copyfile("log.csv", "copy.csv")
    succeed(cli, "compare", "spop", "--data", "copy.csv", "--seeds", 1, "--trials", 1)
    assert list(map(len, cluster.sent)) == [1]
    log[:-1].to_csv("log.csv", index=False)
    succeed(cli, "sweep", "pop", "--data", "log.csv")
    assert list(map(len, cluster.sent)) == [1, 1]


def test_python_sends_frames_spaces_and_its_own_model(cluster, log):
    log["item_id"] = [int(each) if int(each) % 2 else str(each) for each in log["item_id"]]
    model, space = f"{ROOT}/examples/sasrec.py:SasRec", {"search": {"dim": np.array([4, 8])}}
    options = {"space": space, "trials": 2, "epochs": 1, "settings": {"dropout": np.float32(0.5)}}
    there = raysbr.run_sweep(model, log, **options)
    here = raysbr.run_sweep(model, log, cluster="", out="other", **options)
    assert (len(cluster.jobs), list(there.trials["mrr_at_20"])) == (
        1,
        list(here.trials["mrr_at_20"]),
    )
    assert len(there.recommender(trust_code=True).recommend(["1"], top=3).items) == 3
    ablation = raysbr.run_ablation(model, log, seeds=1, epochs=1, settings={"dim": 4})
    assert list(ablation.rows["variant"]) == ["no positions"], "its space lies beside its file"
    with pytest.raises(InputError, match="Give its name"):
        raysbr.run_sweep("pop", log, sampler=optuna.samplers.RandomSampler())


def test_a_file_that_a_setting_names_goes_along(cli, cluster):
    Path("graph.csv").write_text("head,relation,tail\n1,is,a\n2,is,a\n")
    words = ["--shop", "sessions=60", "--epochs", 1, "--trials", 1, "--set", "dim=4"]
    result = succeed(cli, "sweep", "mifn", *words, "--set", "graph=graph.csv")
    assert Path(trials_in("runs", result["name"])[0].params["graph"]).is_relative_to(cluster.out)


def test_a_suite_goes_with_its_files_and_comes_back_with_its_parts(cli, cluster, log):
    Path("paper").mkdir()
    Path("paper/knn.yaml").write_text("extends: itemknn")
    Path("paper/paper.yaml").write_text(
        "data: {week: {data: ../log.csv, min-prefix: 2}, shop: {shop: {sessions: 50}}}\n"
        "models: [{model: itemknn, space: knn.yaml, tune: false}, pop]\ntrials: 1\nseeds: 1"
    )
    there = succeed(cli, "suite", "paper/paper.yaml")
    here = succeed(cli, "suite", "paper/paper.yaml", *HERE, "--out", "other")
    assert there["parts"] == here["parts"] == ["paper-week", "paper-shop"]
    assert Path(there["report"]) == Path("runs/paper/report/report.html").absolute()
    tables = [sorted(Path(out).glob("paper/report/**/*.csv")) for out in ("runs", "other")]
    assert tables[0][0].read_text() == tables[1][0].read_text()
    assert len(succeed(cli, "status", "paper")["sweeps"]) == 2
    assert len(succeed(cli, "fetch", "paper")["folders"]) == 3


def test_a_sweep_moves_between_this_machine_and_the_cluster(cli, cluster, log):
    succeed(cli, *SWEEP, "--data", "log.csv", "--trials", 2, *HERE)
    begun = trials_in("runs", "s")[:2]
    assert succeed(cli, "sweep", "--name", "s", "--trials", 3)["trials"] == 3
    assert succeed(cli, "sweep", "--name", "s", "--trials", 4, *HERE)["trials"] == 4
    assert "holds newer work" in refusal(cli, "fetch", "s")
    assert succeed(cli, "sweep", "--name", "s", "--trials", 5)["trials"] == 5
    assert all(trial in trials_in(cluster.out, "s") for trial in begun if not trial.is_final_fit)


def test_a_record_that_only_the_cluster_has_is_continued_and_built_on(cli, cluster, log):
    succeed(cli, *SWEEP, "--data", "log.csv", "--trials", 2, "--detach")
    Path("log.csv").unlink()
    assert not Path("runs/s").exists()
    assert succeed(cli, "sweep", "itemknn", "--from", "s", "--trials", 1)["trials"] == 1
    assert succeed(cli, "sweep", "--name", "s", "--trials", 3)["trials"] == 3
    assert succeed(cli, "sweep", "--name", "s", "--trials", 4)["trials"] == 4
    message = refusal(cli, "sweep", "--name", "s", "--seed", 1)
    assert message.count("--seed was 0 and is now 1") == 1


@pytest.mark.slow
def test_a_cluster_with_its_results_and_the_log_in_s3(cli, cluster, log):
    with s3_server():
        cluster.out = "s3://bucket/results"
        Folder.at("s3://bucket").write("log.csv", Path("log.csv").read_bytes())
        result = succeed(cli, *SWEEP, "--data", "s3://bucket/log.csv", "--trials", 2)
        assert (cluster.sent, list(Path("runs/cache").iterdir())) == ([], [])
        assert trials_in(cluster.out, "s") == trials_in("runs", "s")
        shared = succeed(cli, "sweep", "--name", "s", "--out", cluster.out)
    assert shared["best"]["model"].startswith("s3://bucket/results/s/")
    assert result["best"]["model"].startswith(f"{Path.cwd()}/runs/s/")
    assert cli("recommend", "s", "1")[0] == 0


def test_nothing_local_is_overwritten(cli, cluster, log):
    succeed(cli, *SWEEP, "--data", "log.csv", "--trials", 2)
    Path("runs/s/notes.txt").write_text("mine")
    succeed(cli, "fetch", "s")
    assert Path("runs/s/notes.txt").read_text() == "mine"

    succeed(cli, "sweep", "--name", "s", "--trials", 3, "--out", "elsewhere")
    succeed(cli, "sweep", "--name", "s", "--trials", 3, *HERE)
    assert "trials that the other lacks" in refusal(cli, "sweep", "--name", "s", "--trials", 4)

    shutil.rmtree("runs/s")
    succeed(cli, "sweep", "pop", "--name", "s", "--data", "log.csv", *HERE)
    uid = Experiment.open(Folder.at("runs"), "s").manifest.uid
    assert "holds something else" in refusal(cli, "fetch", "s")
    assert "different experiments" in refusal(cli, "sweep", "--name", "s")
    assert (Experiment.open(Folder.at("runs"), "s").manifest.uid, len(cluster.jobs)) == (uid, 2)

    Path("mine/s").mkdir(parents=True)
    Path("mine/s/thesis.tex").touch()
    assert "holds something else" in refusal(cli, "fetch", "s", "--out", "mine")
    assert [file.name for file in Path("mine/s").iterdir()] == ["thesis.tex"]


def test_a_running_job_is_joined_and_never_doubled(cli, cluster, log):
    cluster.holds, words = True, [*SWEEP, "--data", "log.csv", "--detach"]
    first = succeed(cli, *words)
    assert succeed(cli, *words) == succeed(cli, *words, "--cluster", "./cluster.yaml") == first
    assert "running with other files or options" in refusal(cli, *words, "--trials", 9)
    assert list(cluster.jobs) == [first["job"]]


def test_a_lost_connection_is_tried_again_and_shows_no_line_twice(cli, cluster, log, monkeypatch):
    monkeypatch.setattr("raysbr.remote.following.RETRY_SECONDS", 0)
    losses, call = [Unreachable("gone")] * 3, Connection.call

    def unsteady(head, name, /, **arguments):
        if name == "poll" and losses:
            raise losses.pop()
        return call(head, name, **arguments)

    monkeypatch.setattr(Connection, "call", unsteady)
    code, _, stderr = cli("sweep", "pop", "--data", "log.csv")
    assert (code, stderr.count("connection is lost"), stderr.count("Starting the")) == (0, 1, 1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sweep nomodel", "unknown model"),
        ("sweep pop --data missing.csv", "no such file"),
        ("sweep srgtm --data log.csv --set dims=3", "did you mean 'dim'"),
        ("sweep dcmi --data log.csv", "needs two domains"),
        ("sweep pop --cluster other.yaml", "other.yaml: No such file"),
        ("status --cluster log.csv", "not a file of `ray up`"),
        ("sweep pop --tracking-uri sqlite:///m.db", "give a server"),
        ("sweep pop --detach --cluster=", "needs --cluster"),
        ("fetch s --cluster=", "as --cluster"),
        ("fetch ../s", "cannot be a name"),
        ("logs s", "holds no 's'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(words, cause, cli, cluster, log):
    assert cause in refusal(cli, *words.split())
    assert (cluster.sent, cluster.jobs) == ([], {})


@pytest.mark.parametrize("theirs", [{"version": "0.9.0"}, {"source": "edited"}])
def test_other_code_on_the_cluster_is_refused_with_the_cure(theirs, cli, cluster):
    cluster.hello |= theirs
    assert "`ray up cluster.yaml`" in refusal(cli, "sweep", "pop")
    code, _, stderr = cli("status")
    assert (code, "`ray up cluster.yaml`" in stderr) == (0, True)


def test_credentials_are_in_no_job_and_no_file(cli, cluster, log):
    uri = "http://ada:hunter2@127.0.0.1:9"
    printed = cli("sweep", "pop", "--data", "log.csv", "--tracking-uri", uri)
    files = [file for top in (cluster.out.parent, Path()) for file in top.rglob("*")]
    stored = b"".join(file.read_bytes() for file in files if file.is_file())
    assert (printed[0], "hunter2" in f"{printed} {cluster.jobs}", b"hunter2" in stored) == (
        0,
        False,
        False,
    )
