"""What the command line tells a newcomer: in its help, during a sweep and after it."""

import re
import shlex

import pytest

from devtools.processes import SMALL
from raysbr.experiments.progress import duration
from raysbr.record.experiment import Experiment
from raysbr.record.folder import Folder
from raysbr.search.coordinator import Coordinator
from raysbr.search.forecast import seconds_left


def test_help_opens_with_an_example_and_the_common_flags(cli):
    opening = cli("sweep", "--help")[1].partition("More options")[0]
    assert "For example: raysbr sweep srgtm --data clicks.csv" in opening
    flags = re.findall(r"^│ +(--[\w-]+)  ", opening, re.MULTILINE)
    assert flags == [
        "--data",
        "--items",
        "--trials",
        "--hours",
        "--name",
        "--set",
        "--cluster",
        "--help",
    ]


def test_progress_shows_the_best_against_the_best_baseline(cli, without_ray):
    command = ["sweep", "stamp", *SMALL, "--epochs", 2, "--name", "s", "--trials"]
    for trials in (3, 4):
        lines = cli(*command, trials)[2].splitlines()
        experiment = Experiment.open(Folder.at("runs"), "s")
        best, *rivals = (
            100 * max(experiment.winner(each.id).curve("mrr_at_20"))
            for each in experiment.manifest.all_searches
        )
        last = next(line for line in lines if line.startswith(f"[{trials}/{trials}]"))
        assert re.search(
            rf"\(best {best:.2f} against \S+'s {max(rivals):.2f}, about .* left\)", last
        )


@pytest.mark.parametrize(
    ("change", "slots", "elapsed", "expected"),
    [
        ({"trials": 12}, 1, 0, 10 * 10 + 2 * (10 + 2)),
        ({"trials": 12}, 2, 0, (10 * 10 + 2 * (10 + 2)) / 2),
        ({"trials": 10**9, "hours": 1}, 1, 3000, 600 + 2 * (10 + 2)),
    ],
)
def test_the_time_left_counts_trials_and_final_fits(
    change, slots, elapsed, expected, cli, without_ray
):
    cli("sweep", "itemknn", "--shop", "sessions=40", "--trials", 2, "--name", "s")
    experiment = Experiment.open(Folder.at("runs"), "s")
    for trial in experiment.search_trials():
        trial.epochs[0].seconds, trial.epochs[0].other_seconds = 8, 2
    plan = experiment.manifest.searches[0].model_copy(update=change)
    coordinator = Coordinator(experiment, [plan], elapsed=lambda: elapsed)
    coordinator.searches[plan.id].slots = slots
    assert seconds_left(coordinator) == pytest.approx(expected)


def test_durations():
    assert list(map(duration, (1, 43, 600, 9000))) == ["5 s", "45 s", "10 min", "2.5 h"]


@pytest.mark.parametrize(
    ("words", "suggested"),
    [
        ("sweep itemknn --trials 1 --shop domains=2 --shop cross_domain=0", "recommend s"),
        ("sweep pop", "sweep auto --from s"),
        ("compare pop itemknn --trials 1", "sweep itemknn --from s"),
    ],
)
def test_the_suggested_command_runs_as_it_is_printed(words, suggested, cli, without_ray):
    shop = [f"--shop={each}" for each in ("sessions=100", "transitions=0.9", "order=0", "dwell=0")]
    printed = cli(*words.split(), *shop, "--name", "s", "--out", "my runs")[1]
    command = re.search(r"Then: +raysbr (.*)", printed)[1]
    assert command.startswith(suggested)
    assert cli(*shlex.split(command), *["--trials", 1] * command.startswith("sweep"))[0] == 0
