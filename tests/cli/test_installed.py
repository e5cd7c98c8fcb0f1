"""The built wheel, outside the checkout, does what the README says."""

import os
import re
import shlex
import sys
import sysconfig
import zipfile

import pytest

from devtools.processes import (
    ROOT,
    SMALL,
    answers,
    assert_whole,
    background,
    free_port,
    run,
    wait_for,
)
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.models.registry import MODELS

pytestmark = pytest.mark.slow

README = (ROOT / "README.md").read_text()
SHRINK = {
    "sweep": ["--trials", "3", "--epochs", "2", *SMALL],
    "ablate": ["--seeds", "2", "--epochs", "1"],
    "compare": ["--trials", "1", "--seeds", "2", "--epochs", "1", "--set", "dim=8"],
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment with this one's dependencies and raysbr from its wheel."""
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    next(folder.glob("venv/lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    python, [wheel] = folder / "venv/bin/python", folder.glob("*.whl")
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--ignore-installed",
        wheel,
        cwd=folder,
    )
    assert (
        str(folder) in run(python, "-c", "import raysbr; print(raysbr.__file__)", cwd=folder).stdout
    )
    return folder


@pytest.fixture
def user(installed, tmp_path):
    simulate(Shop(sessions=100, items=30)).to_csv(tmp_path / "clicks.csv", index=False)
    return {
        "cwd": tmp_path,
        "env": os.environ | {"PATH": f"{installed}/venv/bin:{os.environ['PATH']}"},
    }


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_the_wheel_holds_the_spaces_the_template_and_py_typed(installed):
    names = set(zipfile.ZipFile(next(installed.glob("*.whl"))).namelist())
    spaces = {f"raysbr/search_spaces/{model}.yaml" for model in MODELS}
    assert spaces | {"raysbr/py.typed", "raysbr/analysis/templates/report.html"} <= names


def test_the_first_sweep(user):
    assert blocks("sh")[0].strip().endswith("python -m raysbr.sweep dcmi")
    done = run("python", "-m", "raysbr.sweep", "dcmi", *SHRINK["sweep"], **user)
    assert "simulated" in done.stdout
    assert [line for line in done.stderr.splitlines()[2:] if not line.startswith("[")] == []
    next_command = shlex.split(re.search(r"Next: +(.*)", done.stdout)[1])
    assert_whole(user["cwd"] / "runs", next_command[-1], 3)
    port = free_port()
    with background(*next_command, "--port", port, **user):
        page = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get-by-name"
        wait_for(lambda: answers(f"{page}?experiment_name={next_command[-1]}"))


def test_the_commands_for_your_own_data(user):
    [block] = [each for each in blocks("sh") if "clicks.csv" in each]
    commands = [shlex.split(line, comments=True) for line in block.splitlines()]
    for words in commands:
        smaller = [w for w in SHRINK.get(words[1], []) if w not in SMALL or words[1] == "compare"]
        assert run(*words, *smaller, **user).stdout
    assert len(list(user["cwd"].glob("runs/*/report/report.html"))) == 4


def test_the_python_example(user):
    [example] = blocks("python")
    smaller = example.replace("trials=20", "trials=2, epochs=1")
    assert smaller != example
    assert "mrr_at_20" in run("python", "-c", smaller, **user).stdout
