"""Samplers, pruners, starts and limits."""

import optuna
import pytest

from raysbr.analysis.results import summarise
from raysbr.errors import InputError
from raysbr.spaces.files import load_space
from tests.search.formula import coordinator_for, finish

RANGES = "search: {dropout: {low: 0.1, high: 0.6}, dim: [32, 96]}\n"
FINITE = """
search:
  contrastive: [true, false]
  tau: {choices: [0.1, 0.5], when: {contrastive: true}}
  max_length: {low: 19, high: 20}
  decay_every: [3, 4]  # has no effect under this schedule
"""


@pytest.fixture
def space(tmp_path):
    def space(text):
        (tmp_path / "space.yaml").write_text(text)
        return load_space("dcmi", tmp_path / "space.yaml")

    return space


def outcomes(experiment):
    return [(t.params, t.status, len(t.epochs)) for t in experiment.search_trials()]


@pytest.mark.parametrize(
    "method",
    [
        "sampler: gp",
        "sampler: qmc\npruning: {kind: median}",
        "sampler: random\npruning: {kind: hyperband}",
    ],
)
def test_a_restart_changes_no_proposal_and_no_pruning(method, space, tmp_path):
    chosen = space(RANGES + method)
    whole = finish(coordinator_for(tmp_path / "whole", 9, chosen))
    for _ in range(4):
        finish(coordinator_for(tmp_path / "cut", 9, chosen), limit=6)
    assert outcomes(finish(coordinator_for(tmp_path / "cut", 9, chosen))) == outcomes(whole)
    assert len({trial.params["dropout"] for trial in whole.search_trials()}) == 9
    assert "pruned" in [trial.status for trial in whole.search_trials()]


def test_gp_learns(space, tmp_path):
    experiment = finish(coordinator_for(tmp_path, 12, space(RANGES + "sampler: gp")))
    assert experiment.winner("dcmi").params["dropout"] == pytest.approx(0.45, abs=0.015)


def test_qmc_fills_each_part_of_a_range(space, tmp_path):
    tried = finish(coordinator_for(tmp_path, 9, space(RANGES + "sampler: qmc"))).search_trials()
    assert sorted(int((t.params["dropout"] - 0.1) * 16) for t in tried[1:]) == list(range(8))


@pytest.mark.parametrize("off", ["{kind: none}", "{enabled: false}"])
def test_pruning_can_be_off(off, space, tmp_path):
    experiment = finish(coordinator_for(tmp_path, 6, space(f"{RANGES}pruning: {off}")))
    assert {trial.status for trial in experiment.search_trials()} == {"completed"}


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc", "grid"])
def test_a_finite_space_trains_each_config_once_and_ends(sampler, space, tmp_path):
    experiment = finish(coordinator_for(tmp_path, 50, space(f"{FINITE}sampler: {sampler}")))
    tried = [trial.params for trial in experiment.search_trials()]
    found = [(p["contrastive"] and p["tau"], p["max_length"]) for p in tried]
    assert sorted(found) == [(tau, length) for tau in (False, 0.1, 0.5) for length in (19, 20)]
    assert len(experiment.tested_refits("dcmi")) == 1
    assert "which are all that the space holds" in " ".join(summarise(experiment)["notes"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RANGES + "sampler: grid", "needs a list of choices, or a step, for dropout"),
        ("sampler: bayes", "sampler: give 'tpe', 'gp'"),
        ("pruning: {kind: halving}", "pruning.kind: give 'asha'"),
        ("starts: [{dropot: 0.3}]", "starts.0: unknown key 'dropot'"),
    ],
)
def test_a_method_that_cannot_work_is_refused(text, message, space):
    with pytest.raises(InputError, match=message):
        space(text)


@pytest.mark.filterwarnings("ignore:PartialFixedSampler is experimental")
def test_a_sampler_object_makes_the_proposals(space, tmp_path):
    sampler = optuna.samplers.PartialFixedSampler({"dim": 32}, optuna.samplers.RandomSampler(0))
    tried = finish(coordinator_for(tmp_path, 8, space(RANGES), sampler=sampler)).search_trials()
    assert [trial.params["dim"] for trial in tried] == [96] + [32] * 7


