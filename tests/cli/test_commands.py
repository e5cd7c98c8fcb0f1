import json
import re
import sys

import numpy as np
import pytest

import raysbr
from devtools.processes import RAYSBR, SMALL, run
from raysbr import __version__
from raysbr.errors import InputError
from raysbr.models import registry
from raysbr.redaction import redact
from raysbr.spaces.files import load_space


def loaded_after(code):
    script = f"import sys\ntry: {code}\nfinally: print(*sys.modules, file=sys.stderr)"
    return set(run(sys.executable, "-c", script).stderr.split())


def test_help_imports_nothing_heavy():
    loaded = loaded_after("from raysbr.cli.app import app; app(['sweep', '--help'])")
    assert "raysbr.cli.app" in loaded
    assert not loaded & {"torch", "ray", "mlflow", "optuna", "pandas", "numpy"}


def test_train_prints_one_json_object_that_says_simulated(cli):
    code, stdout, stderr = cli("train", "dcmi", *SMALL, "--epochs", 1, "--threads", 1, "--json")
    result = json.loads(stdout)
    assert (code, result["simulated"], "test" in result) == (0, True, False)
    assert set(result["validation"]["domains"]) == {"books", "films"}
    assert "simulated" in stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sweep dcim", "did you mean 'dcmi'"),
        ("sweep dcmi --set alhpa=1", "did you mean 'alpha'"),
        ("sweep dcmi --set alpha", "key=value"),
        ("sweep dcmi --shop domains=1", "needs two domains"),
        ("sweep dcmi --trials 0", "--trials"),
        ("sweep dcmi --workers 0", "workers"),
        ("sweep dcmi --workers 2 --gpus-per-trial 0.5", "cannot share a GPU"),
        ("sweep dcmi --objective loss", "mrr_at_20"),
        ("sweep dcmi --space missing.yaml", "missing.yaml"),
        ("sweep dcmi --preset papr", "paper-book-movie"),
        ("sweep pop --name ../up", "cannot be a name"),
        ("sweep pop --tracking-uri ./mlruns", "sqlite:///"),
        ("sweep pop --out gs://ada:secret@bucket", "gs://bucket: storage must be"),
        ("sweep pop --data missing.csv", "missing.csv"),
        ("sweep missing.py:Model", "missing.py"),
        ("ablate srgtm --study position", "did you mean 'positions'"),
        ("ablate pop", "declares no variants"),
        ("ablate srgtm --from nothing", "holds no 'nothing'"),
        ("compare srgnn --set tau=1", "'tau'"),
        ("report nothing", "holds no 'nothing'"),
        ("recommend nothing 1", "holds no 'nothing'"),
    ],
)
def test_bad_input_exits_with_2_before_ray_starts(words, cause, cli):
    code, stdout, stderr = cli(*words.split(), "--json")
    assert (code, stdout, cause in stderr) == (2, "", True), stderr


def test_space_writes_a_copy_and_overwrites_nothing(cli, tmp_path):
    assert cli("space", "dcmi")[0] == 0
    assert load_space("dcmi", tmp_path / "dcmi.yaml") == load_space("dcmi")
    (tmp_path / "dcmi.yaml").write_text("mine")
    assert (cli("space", "dcmi")[0], (tmp_path / "dcmi.yaml").read_text()) == (2, "mine")


def test_models_lists_every_default(cli):
    listed = json.loads(cli("models", "--json")[1])
    assert (len(listed), list(listed)[:2]) == (21, ["dcmi", "srgtm"])
    for name, kind in registry.MODELS.items():
        assert listed[name]["defaults"].keys() == kind.Config.model_fields.keys()
    assert [listed[name]["defaults"]["dim"] for name in ("dcmi", "srgtm")] == [64, 96]
    assert listed["stan"]["presets"] == ["paper-yoochoose", "paper-retailrocket"]
    assert listed["pop"]["about"] == "The most clicked items, whatever the input."


