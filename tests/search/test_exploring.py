"""A sweep's design and its effects, with a formula in place of training."""

import math
import re
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raysbr.analysis.design_statistics import AdditiveModel
from raysbr.analysis.results import summarise
from raysbr.errors import InputError
from raysbr.planning.options import SweepOptions
from raysbr.planning.planner import make_plan
from raysbr.planning.request import Entry, Request
from raysbr.record.schema import Epoch, Progress
from raysbr.spaces.design import balanced_rows, fewest_rows
from raysbr.spaces.files import load_space
from tests.local_runs import plan_of_sweep
from tests.search.formula import DATA, DATASET, coordinator_for, finish

EXPLORED = ["alpha", "beta", "tau", "dim", "fusion"]


def planted(trial):
    """Each doubling of `dim` is worth two points, the mean one point, and dropout matters too."""
    params, noise = trial.params, np.random.default_rng(trial.seed).normal(0, 0.001)
    peak = 0.02 * math.log2(params["dim"]) + 0.01 * (params["fusion"] == "mean") + noise
    return [(peak + 0.2 * params["dropout"]) * factor for factor in (0.5, 0.8, 1)]


def sweep(folder, trials, limit=math.inf, **options):
    return finish(coordinator_for(folder, trials, **options), limit, planted)


def designed(experiment):
    return [trial for trial in experiment.search_trials() if trial.in_design]


def end(coordinator, trial, error=None):
    epoch = Epoch(loss=1, seconds=1, cpu_seconds=1, ended=1)
    epochs = [epoch.model_copy(update={"validation": {"mrr_at_20": v}}) for v in planted(trial)]
    coordinator.on_progress(trial, Progress(epochs=epochs, done=True, error=error))


@settings(max_examples=15)
@given(st.lists(st.integers(2, 6), min_size=1, max_size=5), st.integers(0, 99))
def test_a_design_is_balanced_wherever_it_is_cut_and_separates_its_keys(sizes, seed):
    rows = np.array(list(islice(balanced_rows(sizes, seed), fewest_rows(sizes) + 9)))
    for cut in range(1, len(rows)):
        for column, size in zip(rows[:cut].T, sizes, strict=True):
            assert np.ptp(np.bincount(column, minlength=size)) <= 1
    assert AdditiveModel(rows[: fewest_rows(sizes)], sizes).is_solvable


@pytest.mark.parametrize(
    ("model", "keys"), [("dcmi", EXPLORED), ("srgtm", ["neighbors", "dim", "fusion"])]
)
def test_the_default_budget_tries_every_listed_value_twice_and_all_of_each_range(model, keys):
    space = load_space(model)
    [search] = plan_of_sweep(model, space, DATASET).searches
    assert list(search.explored) == keys
    sizes = [len(values) for values in search.explored.values()]
    assert fewest_rows(sizes) == 14 >= 2 * max(sizes)
    for key, values in search.explored.items():
        dimension = space.search[key]
        places = [round(dimension.place(value), 2) for value in values]
        assert values == dimension.choices or places == [0, 0.5, 1]


def test_it_settles_then_explores_with_the_rest_held_and_then_combines_the_best(tmp_path):
    experiment = sweep(tmp_path, 20)
    tried, design = experiment.search_trials(), designed(experiment)
    assert design == tried[5:19]
    assert {trial.status for trial in design} == {"completed"}
    assert len({trial.seed for trial in [*design, tried[0]]}) == 15
    settled = max(tried[:5], key=lambda trial: max(trial.curve("mrr_at_20")))
    for trial in tried[5:]:
        assert {k for k, v in trial.params.items() if v != settled.params[k]} <= set(EXPLORED)
    assert min(Counter(trial.params["fusion"] for trial in design).values()) >= 3
    winner = experiment.winner("dcmi")
    assert (winner.params["dim"], winner.params["fusion"]) == (128, "mean")

    result = summarise(experiment)
    deltas = {each["value"]: each["delta"] for each in result["effects"]["dim"]}
    assert deltas[128] - deltas[32] == pytest.approx(0.04, abs=0.003)
    for effects in result["effects"].values():
        assert sum(each["trials"] * each["delta"] for each in effects) == pytest.approx(0, abs=1e-9)
    sentences = result["effect_sentences"]
    assert re.fullmatch(r"128 is (3\.\d|4\.\d) above 32", sentences["dim"])
    assert sentences["fusion"].startswith("mean is ")
    assert all(sentences[key].startswith("the three lie within") for key in EXPLORED[:3])


def test_more_trials_narrow_the_answer_and_restarts_change_nothing(tmp_path):
    def width(experiment):
        return np.ptp(summarise(experiment)["effects"]["tau"][0]["interval"])

    for _ in range(3):
        sweep(tmp_path / "cut", 20, limit=17)
    cut, whole = sweep(tmp_path / "cut", 20), sweep(tmp_path / "whole", 20)
    assert [(t.params, t.seed) for t in cut.search_trials()] == [
        (t.params, t.seed) for t in whole.search_trials()
    ]
    extended = sweep(tmp_path / "cut", 80)
    assert len(designed(extended)) == 40
    assert len({trial.params["dropout"] for trial in designed(extended)}) == 1
    assert width(extended) < 0.6 * width(whole)