def test_starts_follow_the_defaults_inside_the_space(space, tmp_path):
    chosen = space(RANGES + "starts: [{dropout: 0.9, scale: 3}, {dropout: 0.2}, {dim: 40}]")
    tried = finish(coordinator_for(tmp_path, 3, chosen)).search_trials()
    changes = [{}, {"dropout": 0.6}, {"dim": 32}]
    assert [trial.params for trial in tried] == [chosen.defaults | each for each in changes]


def test_a_slow_trial_stops_at_once_and_cannot_win(space, tmp_path):
    chosen = space(RANGES + "starts: [{dropout: 0.45}, {dropout: 0.1, dim: 32}]")
    experiment = finish(coordinator_for(tmp_path, 3, chosen, limit_ms=3))
    assert [len(trial.epochs) for trial in experiment.search_trials()] == [5, 1, 5]
    result = summarise(experiment)
    assert (result["best"]["params"]["dim"], result["best"]["latency_ms"]) == (32, 2)
    assert "2 of 3 trials cannot win" in " ".join(result["notes"])


@pytest.mark.parametrize(
    ("search", "edge"),
    [
        ("dropout: {low: 0.15, high: 0.45, step: 0.1}", "dropout 0.45 (high)"),
        ("dropout: [0.6, 0.45, 0.5]", "dropout 0.45 (low)"),
        ("dropout: {low: 0.15, high: 0.65, step: 0.1}", None),
        ("dropout: [0.2, 0.45], recency: [0, 1, 2]", None),  # recency cannot be lower
    ],
)
def test_a_winner_at_the_edge_of_a_range_is_named(search, edge, space, tmp_path):
    chosen = space(f"search: {{{search}}}\nsampler: grid")
    notes = " ".join(summarise(finish(coordinator_for(tmp_path, 9, chosen)))["notes"])
    assert f"edge of the space in {edge}." in notes if edge else "edge" not in notes


def test_a_start_that_wins_says_nothing_about_the_edges(space, tmp_path):
    chosen = space("search: {dropout: {low: 0.1, high: 0.45}}\nstarts: [{dropout: 0.45}]")
    assert "edge" not in " ".join(summarise(finish(coordinator_for(tmp_path, 2, chosen)))["notes"])


@pytest.mark.parametrize(("asked", "prunes"), [("", False), ("pruning: {kind: asha}", True)])
def test_a_grid_prunes_only_if_asked(asked, prunes, space, tmp_path):
    chosen = space(f"search: {{dropout: [0.45, 0.1, 0.7, 0.8]}}\nsampler: grid\n{asked}")
    tried = finish(coordinator_for(tmp_path, 9, chosen)).search_trials()
    assert any(trial.status == "pruned" for trial in tried) == prunes


@pytest.mark.parametrize("sampler", ["tpe", "gp", "qmc"])
def test_proposals_keep_to_their_steps_and_to_three_digits(sampler, space, tmp_path):
    chosen = space(
        f"""
        sampler: {sampler}
        search:
          dropout: {{low: 0.1, high: 0.75, step: 0.1}}
          dim: {{low: 8, high: 70, step: 16}}
          learning_rate: {{low: 1e-5, high: 0.1, log: true}}
          decay_factor: {{low: 0.9991, high: 0.9999}}
        """
    )
    proposed = [t.params for t in finish(coordinator_for(tmp_path, 9, chosen)).search_trials()[1:]]
    assert {each["dropout"] for each in proposed} <= {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7}
    assert {each["dim"] for each in proposed} <= {8, 24, 40, 56}
    assert all(p["learning_rate"] == float(f"{p['learning_rate']:.3g}") for p in proposed)
    assert len({each["decay_factor"] for each in proposed}) > 3  # Three digits would give one.


def test_a_pruned_trial_is_listed_after_every_completed_one(space, tmp_path):
    experiment = finish(coordinator_for(tmp_path, 9, space(RANGES)))
    pruned = next(trial for trial in experiment.search_trials() if trial.status == "pruned")
    completed = [t for t in experiment.standings() if t.status == "completed"]
    pruned.epochs[0].validation["mrr_at_20"] = max(completed[-1].curve("mrr_at_20")) + 1e-6
    assert experiment.standings()[: len(completed)] == completed
