"""How `auto` spends its budget, with a formula in place of training and a simulated clock."""

from collections import Counter

import pytest

from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.shop import Shop
from raysbr.models.ensemble import EnsembleConfig
from raysbr.planning.auto import suitable_models
from raysbr.planning.options import SweepOptions
from raysbr.planning.sweeps import sweep_plan
from raysbr.record.schema import Choice, Epoch, Progress, Role, SearchedModel
from raysbr.report.result_tables import leaderboard
from raysbr.search.coordinator import Coordinator
from raysbr.search.forecast import seconds_left
from raysbr.spaces.files import load_space
from tests.local_runs import open_plan
from tests.search.formula import DATA, DATASET, UNTIMED, write_outputs

# Each model's seconds for a trial, and its best score.
MODELS = {"itemknn": (5, 0.2), "stamp": (40, 0.3), "narm": (80, 0.5), "srgtm": (2000, 0.9)}


class Machine:
    """One slot. Its clock runs on over restarts, as the lock's does."""

    def __init__(self, folder):
        self.folder, self.seconds, self.started = folder, 0.0, []

    def run(self, trials=None, hours=None, ensemble_score=0.6):
        spaces = {model: load_space(model, epochs=4) for model in MODELS}
        budget = {"trials": trials, "hours": hours, "ensemble": 3}
        plan = sweep_plan(spaces, DATASET, SweepOptions(**budget))
        plan.searches[0].models = {
            model: SearchedModel(space=spaces[model].fixing({}), seconds=seconds / 3)
            for model, (seconds, _) in MODELS.items()
        }
        experiment = open_plan(plan, DATASET, DATA, self.folder / "a", **budget)
        coordinator = Coordinator(experiment, plan.searches, elapsed=lambda: self.seconds)
        while trial := coordinator.next_trial():
            self.started.append((trial, self.seconds, seconds_left(coordinator)))
            while coordinator.on_progress(trial, self.step(trial, ensemble_score)):
                pass
            write_outputs(experiment, trial)
        return experiment

    def step(self, trial, ensemble_score):
        whole, peak = MODELS.get(trial.model, (1, 1))
        epochs, number = trial.params.get("epochs", 1), len(trial.epochs) + 1
        score = peak * number / epochs - abs(trial.params.get("dropout", 0.45) - 0.45) / 10
        self.seconds += (seconds := whole / epochs) + 1
        times = {"seconds": seconds, "cpu_seconds": seconds, "other_seconds": 1, "ended": 1}
        epoch = Epoch(loss=1, validation={"mrr_at_20": score}, **times)
        done = number >= (trial.stop_after or epochs)
        progress = Progress(epochs=[*trial.epochs, epoch], done=done)
        if pool := trial.pool:
            chosen = pool.candidates[: pool.most_members]
            assert pool.rival.final_seconds < (pool.most_seconds or 1e9)
            params = EnsembleConfig.of([each.member for each in chosen]).model_dump()
            scores = {"score": ensemble_score, "rival_score": 0.5, "cases": 9}
            progress.choice = Choice(params=params, trials=[c.trial for c in chosen], **scores)
        elif done and trial.role == Role.TESTED:
            progress.test = {"mrr_at_20": score}
        return progress


def test_the_hours_include_the_final_fits_and_go_to_the_best_model(tmp_path):
    machine = Machine(tmp_path)
    experiment = machine.run(hours=0.5)
    assert 0.85 * 1800 < machine.seconds < 1800
    tried, spent = experiment.search_trials(), Counter()
    for trial in tried:
        spent[trial.model] += trial.seconds
    assert list(spent) == ["itemknn", "stamp", "narm"]  # SR-GTM would not have ended in time.
    assert spent["narm"] > spent["stamp"] > spent["itemknn"]
    winner = experiment.winner("auto")
    assert [member["model"] for member in winner.params["members"]] == ["narm", "stamp", "itemknn"]
    assert [trial.id for trial in experiment.trials.values() if trial.test] == [
        f"{winner.id}-refit0"
    ]


