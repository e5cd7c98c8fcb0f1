"""The search's decisions, on a real record, with a formula in place of training."""

import pytest

from raysbr.analysis.results import summarise
from raysbr.errors import InputError
from raysbr.execution.resources import Compute
from raysbr.experiments.result import Result
from raysbr.planning.ablations import AblationPlanner, chosen_studies
from raysbr.record.experiment import Experiment, ranked
from raysbr.record.folder import Folder
from raysbr.record.schema import Progress
from raysbr.search.pruning import loses_under_asha
from raysbr.spaces.files import load_space
from raysbr.spaces.space import Pruning
from tests.local_runs import open_plan, plan_of_sweep
from tests.search.formula import (
    DATA,
    DATASET,
    TEST,
    TRAIN,
    UNTIMED,
    VALIDATION,
    coordinator_for,
    curve,
    finish,
)


def test_defaults_come_first_and_the_best_epoch_is_refitted_once(tmp_path):
    experiment = finish(coordinator_for(tmp_path, 25, explore="none"))
    tried = experiment.search_trials()
    assert (tried[0].params, tried[0].status) == (load_space("dcmi").defaults, "completed")
    assert {len(t.epochs) for t in tried if t.status == "pruned"} <= {1, 2, 4}
    assert sum(t.status == "pruned" for t in tried) > 2
    refit, delivered = [trial for trial in experiment.trials.values() if trial.is_final_fit]
    best = max(tried, key=lambda trial: curve(trial.params)[2])
    assert (refit.parent, refit.params, refit.stop_after) == (best.id, best.params, 3)
    assert {(t.fold.fitted, t.fold.scored) for t in tried} == {((TRAIN,), (VALIDATION,))}
    assert (refit.fold.fitted, refit.fold.scored) == ((TRAIN, VALIDATION), (TEST,))
    assert (delivered.fold.fitted, delivered.fold.scored) == ((TRAIN, VALIDATION, TEST), ())
    assert (delivered.params, delivered.stop_after) == (best.params, 3)
    for trial in experiment.trials.values():
        assert trial.fold.rules.min_item_count == trial.params["min_item_count"]


@pytest.mark.parametrize("change", [{"seed": 1}, {"objective": "recall_at_20"}])
def test_a_sweep_is_not_continued_under_other_options(change, tmp_path):
    coordinator_for(tmp_path, 1)
    plan = plan_of_sweep("dcmi", load_space("dcmi"), DATASET, trials=1)
    with pytest.raises(InputError, match=f"{next(iter(change))} was"):
        open_plan(plan, DATASET, DATA, tmp_path / "s", **change)


def test_tpe_learns(tmp_path):
    misses = [
        abs(t.params["dropout"] - 0.45)
        for t in finish(coordinator_for(tmp_path, 40, explore="none")).search_trials()
    ]
    assert sum(misses[20:]) / 20 < 0.12  # random search would average 0.19


def test_restarts_and_extensions_change_no_trial(tmp_path):
    whole = finish(coordinator_for(tmp_path / "whole", 12))
    for trials, epochs in ((1, 2), (1, 99), (12, 7), (12, 4)):
        finish(coordinator_for(tmp_path / "cut", trials), limit=epochs)
    cut = finish(coordinator_for(tmp_path / "cut", 12))
    outcomes = [
        [(t.id, t.params, t.status, t.epochs) for t in each.search_trials()]
        for each in (whole, cut)
    ]
    assert outcomes[0] == outcomes[1]
    assert summarise(whole)["test_scorings"] == 1
    assert "scored 2 times" in summarise(cut)["notes"][-1]


def test_a_sweep_in_which_nothing_worked_is_tried_afresh(tmp_path):
    coordinator = coordinator_for(tmp_path, 2)
    while trial := coordinator.next_trial():
        coordinator.on_progress(trial, Progress(done=True, error="the GPU was taken"))
    assert coordinator.experiment.winner("dcmi") is None
    experiment = finish(coordinator_for(tmp_path, 2))
    assert [trial.error for trial in experiment.search_trials()] == [None, None]
    assert len(experiment.tested_refits("dcmi")) == 1


def test_defaults_outside_the_space_still_come_first(tmp_path):
    (tmp_path / "space.yaml").write_text("search: {dim: [4, 8], dropout: {low: 0.3, high: 0.6}}")
    tried = finish(
        coordinator_for(tmp_path, 9, load_space("dcmi", tmp_path / "space.yaml"))
    ).search_trials()
    assert (tried[0].params["dim"], tried[0].params["dropout"]) == (96, 0.2)
    assert {trial.params["dim"] for trial in tried[1:]} == {4, 8}


def test_a_warm_start_tries_the_best_earlier_trials_after_the_defaults(tmp_path):
    earlier = ranked(finish(coordinator_for(tmp_path / "a", 12)).search_trials(), "mrr_at_20")
    finish(coordinator_for(tmp_path / "b", 8, earlier=earlier), limit=9)
    experiment = finish(coordinator_for(tmp_path / "b", 8, earlier=earlier))
    expected = [load_space("dcmi").defaults, *(trial.params for trial in earlier[:4])]
    assert [trial.params for trial in experiment.search_trials()[:5]] == expected
    assert len({str(trial.params) for trial in experiment.search_trials()}) == 8
    assert "The search tried 4 of the best trials of earlier" in " ".join(
        summarise(experiment)["notes"]
    )


