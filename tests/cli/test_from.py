"""`--from SWEEP` inherits that sweep's flags, and a given flag changes only itself."""

import json
import shutil

import pytest

import raysbr
from devtools.processes import ROOT
from raysbr.data.options import DataOptions
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.errors import InputError

FIRST = "--data log.csv --item-column sku_no --test-share 0.2 --set dim=4 --epochs 1"


@pytest.fixture
def sweep(cli, without_ray, tmp_path):
    def sweep(words, name="next", code=0):
        command = f"sweep stamp --name {name} --out {tmp_path}/runs --json {words}"
        ended, stdout, stderr = cli(*command.split())
        assert ended == code, stderr
        return (
            stderr
            if code
            else (
                json.loads(stdout),
                raysbr.load_result(name, tmp_path / "runs").experiment.manifest,
            )
        )

    log = simulate(Shop(sessions=60, items=20)).rename(columns={"item_id": "sku_no"})
    log.to_csv("log.csv", index=False)
    sweep(f"{FIRST} --objective recall_at_10 --trials 2", "first")
    return sweep


def test_a_given_flag_changes_only_itself(sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "runs")
    result, manifest = sweep("--from first --trials 2 --min-prefix 2 --test-days 5 --set dropout=0")
    assert (result["simulated"], result["objective"]) == (False, "recall_at_10")
    assert DataOptions(**manifest.data.options) == DataOptions(
        data=(str(tmp_path / "log.csv"),), item_column="sku_no", min_prefix=2, test_days=5
    )
    space = manifest.spaces["stamp"]
    assert [space.defaults[key] for key in ("dim", "epochs", "dropout")] == [4, 1, 0]
    assert not {"dim", "dropout"} & space.search.keys()
    assert any("tried 1 of the best trials" in note for note in result["notes"])


@pytest.mark.parametrize("log", ["the same", "a later export", "without times"])
def test_no_window_tests_on_what_chose_the_settings(log, without_ray, tmp_path):
    events = simulate(Shop(sessions=200, items=20)).sort_values("timestamp")
    if log == "without times":
        events = events[["session_id", "item_id"]]
    earlier = events.head(-10) if log == "a later export" else events
    small = {"settings": {"dim": 4}, "epochs": 1, "trials": 1, "out": tmp_path}
    raysbr.run_sweep("srgtm", earlier, name="one", **small)
    raysbr.run_sweep("srgtm", earlier, name="three", data_options={"windows": 3}, **small)

    def ablate(origin, **options):
        study = {"studies": ["positions"], "seeds": 1, "out": tmp_path}
        ablation = raysbr.run_ablation(
            "srgtm", events, from_sweep=origin, data_options=options, **study
        )
        return [note for note in ablation.result["notes"] if "now test events" in note]

    with pytest.raises(InputError, match=r"now test events\. Run it with the same --windows"):
        ablate("one", windows=3)
    assert ablate("one", test_share=0.3)
    assert not ablate("three")


def test_a_changed_or_missing_file_is_noticed(sweep, tmp_path):
    lines = (tmp_path / "log.csv").read_text().splitlines()
    (tmp_path / "log.csv").write_text("\n".join(lines[:-1]))
    assert "no longer holds" in sweep("--from first --min-prefix 2", code=2)
    result, _ = sweep("--from first --data log.csv --trials 1")
    assert any("No trial started from first" in note for note in result["notes"])
    (tmp_path / "log.csv").unlink()
    assert "cannot be read" in sweep("--from first", "third", code=2)


def test_from_a_sweep_in_format_1(cli, without_ray, tmp_path):
    shutil.copytree(ROOT / "tests/stored/format-1/half-done", tmp_path, dirs_exist_ok=True)
    words = "sweep srgtm --from half-sweep --trials 1 --epochs 1 --out . --json"
    best = json.loads(cli(*words.split())[1])["best"]
    assert best["params"]["input_skip"], "a new sweep has today's defaults"
    stored = json.loads((tmp_path / "expected.json").read_text())
    dropping = stored["half-sweep"]["trials"]["srgtm-0000"]["cases"]
    assert best["validation"]["cases"] > dropping, "and today's rule for unknown targets"