def test_a_neural_model_begins_with_the_best_settings_of_the_first(tmp_path):
    tried = Machine(tmp_path).run(hours=0.5).search_trials()
    first_narm = next(trial for trial in tried if trial.model == "narm")
    scouts = [trial for trial in tried[: tried.index(first_narm)] if trial.model == "stamp"]
    best_scout = max(scouts, key=lambda trial: max(trial.curve("mrr_at_20")))
    assert first_narm.searched.items() >= best_scout.searched.items()


def test_more_hours_extend_it_and_the_same_hours_do_not(tmp_path):
    machine = Machine(tmp_path)
    experiment = machine.run(hours=0.5)
    before = machine.seconds
    assert machine.run(hours=0.5).trials == experiment.trials
    assert machine.seconds == before
    longer = machine.run(hours=0.75)
    assert 0.85 * 2700 < machine.seconds < 2700
    assert [bool(trial.barred) for trial in longer.ensembles("auto")] == [True, False]


@pytest.mark.parametrize("seconds", [250, 400, 700, 6000])
def test_no_trial_starts_whose_own_final_fits_would_overrun(seconds, tmp_path):
    machine = Machine(tmp_path)
    machine.run(hours=seconds / 3600, ensemble_score=0)
    assert machine.seconds < seconds


def test_a_winner_that_is_slow_to_fit_still_has_time_for_partners(tmp_path):
    machine = Machine(tmp_path)
    [ensemble] = machine.run(hours=650 / 3600).ensembles("auto")
    rival = ensemble.pool.rival
    assert rival.member.model == "narm" and ensemble.pool.most_seconds > 1.3 * rival.final_seconds


def test_the_longest_final_fits_start_first_and_the_time_left_counts_each(tmp_path):
    machine = Machine(tmp_path)
    machine.run(hours=0.5)
    fits = [
        each for each in machine.started if each[0].is_final_fit and each[0].model != "ensemble"
    ]
    assert [fit[0].model for fit in fits] == ["narm"] * 2 + ["stamp"] * 2 + ["itemknn"] * 2
    for _, now, left in fits:
        assert left == pytest.approx(machine.seconds - now, rel=0.35)


def test_few_trials_go_to_different_models(tmp_path):
    experiment = Machine(tmp_path).run(trials=4)
    assert [trial.model for trial in experiment.search_trials()] == list(MODELS)


def test_an_ensemble_that_loses_on_held_back_sessions_is_not_kept(tmp_path):
    experiment = Machine(tmp_path).run(trials=3, ensemble_score=0.5)
    assert experiment.winner("auto").model == "narm"
    assert {t.model for t in experiment.trials.values() if t.is_final_fit} == {"narm"}


def test_the_leaderboard_opens_with_the_winners_settings(tmp_path):
    experiment = Machine(tmp_path).run(trials=3, ensemble_score=0.5)
    keys = list(load_space("narm").search)
    assert leaderboard(experiment, 1).columns[7:] == keys
    assert leaderboard(experiment).columns[7:][: len(keys)] == keys


def test_the_shortest_budget_still_gives_a_model(tmp_path):
    experiment = Machine(tmp_path).run(hours=1e-6)
    assert [trial.model for trial in experiment.search_trials()] == ["itemknn"]
    assert experiment.saved_refit().model == "itemknn"


def test_the_models_suit_the_log(monkeypatch):
    two = prepare(DataOptions(shop=Shop(sessions=50, items=10, domains=2, items_table=True)))
    shared = {"pop", "itemknn", "stan", "slist", "stamp", "narm"}
    assert set(suitable_models(DATASET)) == shared | {"gru4rec", "srgtm"}
    assert set(suitable_models(UNTIMED)) == shared | {"gru4rec", "srgnn"}
    assert set(suitable_models(two)) == shared | {"content", "mifn", "dcmi"}
    monkeypatch.setattr("raysbr.planning.auto.memory_of", lambda device: 1000)
    assert "slist" not in suitable_models(DATASET)
