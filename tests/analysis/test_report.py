import csv
import io
import json
import re
from functools import partial
from html.parser import HTMLParser

import pytest

from raysbr.analysis.results import summarise
from raysbr.data.options import DataOptions
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.planning.ablations import AblationPlanner
from raysbr.planning.comparisons import comparison_plan
from raysbr.planning.request import Entry
from raysbr.report.page import report_files
from raysbr.spaces.files import load_space
from tests.analysis.by_hand import interval_by_hand
from tests.helpers import compile_latex
from tests.local_runs import plan_of_sweep, run_locally, run_trials_here

NAMES = ["<script>alert(1)</script>", "=1+1", "a_b%", r"[x] $\frac{ & #^~ | α"]
DATA = DataOptions(shop=Shop(sessions=80, items=30, domains=2))
SMALL = {"dim": 8, "epochs": 2}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(html.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


@pytest.fixture(scope="module")
def ablation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ablation")
    changes = [
        {"direction": "first"},
        {"fusion": "max"},
        {"fusion": "bilinear"},
        {"learning_rate": 1e38},
    ]
    studies = {
        NAMES[0]: {"variants": dict(zip(NAMES, changes, strict=True))},
        NAMES[3]: {"curve": "tau", "values": [0.2, 0.5]},
        NAMES[2]: {"cross": {"tau": [0.2, 0.5], "fusion": ["max", "bilinear"]}},
    }
    (folder / "space.yaml").write_text(json.dumps({"ablations": studies}))
    file = load_space("dcmi", folder / "space.yaml", fixed=SMALL)

    def plan(dataset):
        return AblationPlanner("dcmi", file, dataset, 0, 2, 0).plan(file.ablations)

    experiment = run_locally(plan, DATA, folder, "<b>name")
    result = summarise(experiment)
    return experiment, result, report_files(experiment, result)


def test_rows(ablation):
    experiment, result, _ = ablation
    one_way, fused, same, broken = result["rows"]
    [base] = result["bases"]
    assert fused["delta"] == pytest.approx(fused["mean"] - base["mean"])
    study = experiment.manifest.studies[0]
    expected = interval_by_hand(experiment, study.variants[1], study.base, comparisons=3)
    assert fused["interval"] == pytest.approx(expected)
    assert (same["verdict"], same["seeds"], same["delta"]) == ("not applicable", 0, None)
    assert (broken["verdict"], broken["interval"]) == ("inconclusive", None)
    assert "failed" in broken["note"]
    base_tests = [
        t.test
        for s in experiment.manifest.studies[0].base.searches
        for t in experiment.tested_refits(s)
    ]
    in_books = sum(test["domains"]["books"]["mrr_at_20"] for test in base_tests) / 2
    assert one_way["delta"] == pytest.approx(one_way["mean"] - in_books)


def test_the_page_is_self_contained_and_names_stay_text(ablation):
    page = Page(ablation[2]["report.html"])
    assert not page.tags & {"script", "b", "link"}
    assert page.links
    assert all(link.startswith("data:") for link in page.links)
    assert {*NAMES, "<b>name"} <= set(page.text)


def test_csv_cells_are_no_formulas(ablation):
    rows = list(csv.DictReader(io.StringIO(ablation[2]["ablations.csv"].decode("utf-8-sig"))))
    assert [row["Variant"] for row in rows] == ["base", NAMES[0], "'=1+1", *NAMES[2:]]
    assert float(rows[2]["Delta"]) == pytest.approx(
        100 * ablation[1]["rows"][1]["delta"], abs=0.005
    )


def test_markdown_keeps_its_columns(ablation):
    lines = ablation[2]["ablations.md"].decode().split("\n\n")[0].splitlines()
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in lines}) == 1
    assert r"\<script\>" in lines[2]


def test_every_file_says_that_the_data_is_simulated(ablation):
    assert all(b"imulated" in content for content in ablation[2].values())


def test_the_latex_compiles(ablation, tmp_path):
    tables = b"".join(content for name, content in ablation[2].items() if name.endswith(".tex"))
    assert rb"a\_b\%" in tables
    compile_latex(tmp_path, tables.decode())
    assert (tmp_path / "paper.pdf").stat().st_size > 10_000


def test_a_sweeps_report_has_every_plot(tmp_path):
    plan = partial(plan_of_sweep, "dcmi", load_space("dcmi", fixed=SMALL), trials=7)
    experiment = run_locally(plan, DATA, tmp_path, "s")
    files = report_files(experiment, summarise(experiment))
    plots = ("history", "parallel", "settings", "curves", "cost")
    assert {f"dcmi-{plot}.svg" for plot in plots} | {"leaderboard.csv", "slices.tex"} <= set(files)
    assert "dcmi-importance.svg" not in files  # It could tell nothing.
    assert experiment.manifest.data.fingerprint in Page(files["report.html"]).text


def test_a_comparison_says_when_a_simple_baseline_wins(tmp_path):
    rows = [f"{s},{item}" for s in range(60) for item in (100 + s % 30, 1, 200 + s % 30, 1, 1)]
    (tmp_path / "log.csv").write_text("\n".join(["session,item", *rows]))
    data = DataOptions(data=(str(tmp_path / "log.csv"),), min_item_count=1)
    spaces = {
        "srgnn": load_space("srgnn", fixed=SMALL | {"learning_rate": 1e-9}),
        "pop": load_space("pop"),
    }
    result = summarise(
        run_locally(
            partial(
                comparison_plan,
                {Entry(m): space for m, space in spaces.items()},
                trials=1,
                seeds=3,
                seed=0,
            ),
            data,
            tmp_path,
            "c",
        )
    )
    assert result["rows"][0]["delta"] > 0.2
    assert "The simple baseline pop wins" in result["notes"][-1]


def test_a_domains_control_codes_reach_no_terminal_and_no_file(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("raysbr.experiments.driver._run_on_ray", run_trials_here)
    monkeypatch.setattr("raysbr.tracking.mirror.Mirror.close", lambda *_: False)
    log = simulate(DATA.shop).replace({"books": "a\x1b]0;title\x07b\x9b"})
    log.to_csv("log.csv", index=False)
    printed = ""
    for words in ("inspect", "train pop", "sweep pop --name s"):
        code, stdout, stderr = cli(*words.split(), "--data", "log.csv")
        assert code == 0, stderr
        printed += stdout + stderr
    files = [each.read_text() for each in (tmp_path / "runs/s/report").iterdir()]
    assert "title" in printed and any("title b" in each for each in files)
    assert not any(re.search("[\x07\x1b\x9b]", each) for each in [printed, *files])
