"""A plan follows from its inputs alone, and a stored sweep needs no more than its name."""

import copy
import shlex

import pytest

import raysbr
from devtools.processes import FAULTY
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.shop import Shop
from raysbr.data.simulator import simulate
from raysbr.errors import InputError
from raysbr.planning.inheriting import completed, origin_of
from raysbr.planning.options import SweepOptions
from raysbr.planning.planner import make_plan
from raysbr.planning.request import Entry, Request

pytestmark = pytest.mark.usefixtures("without_ray")
LOG = simulate(Shop(sessions=60, items=20)).rename(columns={"item_id": "thing"})
FLAGS = "--data log.csv --item-column thing --min-prefix 2 --seed 3 --objective recall_at_10"
SWEEP = f"sweep stamp {FLAGS} --set dim=4 --epochs 1 --max-latency 500"


@pytest.fixture
def run(cli):
    LOG.to_csv("log.csv", index=False)

    def run(words, code=0):
        ended, _, stderr = cli(*shlex.split(words))
        assert ended == code, stderr
        return stderr

    return run


def trials_of(name):
    tried = raysbr.load_result(name).experiment.search_trials()
    return [(trial.params, trial.seed, trial.curve("recall_at_10")) for trial in tried]


def test_a_sweep_is_extended_by_its_name_alone(run, tmp_path, monkeypatch):
    run(f"{SWEEP} --trials 3 --name whole")
    run(f"{SWEEP} --trials 1 --name s")
    monkeypatch.chdir(tmp_path / "runs")
    run("sweep --name s --trials 2 --out .")
    monkeypatch.chdir(tmp_path)
    assert not any(
        "would differ" in n for n in raysbr.run_sweep(name="s", trials=3).result["notes"]
    )
    assert trials_of("s") == trials_of("whole")


def test_a_sweep_keeps_its_budget_until_another_is_given(run):
    run(f"{SWEEP} --trials 2 --name s")
    run("sweep --name s")
    assert len(trials_of("s")) == 2
    run("sweep --name s --hours 1e-9")
    [search] = raysbr.load_result("s").experiment.manifest.searches
    assert (search.hours, search.trials > 10**6, search.max_latency_ms) == (1e-9, True, 500)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sweep", "give a model, or the --name"),
        ("sweep --name other", "holds no sweep 'other'"),
        ("sweep --name s --seed 1", "--seed was 0 and is now 1"),
        ("sweep --name s --min-prefix 2", "min_prefix was 1 and is now 2"),
        ("sweep stan --name s", "models was ['pop'] and is now ['stan']"),
    ],
)
def test_what_cannot_continue_a_sweep_is_named(words, cause, run):
    run("sweep pop --shop sessions=40 --name s")
    assert cause in run(words, code=2)


def test_a_users_own_model_and_a_data_frame_must_be_given_again(run):
    small = {"epochs": 1, "trials": 1, "settings": {"dim": 4}, "name": "s"}
    raysbr.run_sweep(FAULTY, LOG, data_options={"item_column": "thing"}, **small)
    with pytest.raises(InputError, match="your own model faulty, so give it again"):
        raysbr.run_sweep(name="s")
    with pytest.raises(InputError, match="ran on a DataFrame, so give the data again"):
        raysbr.run_sweep(FAULTY, name="s")
    assert raysbr.run_sweep(FAULTY, LOG, name="s").result["trials"] == 1


def test_where_the_log_has_changed_the_message_has_a_command_that_works(run):
    run(f"{SWEEP} --trials 2 --name s")
    LOG[5:].to_csv("log.csv", index=False)
    message = run("sweep --name s", code=2)
    assert "log.csv has changed" in message
    run(message.partition("from it: raysbr ")[2])
    manifest = raysbr.load_result("s-2").experiment.manifest
    assert (manifest.origin, manifest.seed, manifest.spaces["stamp"].defaults["dim"]) == ("s", 3, 4)


def test_planning_changes_none_of_its_inputs_and_repeats(run):
    run(f"{SWEEP} --trials 2 --name first")
    first = raysbr.load_result("first").experiment
    request = Request(SweepOptions(from_sweep="first"), [Entry("stamp")], DataOptions(min_prefix=1))
    origin = origin_of(first, request)
    before = copy.deepcopy((request, origin))
    whole = completed(request, None, origin)
    plans = [make_plan(whole, prepare(whole.data), None, origin) for _ in range(2)]
    assert (request, origin) == before
    assert plans[0] == plans[1]
    assert (whole.options.objective, whole.options.seed) == ("recall_at_10", 0)
    assert (whole.data.item_column, whole.data.min_prefix) == ("thing", 1)