def test_a_warm_start_stays_inside_a_narrower_space(tmp_path):
    earlier = ranked(finish(coordinator_for(tmp_path / "a", 12)).search_trials(), "mrr_at_20")
    (tmp_path / "space.yaml").write_text(
        "search: {dim: [4, 8], dropout: {low: 0, high: 0.1}, divergence: [literal]}"
    )
    space = load_space("dcmi", tmp_path / "space.yaml")
    start = finish(coordinator_for(tmp_path / "b", 2, space, earlier)).search_trials()[1]
    assert start.params == space.defaults | {"dim": 8, "dropout": 0.1, "divergence": "literal"}


def test_when_time_is_up_the_winner_is_still_refitted(tmp_path):
    changes = []
    clock = {"on_change": changes.append, "elapsed": lambda: 330 * len(changes)}
    coordinator = coordinator_for(tmp_path, 99, hours=1, **clock)
    experiment = finish(coordinator)
    assert 1 < len(experiment.search_trials()) < 6
    assert len(experiment.tested_refits("dcmi")) == 1


@pytest.mark.parametrize(
    ("own", "rivals", "pruned"),
    [
        ([1], [], False),
        ([1], [[2]], True),
        ([2], [[1], [3]], False),
        ([2], [[2], [2]], False),
        ([5, 1], [[3, 4]], False),  # judged by its best
        ([1, 1], [[9]], False),  # the rival has not reached this rung
        ([1, 1, 1], [[9, 9, 9]], False),  # not a rung
    ],
)
def test_asha(own, rivals, pruned):
    assert loses_under_asha(own, rivals, Pruning()) == pruned


def test_capacity():
    nodes = [{"CPU": 8, "GPU": 1}, {"CPU": 3}]
    assert Compute(cpus_per_trial=2).capacity(nodes) == 5
    assert Compute(workers=4).capacity(nodes) == 2
    assert Compute(gpus_per_trial=0.25).capacity(nodes) == 4
    assert Compute(gpus_per_trial=1, workers=2).capacity(nodes) == 0


@pytest.mark.parametrize(("content", "message"), [("{", "damaged"), ('{"format": 99}', "Upgrade")])
def test_a_record_that_cannot_be_read_says_why(content, message, tmp_path):
    Folder.at(tmp_path).write("s/experiment.json", content)
    with pytest.raises(InputError, match=message):
        Experiment.open(Folder.at(tmp_path), "s")


def ablation(model, has_time=True, tune=0, studies=(), **fixed):
    file = load_space(model, fixed=fixed)
    planner = AblationPlanner(
        model, file, DATASET if has_time else UNTIMED, seed=0, seeds=3, tuning_trials=tune
    )
    plan = planner.plan(chosen_studies(model, file, studies))
    return plan, {(s.name, v.name): v for s in plan.studies for v in [s.base, *s.variants] if v}


def test_equal_configs_run_once():
    plan, variants = ablation("srgtm")
    assert (
        variants["components", "IFEM"].searches == variants["dwell-without-memory", "base"].searches
    )
    assert variants["components", "base"].searches == variants["fusion", "base"].searches
    assert len(plan.searches) == 9 * 3
    assert all(search.test_seeds == [search.seed] for search in plan.searches)


@pytest.mark.parametrize("tune", [0, 4])
def test_variants_that_cannot_differ_are_not_applicable(tune):
    def idle(**options):
        return {
            key
            for key, variant in ablation("srgtm", tune=tune, **options)[1].items()
            if not variant.applicable
        }

    assert idle() == set()
    assert idle(has_time=False) == {
        ("components", "NT"),
        ("dwell", "weight"),
        ("dwell-without-memory", "weight"),
    }
    assert idle(memory=False) == {
        ("components", "NT"),
        ("components", "IFEM"),
        ("fusion", "MAX"),
        ("fusion", "CAT"),
    }


def test_tuned_variants_get_equal_budgets_and_keep_their_difference():
    plan, _ = ablation("dcmi", tune=4, studies=["fusion"])
    assert [s.space.defaults["fusion"] for s in plan.searches] == [
        "bilinear",
        "max",
        "mean",
        "concat",
    ]
    assert {(s.trials, tuple(s.test_seeds), "fusion" in s.space.search) for s in plan.searches} == {
        (4, (0, 1, 2), False)
    }


def test_curves_run_only_when_asked_for_and_never_see_the_test_set():
    assert not any(study.cross for study in ablation("dcmi")[0].studies)
    plan, _ = ablation("dcmi", studies=["tau"])
    assert [point.values["tau"] for point in plan.studies[0].variants] == [0.1, 0.2, 0.5, 1.0]
    assert not any(search.test_seeds for search in plan.searches)


def test_the_table_of_trials_leads_with_one_that_can_win(tmp_path):
    space = load_space("dcmi", {"search": {"dim": [8, 96], "dropout": [0.0, 0.45]}})
    experiment = finish(coordinator_for(tmp_path, 5, space, limit_ms=1))
    experiment.trials["dcmi-0000"].epochs[0].validation["mrr_at_20"] = 2
    table = Result(experiment, {}).trials
    assert table["trial"][0] == experiment.winner("dcmi").id
    assert table["cannot_win"].notna().tolist() == (table["dim"] == 96).tolist()
