"""An experiment's result in a few sentences, which open its summary, its report and its views."""

from raysbr.analysis.result_types import ExperimentResult, SweepWinner
from raysbr.analysis.sweep_result import BASELINE_NAMES
from raysbr.metrics import metric_label
from raysbr.record.experiment import Experiment
from raysbr.record.labels import what_differs


def answer(experiment: Experiment, result: ExperimentResult) -> list[str]:
    """A sweep's winner, and the score to expect of it. Other kinds have tables for that."""
    if not (best := result.get("best")):
        return []
    plan, winner = experiment.manifest.searches[0], experiment.trials[best["trial"]]
    lines = [f"The winner is {winner.id}: {what_differs(plan, winner, most=6)}."]
    return lines + _score_to_expect(result, best)


def findings(result: ExperimentResult) -> dict[str, list[str]]:
    """Each key's effect as a sentence, under a heading for each study."""
    label = metric_label(result["objective"])
    groups = {f"Effects on validation {label}, in points": result.get("effect_sentences", {})}
    for each in result.get("crossed", []):
        groups[f"{each['study']}: effects on validation {label}, in points"] = each["sentences"]
    return {
        heading: [f"{key}: {text}" for key, text in sentences.items()]
        for heading, sentences in groups.items()
        if sentences
    }


def verdicts(result: ExperimentResult) -> list[str]:
    return [
        f"{row['study']}: {row['variant']} against {row['base']} is {row['verdict']}"
        + (f" ({100 * row['delta']:+.2f})" if row["delta"] is not None else "")
        for row in result.get("rows", [])
    ]


def _score_to_expect(result: ExperimentResult, best: SweepWinner) -> list[str]:
    if not best["test"]:
        return []
    metric = result["objective"]
    text = f"Expect {metric_label(metric)} {100 * best['test'][metric]:.2f}, its test score"
    theirs = [(s["test"][metric], name) for name, s in result["baselines"].items() if s["test"]]
    if theirs:
        score, name = max(theirs)
        text += f", against {100 * score:.2f} for the best baseline, {BASELINE_NAMES[name]}"
    return [f"{text}."]
