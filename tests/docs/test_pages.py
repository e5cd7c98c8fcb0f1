"""The manual matches the code. Trials run here; `test_installed` has the pages that need Ray."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

import raysbr
from devtools.processes import ROOT
from devtools.reference import PAGES
from raysbr.cli.app import app
from raysbr.cli.help import OPENINGS, example
from tests.docs.pages import blocks, script
from tests.helpers import compile_latex

MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
TINY = "--epochs 1 --set dim=8"


def succeed(cli, lines):
    printed = []
    for line in lines.splitlines():
        program, *words = shlex.split(line, comments=True)
        code, stdout, stderr = cli(*words)
        assert (program, code) == ("raysbr", 0), stderr
        printed.append(stdout)
    return "".join(printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_generated_page_is_current(page):
    assert page.read_text() == PAGES[page](), "run `python -m devtools.reference`"


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    broken = []
    for page in MANUAL:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_every_command_in_the_manual_has_flags_that_exist():
    commands = get_command(app).commands
    lines = [example(name) for name in OPENINGS]
    for page in MANUAL:
        for block in blocks(page, "sh"):
            lines += (
                block.code.replace("\\\n", "").replace("python -m raysbr.", "raysbr ").splitlines()
            )
    written = [shlex.split(line, comments=True) for line in lines if line.startswith("raysbr ")]
    assert commands.keys() == OPENINGS.keys() and len(written) > 50
    for _, name, *words in written:
        known = {flag for each in commands[name].params for flag in each.opts}
        assert {word for word in words if word.startswith("--")} <= known, (name, words)


def test_the_readme_on_your_own_data(cli, without_ray):
    raysbr.simulate_shop({"sessions": 100}).to_csv("clicks.csv", index=False)
    smaller = {
        "--name first": f"--name first --trials 2 {TINY}",
        "--trials 30": "--trials 3",
        "--hours 1": f"--trials 3 {TINY}",
        "--study positions": "--study positions --seeds 2",
        "srgnn --data": f"srgnn --trials 1 --seeds 2 {TINY} --data",
    }
    printed = succeed(cli, script("README.md", "raysbr inspect", smaller))
    assert all(title in printed for title in ("Leaderboard", "Ablations", "Comparison"))
    [python] = blocks("README.md", "python", smaller={"trials=20": "trials=2, epochs=1"})
    exec(python.code, names := {})
    assert len(names["result"].trials) == 2


@pytest.mark.slow
def test_the_guide_for_researchers(cli, without_ray):
    smaller = {"--trials 6": "--trials 2 --shop sessions=100", "epochs: 8": "epochs: 2"}
    smaller |= {
        "seeds: 3": "seeds: 2",
        "sessions: 600": "sessions: 100",
        "--epochs 3": "--epochs 1",
    }
    printed = ""
    for block in blocks(
        "docs/guides/research.md", "sh", "python", "yaml", "latex", smaller=smaller
    ):
        if block.file:
            Path(block.file).write_text(block.code)
        elif block.language == "sh":
            printed += succeed(cli, block.code)
        else:
            compile_latex(Path.cwd(), block.code)
    assert re.search(r"no positions +5 ", printed)
    assert re.search(r"Model +Ordered +Unordered +Mean rank", printed)
    assert Path("paper.pdf").exists()


def test_the_loss_term_of_the_page_on_your_own_model(cli):
    [block] = [each for each in blocks("docs/own-model.md", "python") if each.file]
    Path(block.file).write_text(block.code)
    words = ["train", f"{block.file}:Steady", *TINY.split(), "--shop", "sessions=100", "--set"]
    printed = [cli(*words, f"steadiness={weight}")[2] for weight in (0, 1)]
    plain, with_term = (float(re.search(r"loss ([\d.]+)", each)[1]) for each in printed)
    assert with_term > plain + 0.1
