"""What docs/architecture.md says that a new option, metric or stage needs is all that it needs."""

import re
import shutil
import sys

import numpy as np
import pytest

import raysbr
from devtools.processes import ROOT, run
from raysbr.lists import lister
from raysbr.lists.ranking import MISS
from raysbr.lists.stages import Stage
from raysbr.training.evaluation import evaluate
from tests.helpers import shop_fold, trained

BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
WITH_NEW_FLAGS = """
import inspect, sys, raysbr, raysbr.cli.app, raysbr.experiments.driver, raysbr.tracking.mirror
from devtools.reference import commands_page
from tests.local_runs import run_trials_here
raysbr.experiments.driver._run_on_ray = run_trials_here
raysbr.tracking.mirror.Mirror.close = lambda *_: False

def cli(words):
    sys.argv = ["raysbr", *words.split()]
    try:
        raysbr.cli.app.main()
    except SystemExit as ended:
        return ended.code

raysbr.simulate_shop({"sessions": 40}).to_csv("log.csv", index=False)
assert cli("sweep pop --data log.csv --name s --longest-session 7 --max-size 2.5") == 0
assert cli("sweep --name s --max-size 3") == cli("sweep pop --max-size 0") == 2
assert inspect.signature(raysbr.run_sweep).parameters["max_size"].annotation == float | None
result = raysbr.run_sweep(name="s")
assert result.experiment.manifest.options["max_size"] == 2.5
assert result.recommender().reading["longest_session"] == 7
assert raysbr.run_sweep("pop", from_sweep="s").recommender().reading["longest_session"] == 7
assert commands_page().count("--longest-session") == 2 and "--max-size MB" in commands_page()
"""
WITH_A_NEW_METRIC = """
import sys, raysbr
print(raysbr.load_result("paper-shop", sys.argv[1], metric="rbp_at_5").result["bases"][0]["test"])
"""


def block(word):
    [found] = [each for each in BLOCKS if word in each]
    return found


def edited_copy(folder, edits):
    for name in ("raysbr", "search_spaces", "devtools", "tests"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("stored"))
    for file, (old, new) in edits.items():
        source = (folder / "raysbr" / file).read_text()
        assert source.count(old) == 1
        (folder / "raysbr" / file).write_text(source.replace(old, new))


@pytest.mark.slow
def test_a_flag_needs_only_its_declaration(tmp_path):
    def before(line, word):
        return line, re.sub(r"(?m)^(?=.)", "    ", block(word).partition("\n")[2]) + line

    edits = {
        "data/options.py": before("    detected: Detected", "longest_session"),
        "planning/options.py": before("    sampler: Annotated", "max_size"),
    }
    edited_copy(tmp_path, edits)
    printed = run(sys.executable, "-c", WITH_NEW_FLAGS, cwd=tmp_path).stderr
    assert "--max-size was 2.5 and is now 3" in printed and "--max-size must be from 1" in printed


@pytest.mark.slow
def test_a_metric_needs_one_file_and_works_on_stored_ranks(tmp_path):
    listed = "METRICS: tuple[type[Metric], ...] = (Recall, ReciprocalRank, DiscountedGain"
    edited_copy(tmp_path, {"metrics.py": (listed, f"{block('(Metric)')}\n{listed}, RankBiased")})
    stored = ROOT / "tests/stored/format-2"
    printed = run(sys.executable, "-c", WITH_A_NEW_METRIC, stored, cwd=tmp_path).stdout
    experiment = raysbr.load_result("paper-shop", stored).experiment
    ranks = np.array([experiment.cases(each)["rank"] for each in experiment.tested_refits("srgtm")])
    for cutoff in (5, 20):
        found = float(re.search(rf"'rbp_at_{cutoff}': ([\d.]+)", printed)[1])
        assert found == pytest.approx((0.8 ** (ranks - 1.0) * (ranks <= cutoff)).mean())


def test_a_stage_reaches_evaluation_past_the_shortcut(monkeypatch):
    fold, names = shop_fold(sessions=80, items=100), {"Stage": Stage, "np": np, "Lists": object}
    model = trained("stamp", fold, epochs=1)
    exec(block("(Stage)"), names)
    before = evaluate(model, fold).rank
    monkeypatch.setattr(lister, "STAGES", (*lister.STAGES, names["ClickedOften"]))
    after, is_rare = evaluate(model, fold).rank, fold.catalogues[0].counts[fold.scored.target] < 10
    assert is_rare.any() and (after[is_rare] == MISS).all()
    assert (after[~is_rare] <= before[~is_rare]).all() and (after < before).any()
