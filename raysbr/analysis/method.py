"""A paragraph of method for a paper, from what the comparisons' records say."""

from collections.abc import Sequence

from raysbr.metrics import metric_label
from raysbr.record.experiment import Experiment
from raysbr.record.schema import Manifest

SAMPLERS = {
    "tpe": "TPE",
    "gp": "a Gaussian process",
    "random": "random search",
    "qmc": "quasi-random search",
    "grid": "grid search",
}


def describe_method(comparisons: Sequence[Experiment]) -> str:
    manifests = [each.manifest for each in comparisons]
    searches = [search for manifest in manifests for search in manifest.searches]
    tuned, objective = [s for s in searches if s.space.search], metric_label(manifests[0].objective)
    sentences = [_data(manifest) for manifest in manifests]
    sentences.append(
        "Each case ranks the whole catalogue, including items that were clicked before."
    )
    if (trials := max((search.trials for search in tuned), default=1)) > 1:
        samplers = " or ".join(dict.fromkeys(SAMPLERS[search.space.sampler] for search in tuned))
        sentences.append(
            f"On each data set, each model was tuned for {objective} on validation with up to "
            f"{trials} trials, beginning with its defaults and then by {samplers}."
        )
        if fixed := dict.fromkeys(search.label for search in searches if not search.space.search):
            sentences.append(f"These kept their given settings: {', '.join(fixed)}.")
    else:
        sentences.append(f"No model was tuned. Validation {objective} chose the number of epochs.")
    seeds = max(len(search.test_seeds) for search in searches)
    times = f"with {seeds} seeds or, for a model without randomness, once" if seeds > 1 else "once"
    sentences.append(
        f"The chosen settings were then trained on all that precedes a test period, {times}."
    )
    over = (
        "seeds, test sessions and windows"
        if any(s.windows > 1 for s in searches)
        else "seeds and test sessions"
    )
    sentences.append(
        f"Differences in {metric_label(comparisons[0].metric)} from the first model are paired by "
        f"case and seed. Their 95% intervals cover the variation between {over}, with Bonferroni's "
        "correction for each data set's comparisons."
    )
    if margin := manifests[0].studies[0].margin:
        sentences.append(
            f"Models are equivalent if the interval lies within {margin:g} points of 0."
        )
    if any(study.extended for manifest in manifests for study in manifest.studies):
        sentences.append("The comparison was extended after its first verdicts had been seen.")
    versions = sorted({trial.version for each in comparisons for trial in each.trials.values()})
    return " ".join([*sentences, f"All runs used raysbr {' and '.join(versions)}."])


def _data(manifest: Manifest) -> str:
    summary, windows = manifest.data.summary, manifest.searches[0].windows
    cases = summary["examples"]
    tested = sum(count for period, count in cases.items() if period.startswith("test"))
    cut = "by time" if summary["has_time"] else "in the order of its sessions"
    cut = "as it was given" if summary["ready_made"] else cut
    moving = f" in {windows} consecutive windows" * (windows > 1)
    unknown = "count as misses" if summary["rules"]["score_unknown"] else "are dropped"
    return (
        f"The {'simulated ' * manifest.data.simulated}data set {manifest.data.name} is split {cut} "
        f"into {cases['train']:,} training, {cases['validation']:,} validation and {tested:,} test "
        f"cases{moving}, and targets that a model cannot list {unknown}."
    )