@pytest.mark.slow
def test_an_entry_point_names_a_model_that_travels_with_its_package(tmp_path, monkeypatch):
    for name, content in {
        "lab/__init__.py": "",
        "lab/base.py": "from raysbr.models.session.srgnn import SrGnn",
        "lab/mine.py": "from .base import SrGnn\nclass Mine(SrGnn): pass",
        "lab/mine.yaml": "defaults: {dim: 4}",
        "lab-1.dist-info/METADATA": "Name: lab\nVersion: 1",
        "lab-1.dist-info/entry_points.txt": "[raysbr.models]\nmine = lab.mine:Mine",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.syspath_prepend(tmp_path)
    name = registry.resolve("mine")
    assert load_space(name).defaults["dim"] == 4
    elsewhere = "from raysbr.models.plugins import Plugin;"
    elsewhere += "print(Plugin.model_validate_json(input()).load())"
    sent = registry.PLUGINS[name].model_dump_json()
    assert "lab.mine.Mine" in run(sys.executable, "-c", elsewhere, input=sent).stdout


def test_version_and_completion(monkeypatch):
    assert run(*RAYSBR, "--version").stdout == f"raysbr {__version__}\n"
    for key, value in {
        "_RAYSBR_COMPLETE": "complete_bash",
        "COMP_WORDS": "raysbr sweep --wor",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(key, value)
    assert run(*RAYSBR).stdout.split() == ["--workers"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at https://ada:p@ss/w0rd@host:5000/x failed", "at https://host:5000/x failed"),
        ("--out=s3://KEY:SECRET@bucket/a", "--out=s3://bucket/a"),
        (
            "postgresql://db/x?user=a&password=b&ssl=1",
            "postgresql://db/x?user=a&password=***&ssl=1",
        ),
        ("sqlite:////home/ada@lab/mlflow.db", "sqlite:////home/ada@lab/mlflow.db"),
    ],
)
def test_credentials_are_removed(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "uri", ["http://ada:1 hunter's2@127.0.0.1:9", "http://127.0.0.1:9/?token=a hunter2"]
)
def test_a_secret_with_a_space_is_neither_printed_nor_stored(uri, cli, without_ray, tmp_path):
    _, stdout, stderr = cli(
        "sweep", "pop", "--shop", "sessions=40", "--tracking-uri", uri, "--json"
    )
    raysbr.run_sweep("pop", data_options={"shop": {"sessions": 41}}, tracking_uri=uri)
    stored = [path.read_text() for path in tmp_path.glob("runs/*/*.json")]
    assert "127.0.0.1:9" in stdout
    assert not any(
        "hunter" in text for text in (stdout, stderr, redact(f"at {uri} it failed"), *stored)
    )


def test_control_characters_in_ids_do_not_reach_the_terminal(cli, without_ray, tmp_path):
    rows = [f"{s},\x1b[2J{i},\x1b]0;{'ab'[i % 2]}\x07" for s in range(30) for i in range(6)]
    (tmp_path / "log.csv").write_text("\n".join(["session,item,domain", *rows]))
    for words in (
        ["sweep", "pop", "--data", "log.csv", "--name", "s"],
        ["recommend", "s", "\x1b[2J1", "\x9b?"],
        ["recommend", "s", "1", "--domain", "c"],
    ):
        printed = "".join(cli(*words)[1:])
        assert "[2J" in printed or "]0;" in printed
        assert not set(printed) & set("\x1b\x07\x9b")


@pytest.mark.parametrize("option", ["workers", "gpus_per_trial", "name", "tracking_uri"])
def test_train_model_refuses_what_it_cannot_do(option):
    with pytest.raises(InputError, match=f"takes no '{option}'"):
        raysbr.train_model("pop", **{option: 2})


def test_train_picks_its_epoch_by_the_objective(cli):
    words = [*SMALL, "--epochs", 6, "--threads", 1, "--objective", "recall_at_20", "--json"]
    _, stdout, stderr = cli("train", "stamp", "--set", "schedule=constant", *words)
    curves = np.array(re.findall(r"Recall@20 (\S+), MRR@20 (\S+)", stderr), float)
    assert curves[:, 0].argmax() != curves[:, 1].argmax(), "or this test would show nothing"
    assert json.loads(stdout)["epoch"] == curves[:, 0].argmax() + 1


@pytest.mark.parametrize(
    ("words", "notes"),
    [
        ("sweep pop --epochs 3 --trials 5", ["--epochs has no effect", "nothing to search"]),
        (
            "train srgnn --epochs 1 --threads 1 --set scoring=dot --set scale=3",
            ["--set scale has no"],
        ),
        ("sweep srgnn --epochs 1 --trials 1 --set scale=3", []),
    ],
)
def test_a_flag_without_effect_is_named(words, notes, cli, without_ray):
    printed = cli(*words.split(), "--shop", "sessions=40")[1]
    assert all(note in printed for note in notes)
    assert ("no effect" in printed) == bool(notes)


@pytest.mark.parametrize(
    ("folder", "prefix", "counts", "scores"),
    [
        ("yoochoose-1-64", 1, (369_859, 55_898), (0.07308, 0.01690)),
        ("retailrocket", 2, (433_648, 15_132), (0.02379, 0.00501)),
        ("yoochoose-100k", 1, (52_484, 10_152), (0.08944, 0.02635)),
    ],
)
@pytest.mark.slow
def test_pop_on_the_standard_splits(folder, prefix, counts, scores, cli, real_data):
    train, test = (next((real_data / folder).glob(f"{side}.*")) for side in ("train", "test"))
    words = ["--data", train, "--test-data", test, "--min-prefix", prefix, "--threads", 1]
    result = json.loads(cli("train", "pop", "--final", *words, "--json")[1])
    assert (result["training_cases"], result["test"]["cases"]) == counts
    assert (result["test"]["recall_at_20"], result["test"]["mrr_at_20"]) == pytest.approx(
        scores, abs=5e-6
    )


@pytest.mark.parametrize("command", ["train", "sweep", "ablate", "compare"])
def test_every_command_that_trains_refuses_a_leak(command, cli, real_data):
    folder = real_data / "amazon-leaky"
    code, _, stderr = cli(
        command, "dcmi", "--data", folder / "train.csv.gz", "--test-data", folder / "test.csv.gz"
    )
    assert (code, "3,432" in stderr) == (2, True)
