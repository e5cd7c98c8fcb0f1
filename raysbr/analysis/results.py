"""An experiment's result, from its record."""

from collections import Counter
from collections.abc import Collection

from raysbr.analysis.crossed import crossed_result, curve_points
from raysbr.analysis.result_types import ExperimentResult, Winner
from raysbr.analysis.studies import describe_variant, study_rows
from raysbr.analysis.sweep_result import add_sweep_result
from raysbr.metrics import metric_label
from raysbr.record.experiment import Experiment
from raysbr.record.schema import FINALISTS

SIMPLE_BASELINES = ("pop", "spop", "itemknn", "stan", "slist", "content")


def summarise(experiment: Experiment, studies: Collection[str] | None = None) -> ExperimentResult:
    experiment.require_whole()
    manifest, tried = experiment.manifest, experiment.search_trials()
    result: ExperimentResult = {
        "name": manifest.name,
        "kind": manifest.kind,
        "folder": str(experiment.folder),
        "simulated": manifest.data.simulated,
        "fingerprint": manifest.data.fingerprint,
        "leaks": manifest.data.options["leaks"],
        "notes": manifest.notes + experiment.restored,
        "objective": manifest.objective,
        "metric": experiment.metric,
        "cutoffs": list(experiment.view.cutoffs),
        "trials": len(tried),
        "outcomes": dict(Counter(trial.status for trial in tried)),
        "trials_by_version": dict(Counter(trial.version for trial in tried)),
        "test_scorings": _test_scorings(experiment),
    }
    chosen = [study for study in manifest.studies if studies is None or study.name in studies]
    if manifest.kind == "sweep":
        add_sweep_result(result, experiment)
    else:
        tables = [study for study in chosen if study.base]
        result["rows"] = [row for study in tables for row in study_rows(experiment, study)]
        result["bases"] = [describe_variant(experiment, s, s.base) for s in tables if s.base]
        result["notes"] += _undertrained_notes(result)
    if manifest.kind == "ablation":
        result["crossed"] = [crossed_result(experiment, study) for study in chosen if study.cross]
        curves = [each for each in result["crossed"] if len(each["keys"]) == 1]
        result["curves"] = [point for each in curves for point in curve_points(each)]
    if manifest.kind == "comparison":
        result["winners"] = _winners(experiment)
        result["notes"] += _baseline_notes(result)
    if screen := next((trial.screen for trial in tried if trial.screen), None):
        result["notes"].append(
            f"Trials are compared on a sample of about {screen.cases:,} validation cases. All of "
            f"validation chose among the best {FINALISTS}, and gives the winner's score."
        )
    if len(result["trials_by_version"]) > 1:
        counts = ", ".join(f"{n} by {v}" for v, n in result["trials_by_version"].items())
        result["notes"].append(f"Several releases of raysbr trained its trials: {counts}.")
    if extended := [study.name for study in chosen if study.extended]:
        result["notes"].append(
            f"Extended after the verdicts were shown: {', '.join(extended)}. A second look raises "
            "the chance of a false verdict above 5%, so confirm them with a fresh --seed."
        )
    if manifest.kind != "sweep" and experiment.metric != manifest.objective:
        result["notes"].append(
            f"The verdicts are on {metric_label(experiment.metric)}, which was chosen afterwards. "
            f"Only those on the objective, {metric_label(manifest.objective)}, keep the 5% promise."
        )
    if result["test_scorings"] > 1:
        result["notes"].append(
            f"The test set has been scored {result['test_scorings']} times, once for each winner."
        )
    return result


def _test_scorings(experiment: Experiment) -> int:
    """The most winners that any one search has had tested."""
    tested = {(t.search, t.parent) for t in experiment.trials.values() if t.test}
    return max(Counter(search for search, _ in tested).values(), default=0)


def _winners(experiment: Experiment) -> dict[str, Winner]:
    return {
        search.label: {
            "params": best.params,
            "validation": best.confirmed(experiment.manifest.objective) or {},
        }
        for search in experiment.manifest.searches
        if (best := experiment.winner(search.id))
    }


def _undertrained_notes(result: ExperimentResult) -> list[str]:
    rows = result["bases"] + result["rows"]
    names = ", ".join(dict.fromkeys(row["variant"] for row in rows if row["still_rising"]))
    if not names:
        return []
    return [f"Best in the last epoch and still rising, so try more --epochs: {names}."]


def _baseline_notes(result: ExperimentResult) -> list[str]:
    scored = [row for row in result["bases"] + result["rows"] if row["mean"] is not None]
    ordered = [row["variant"] for row in sorted(scored, key=lambda row: -(row["mean"] or 0))]
    for place, name in enumerate(ordered):
        beaten = [
            other
            for other in ordered[place + 1 :]
            if other.partition(":")[0] not in SIMPLE_BASELINES
        ]
        if name.partition(":")[0] in SIMPLE_BASELINES and beaten:
            verb = "wins" if place == 0 else f"scores above {', '.join(beaten)}"
            return [f"The simple baseline {name} {verb}, by the mean test score."]
    return []
