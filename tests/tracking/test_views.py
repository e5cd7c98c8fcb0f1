"""Every link that a command prints, opened in a real browser on a real MLflow server."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from devtools.processes import RAYSBR, answers, background, free_port, mlflow_runs, run, wait_for
from raysbr.tracking.store import UI_PORT, Store

pytestmark = pytest.mark.slow
SMALL = ["--shop", "sessions=60", "--shop", "items=20", "--epochs", "2", "--out", "out"]
SUITE = """
data: {shop: {shop: {sessions: 60, items: 20}}}
models: [stamp, pop]
studies: [{model: srgtm, studies: positions, tuned: false}]
trials: 2
seeds: 2
epochs: 1
"""
EXPLORED = ["alpha", "beta", "tau", "dim", "fusion"]


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """The folder, and each command's output by the name of its experiment."""
    folder = tmp_path_factory.mktemp("views")
    (folder / "suite.yaml").write_text(SUITE)
    commands = {
        "sweep": ["sweep", "dcmi", *SMALL],
        "cross": [
            "ablate",
            "dcmi",
            "--study",
            "fusion",
            "--cross",
            "fusion,min_item_count",
            "--seeds",
            2,
            *SMALL,
        ],
        "suite": ["suite", "suite.yaml", "--out", "out"],
    }
    return folder, {
        name: run(*RAYSBR, *words, "--name", name, cwd=folder) for name, words in commands.items()
    }


@pytest.fixture(scope="module")
def served(printed):
    """`raysbr ui suite`, with a browser that only notes its address. Yields the port."""
    folder, port = printed[0], free_port()
    (folder / "browser").write_text(f'#!/bin/sh\necho "$1" > {folder}/opened\n')
    (folder / "browser").chmod(0o755)
    command = [*RAYSBR, "ui", "suite", "--out", "out", "--port", port]
    with background(*command, cwd=folder, env=os.environ | {"BROWSER": str(folder / "browser")}):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
        yield port


@pytest.fixture(scope="module")
def open_link(printed, served):
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI")
        pytest.skip("needs chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_link(name, label):
            """As on a first visit, when MLflow's assistant takes a quarter of the screen."""
            link = re.search(rf"^{label}: +(\S+)$", printed[1][name].stdout, re.MULTILINE)[1]
            for context in browser.contexts:
                context.close()
            page = browser.new_page(viewport={"width": 1440, "height": 1000})
            page.goto(link.replace(f":{UI_PORT}/", f":{served}/"))
            return page

        yield open_link


def header(page, key):
    return page.get_by_role("columnheader").get_by_text(key, exact=True)


def scores(page, metric="final/mrr_at_20"):
    """The column's cells, from the top of the screen down."""
    cells = page.locator(f'[role="gridcell"][col-id="metrics.`{metric}`"]')
    expect(cells.filter(has_text="0.").first).to_be_in_viewport()
    return [cell.inner_text() for cell in sorted(cells.all(), key=lambda c: c.bounding_box()["y"])]


def scroll_to(page, title):
    """The UI draws only the charts that are near the screen."""
    heading = page.get_by_role("heading", name=title)
    page.mouse.move(600, 900)
    wait_for(lambda: heading.count() or page.mouse.wheel(0, 50), 60)
    heading.first.scroll_into_view_if_needed()


def test_the_links_come_at_the_start_and_ui_opens_the_first(printed, served):
    folder, outputs = printed
    link = re.search(r"Trials: +(\S+)", outputs["sweep"].stdout)[1]
    assert outputs["sweep"].stderr.index(link) < outputs["sweep"].stderr.index("[20/20]")
    assert max(len(line) for each in outputs.values() for line in each.stdout.splitlines()) <= 100
    opened = wait_for(lambda: (folder / "opened").exists() and (folder / "opened").read_text())
    link = re.search(r"Trials: +(\S+)", outputs["suite"].stdout)[1]
    assert opened.strip() == link.replace(f":{UI_PORT}/", f":{served}/")


def test_runs_have_telling_names_a_user_and_each_term_of_the_loss(printed):
    store = Store.choose(None, str(printed[0] / "out"))
    client, runs = mlflow_runs(store.uri, "sweep")
    assert "0: defaults" in {each.info.run_name for each in runs}
    for each in (each.data for each in runs if "raysbr.trial" in each.data.tags):
        weighted = sum(
            float(each.params[weight]) * each.metrics[f"loss/{term}"]
            for weight, term in (("alpha", "contrastive"), ("beta", "adversarial"))
        )
        assert each.metrics["loss/main"] + weighted == pytest.approx(
            each.metrics["epoch/loss"], 1e-4
        )
        assert ("final/mrr_at_20" in each.metrics) == (each.tags["raysbr.status"] == "completed")
        assert each.tags["mlflow.user"]
        if each.tags["raysbr.stage"] == "design" and each.params["fusion"] == "max":
            assert "fusion=max" in each.tags["mlflow.runName"]
    description = client.get_experiment_by_name("sweep").tags["mlflow.note.content"]
    assert all(
        s in description for s in ("The winner is", "raysbr sweep dcmi", "simulated", "tau: ")
    )
    assert "fusion: max, seed 1" in {r.info.run_name for r in mlflow_runs(store.uri, "cross")[1]}


def test_a_sweeps_table_has_the_best_first_and_the_explored_keys(printed, open_link):
    page = open_link("sweep", "Trials")
    for key in ["final/mrr_at_20", *EXPLORED]:
        expect(header(page, key)).to_be_in_viewport()
    expect(header(page, "raysbr.status")).to_be_attached()
    shown = [float(text) for text in scores(page) if text != "-"]
    assert len(shown) > 10 and shown == sorted(shown, reverse=True)
    best = re.search(r"^winner +(\S+)", printed[1]["sweep"].stdout, re.MULTILINE)[1]
    assert 100 * shown[0] == pytest.approx(float(best), abs=0.006)


def test_a_sweeps_charts_have_the_explored_keys_and_the_curves(open_link):
    page = open_link("sweep", "Charts")
    for key in [*EXPLORED, "final/mrr_at_20"]:
        expect(page.locator(".parcoords").get_by_text(key, exact=True).first).to_be_in_viewport()
    for title in [*(f"{key} vs. final/mrr_at_20" for key in EXPLORED), "epoch/mrr_at_20"]:
        scroll_to(page, title)
    expect(page.locator(".scatterlayer .js-line").first).to_be_attached()


@pytest.mark.parametrize(
    ("name", "label", "group"),
    [
        ("cross", "Trials", "fusion: max"),
        ("suite", "Trials", "shop: stamp"),
        ("suite", "Studies", "shop: srgtm, positions: NP"),
    ],
)
def test_a_studys_table_is_grouped_and_has_test_scores(name, label, group, open_link):
    page = open_link(name, label)
    expect(page.get_by_text(re.compile(f"Group.*{group}")).first).to_be_attached()
    assert any(text.startswith("0.") for text in scores(page, "test_mean/mrr_at_20"))


@pytest.mark.parametrize("name", ["cross", "suite"])
def test_a_studys_charts_have_a_bar_for_each_group(name, open_link):
    page = open_link(name, "Charts")
    expect(page.get_by_role("heading", name="final/mrr_at_20").first).to_be_in_viewport()
    expect(page.locator(".barlayer .point").nth(1)).to_be_in_viewport()
