"""A paragraph of method for a paper, from what a suite's records say."""

from collections.abc import Sequence

from raysbr.analysis.result_types import ExperimentResult
from raysbr.metrics import metric_label
from raysbr.models.registry import short_name
from raysbr.record.experiment import Experiment
from raysbr.record.schema import Manifest

Parts = Sequence[tuple[Experiment, ExperimentResult]]
BASES = {"comparison": "the first model", "ablation": "a study's base"}
SAMPLERS = {
    "tpe": "TPE",
    "gp": "a Gaussian process",
    "random": "random search",
    "qmc": "quasi-random search",
    "grid": "grid search",
}


def describe_method(parts: Parts) -> str:
    manifests, metric = [each.manifest for each, _ in parts], metric_label(parts[0][1]["metric"])
    # A record also keeps the studies that the suite's file no longer names.
    studies = [
        study
        for each, result in parts
        for study in each.manifest.studies
        if any(row["study"] == study.name for row in (*result["bases"], *result.get("crossed", [])))
    ]
    searches = [search for manifest in manifests for search in manifest.searches]
    sentences = [
        *dict.fromkeys(map(_data, manifests)),
        "Each case ranks the whole catalogue, including items that were clicked before.",
    ]
    compared = [manifest for manifest in manifests if manifest.kind == "comparison"]
    ablated = [manifest for manifest in manifests if manifest.kind == "ablation"]
    sentences += _tuning(compared) if compared else []
    sentences += dict.fromkeys(_variants(manifest) for manifest in ablated)
    if any(study.cross for study in studies):
        sentences.append("Curves and crossed studies show validation scores.")
    if seeds := len({seed for search in searches for seed in search.test_seeds}):
        times = f"with {seeds} seeds or, for a model without randomness, once"
        sentences.append(
            "The chosen settings were then trained on all that precedes a test period, "
            f"{times if seeds > 1 else 'once'}."
        )
    bases = dict.fromkeys(BASES[result["kind"]] for _, result in parts if result["rows"])
    if bases and seeds > 1:
        has_windows = any(search.windows > 1 for search in searches)
        over = "seeds, test sessions and windows" if has_windows else "seeds and test sessions"
        sentences.append(
            f"Differences in {metric} from {' or '.join(bases)} are paired by case and seed. Their "
            f"95% intervals cover the variation between {over}, with Bonferroni's correction "
            "within each study on each data set."
        )
        if margin := studies[0].margin:
            sentences.append(
                f"Models are equivalent if the interval lies within {margin:g} points of 0."
            )
    if any(study.extended for study in studies):
        sentences.append("The evaluation was extended after its first verdicts had been seen.")
    versions = sorted({trial.version for each, _ in parts for trial in each.trials.values()})
    return " ".join([*sentences, f"All runs used raysbr {' and '.join(versions)}."])


def _tuning(comparisons: Sequence[Manifest]) -> list[str]:
    searches = [search for manifest in comparisons for search in manifest.searches]
    tuned = [search for search in searches if search.space.search]
    objective = metric_label(comparisons[0].objective)
    if (trials := max((search.trials for search in tuned), default=1)) == 1:
        return [f"No model was tuned. Validation {objective} chose the number of epochs."]
    samplers = " or ".join(dict.fromkeys(SAMPLERS[search.space.sampler] for search in tuned))
    fixed = dict.fromkeys(search.label for search in searches if not search.space.search)
    sentences = [
        f"On each data set, each model was tuned for {objective} on validation with up to "
        f"{trials} trials. Its defaults and its space's starting points came first, and {samplers} "
        "proposed any others.",
    ]
    if fixed:
        sentences.append(f"These kept their given settings: {', '.join(fixed)}.")
    return sentences


def _variants(ablation: Manifest) -> str:
    model, trials = short_name(ablation.searches[0].model), ablation.searches[0].trials
    if trials > 1:
        return f"Each variant of {model} was tuned on validation with up to {trials} trials."
    return (
        f"Each variant of {model} kept its base's other settings, and validation chose its epochs."
    )


def _data(manifest: Manifest) -> str:
    summary, windows = manifest.data.summary, manifest.searches[0].windows
    cases = summary["examples"]
    tested = sum(count for period, count in cases.items() if period.startswith("test"))
    cut = "by time" if summary["has_time"] else "in the order of its sessions"
    cut = "as it was given" if summary["ready_made"] else cut
    moving = f" in {windows} consecutive windows" if windows > 1 else ""
    simulated = "simulated " if manifest.data.simulated else ""
    unknown = "count as misses" if summary["rules"]["score_unknown"] else "are dropped"
    return (
        f"The {simulated}data set {manifest.data.name} is split {cut} "
        f"into {cases['train']:,} training, {cases['validation']:,} validation and {tested:,} test "
        f"cases{moving}, and targets that a model cannot list {unknown}."
    )
