"""The built wheel, outside the checkout, does what the README and the guide for shops say."""

import json
import os
import re
import shlex
import sys
import sysconfig
import zipfile
from contextlib import ExitStack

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
from raysbr.models.registry import MODELS
from tests.docs.pages import blocks, script

pytestmark = pytest.mark.slow

SHRINK = ["--trials", "3", "--epochs", "2", *SMALL]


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
    return {
        "cwd": tmp_path,
        "env": os.environ | {"PATH": f"{installed}/venv/bin:{os.environ['PATH']}"},
    }


def test_the_wheel_holds_the_spaces_the_template_and_py_typed(installed):
    names = set(zipfile.ZipFile(next(installed.glob("*.whl"))).namelist())
    spaces = {f"raysbr/search_spaces/{model}.yaml" for model in MODELS}
    assert spaces | {"raysbr/py.typed", "raysbr/report/templates/report.html"} <= names


def test_the_first_sweep(user):
    assert (
        script("README.md", "raysbr.sweep dcmi\n").strip().endswith("\npython -m raysbr.sweep dcmi")
    )
    done = run("python", "-m", "raysbr.sweep", "dcmi", *SHRINK, **user)
    assert "simulated" in done.stdout
    others = [line for line in done.stderr.splitlines()[2:] if not line.startswith("[")]
    assert [line.partition(":")[0] for line in others] == ["Trials", "Charts", "Serve"]
    next_command = shlex.split(re.search(r"Next: +(.*)", done.stdout)[1])
    assert_whole(user["cwd"] / "runs", next_command[-1], 3)
    assert "Score" in run(*shlex.split(re.search(r"Then: +(.*)", done.stdout)[1]), **user).stdout
    port = free_port()
    with background(*next_command, "--port", port, **user):
        page = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get-by-name"
        wait_for(lambda: answers(f"{page}?experiment_name={next_command[-1]}"))


def test_the_guide_for_shops(user):
    port = free_port()
    smaller = {
        "--trials 12 ": "--trials 4 --epochs 1 --set dim=8 ",
        "5001": str(port),
        "1500": "300",
    }
    printed = []
    with ExitStack() as servers:
        for block in blocks("docs/guides/shop.md", "sh", "python", smaller=smaller):
            command = ["python", "-c"] if block.language == "python" else ["bash", "-ec"]
            if "models serve" in block.code:
                servers.enter_context(background(*command, block.code, **user))
                wait_for(lambda: answers(f"http://127.0.0.1:{port}/ping"))
            else:
                printed.append(run(*command, block.code, **user).stdout)
    *_, listed, served, refitted, compared = printed
    [answer] = json.loads(served)["predictions"]
    assert answer["items"] == re.findall(r"^ *(\d+) +\S+ *$", listed, re.MULTILINE)
    assert "models:/shop/2" in refitted and "Against shop" in compared
