"""The verdicts on simulated studies, with seed noise and correlated prefixes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from devtools.simulated_studies import NOISES, false_verdicts, power, study
from raysbr.analysis.statistics import paired_difference


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("seeds", [2, 3, 5, 10])
@pytest.mark.parametrize(
    "variants", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (3, 8))]
)
def test_at_most_5_in_100_null_studies_get_a_verdict(noise, seeds, variants):
    studies = 1000
    sampling_error = (0.05 * 0.95 / studies) ** 0.5
    # Three errors, since one of 36 cells would often pass two by chance.
    assert false_verdicts(noise, seeds, variants, studies) <= 0.05 + 3 * sampling_error


@pytest.mark.parametrize("noise", NOISES)
def test_real_effects_are_found_as_often_as_a_row_says(noise):
    rng = np.random.default_rng(0)
    null = [study(rng, noise, 5, 3)[0] for _ in range(60)]
    detectable = np.mean([row.detectable for row in null])
    assert power(noise, 5, 3, detectable, 150) == pytest.approx(0.8, abs=0.15)


def test_seeds_that_happen_to_agree_do_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=400) + np.array([[0.01], [-0.01]])
    groups, domain = np.arange(400), np.zeros(400, int)
    low, high = paired_difference(values, groups, domain).interval
    assert (high - low) / 2 > 12.7 * 0.01, "two seeds have one degree of freedom"


@pytest.mark.parametrize(
    ("effect", "margin", "verdict"),
    [
        (0, None, "inconclusive"),
        (0, 1, "equivalent"),
        (0, 0.05, "inconclusive"),
        (0.5, 1, "equivalent"),
        (1, 1, "better"),
    ],
)
def test_an_interval_inside_the_margin_is_equivalent(effect, margin, verdict):
    values = np.tile([-1.0, 1], 200)[None] + effect
    assert (
        paired_difference(values, np.arange(400), np.zeros(400, int), 1, margin).verdict == verdict
    )


def test_the_seeds_that_a_row_asks_for_are_enough():
    rng, effect = np.random.default_rng(0), 0.15
    pilots = [replace(study(rng, "dominant", 5, 1)[0], delta=effect) for _ in range(200)]
    needed = int(np.median([pilot.seeds_needed for pilot in pilots]))
    assert power("dominant", needed, 1, effect, 200) == pytest.approx(0.8, abs=0.15)
    assert replace(study(rng, "none", 5, 1)[0], delta=0.01).seeds_needed is None


def test_without_seed_noise_or_shared_sessions_it_is_students_interval():
    values = np.random.default_rng(0).normal(size=30)
    ours = paired_difference(values[None], np.arange(30), np.zeros(30, int))
    assert ours.interval == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_copies_of_a_prefix_add_no_certainty():
    values = np.random.default_rng(0).normal(size=(3, 30))
    once = paired_difference(values, np.arange(30), np.zeros(30, int))
    copied = paired_difference(
        values.repeat(9, axis=1), np.arange(30).repeat(9), np.zeros(270, int)
    )
    assert copied.interval == pytest.approx(once.interval)


def test_domains_weigh_the_same_and_equal_runs_are_inconclusive():
    group, domain = np.arange(4), np.array([0, 1, 1, 1])
    assert paired_difference(np.array([[1.0, 0, 0, 0]] * 2), group, domain).delta == 0.5
    assert paired_difference(np.zeros((2, 4)), group, domain).verdict == "inconclusive"


def test_the_advice_names_what_made_the_interval_wide():
    noise = np.random.default_rng(0).normal(size=400) / 10
    cases, domain = noise - noise.mean(), np.zeros(400, int)
    of_seeds = paired_difference(cases + np.array([[0.008], [-0.008]]), np.arange(400), domain)
    of_cases = paired_difference(cases + np.array([[1e-5], [-1e-5]]), np.arange(400), domain)
    assert of_seeds.interval[1] > 0.1
    assert of_seeds.advice.startswith("more seeds would narrow it, 100 to about ±1")
    assert of_cases.advice == "only more test data would help"