def test_the_design_waits_for_the_settling_and_then_runs_side_by_side(tmp_path):
    coordinator = coordinator_for(tmp_path, 20)
    for count in (5, 14, 1):
        running = list(iter(coordinator.next_trial, None))
        assert len(running) == count
        for trial in running:
            end(coordinator, trial)


@pytest.mark.parametrize("trials", [1, 8, 19])
def test_a_small_budget_names_the_trials_that_do(trials, tmp_path):
    result = summarise(sweep(tmp_path, trials))
    [needed] = re.findall(r"--trials (\d+) would do", " ".join(result["notes"]))
    assert result["effects"] == {}
    assert list(summarise(sweep(tmp_path, int(needed)))["effects"]) == EXPLORED


def test_failed_trials_are_left_out_and_more_trials_make_up_for_them(tmp_path):
    coordinator = coordinator_for(tmp_path, 20)
    while (trial := coordinator.next_trial()) and not trial.is_final_fit:
        end(coordinator, trial, "it broke" if trial.number in (6, 7, 8) else None)
    notes = " ".join(summarise(coordinator.experiment)["notes"])
    effects = summarise(sweep(tmp_path, int(re.findall(r"--trials (\d+)", notes)[0])))["effects"]
    assert sum(each["trials"] for each in effects["dim"]) == 14


@pytest.mark.parametrize(("seconds", "rows"), [(300, 50), (66, 14), (45, 0)])
def test_under_hours_the_design_takes_its_share_or_does_not_begin(seconds, rows, tmp_path):
    """A trial takes three seconds."""
    ended = []
    space = load_space("dcmi", epochs=3)
    coordinator = coordinator_for(
        tmp_path, None, space, hours=seconds / 3600, elapsed=lambda: 3 * len(ended)
    )
    while (trial := coordinator.next_trial()) and not trial.is_final_fit:
        end(coordinator, trial)
        ended.append(trial)
    assert sum(trial.in_design for trial in ended) == rows


def test_a_space_with_few_configs_repeats_them_on_other_seeds(tmp_path):
    space = load_space("dcmi", {"search": {"dim": [32, 64]}, "explore": "dim"})
    experiment = sweep(tmp_path, 20, space=space)
    assert len(designed(experiment)) == 10
    assert summarise(experiment)["effect_sentences"]["dim"].startswith("64 is ")


def test_an_explored_key_keeps_its_condition_true(tmp_path):
    search = {
        "contrastive": [False, True],
        "tau": {"choices": [0.1, 0.5], "when": {"contrastive": True}},
    }
    space = load_space("dcmi", {"defaults": {"contrastive": False}, "search": search})
    design = designed(sweep(tmp_path, 12, space=space, explore="tau"))
    assert {(t.params["contrastive"], t.params["tau"]) for t in design} == {
        (True, 0.1),
        (True, 0.5),
    }
    with pytest.raises(InputError, match="tau applies only under some values of contrastive"):
        plan_of_sweep("dcmi", space, DATASET, explore="tau,contrastive")


@pytest.mark.parametrize(
    ("source", "fixed", "asked", "keys"),
    [
        (None, {"dim": 8, "contrastive": False}, None, ["beta", "fusion"]),
        (None, {"direction": "first"}, None, ["alpha", "tau", "dim", "fusion"]),
        (None, {}, " dropout, dim,dim", ["dropout", "dim"]),
        (None, {}, "none", []),
        (
            {"extends": "dcmi", "search": {"tau": "none", "dim": [8]}},
            {},
            None,
            ["alpha", "beta", "fusion"],
        ),
        ({"extends": "dcmi", "explore": "none"}, {}, None, []),
    ],
)
def test_which_keys_are_explored(source, fixed, asked, keys):
    plan = plan_of_sweep("dcmi", load_space("dcmi", source, fixed=fixed), DATASET, explore=asked)
    assert list(plan.searches[0].explored) == keys


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dcmi --explore alhpa", "did you mean 'alpha'"),
        ("dcmi --explore tau --set contrastive=false", "tau does not apply while contrastive"),
        ("auto --explore dim", "auto explores nothing"),
    ],
)
def test_a_key_that_cannot_be_explored_is_refused(words, message, cli):
    code, _, stderr = cli("sweep", *words.split(), "--shop", "sessions=30")
    assert code == 2 and message in " ".join(stderr.split())


def test_the_keys_may_change_until_the_design_has_begun(tmp_path):
    sweep(tmp_path, 3)
    assert list(summarise(sweep(tmp_path, 20, explore="dim,fusion"))["effects"]) == EXPLORED[3:]
    assert list(summarise(sweep(tmp_path, 24, explore="fusion,dim"))["effects"]) == EXPLORED[3:]
    with pytest.raises(InputError, match=r"--explore was dim,fusion and is now tau.*--from s"):
        sweep(tmp_path, 30, explore="tau")


def test_a_sampler_that_is_asked_for_keeps_the_budget():
    def explored(**options):
        request = Request(SweepOptions(**options), [Entry("dcmi")], DATA)
        return list(make_plan(request, DATASET, None, None).searches[0].explored)

    assert (explored(), explored(sampler="qmc")) == (EXPLORED, [])
    assert explored(sampler="qmc", explore=["dim"]) == ["dim"]
