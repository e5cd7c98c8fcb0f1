"""An experiment's description in MLflow: its conclusion, its data and its command, in Markdown."""

from collections.abc import Sequence

from raysbr.analysis.answer import answer, findings, verdicts
from raysbr.analysis.result_types import ExperimentResult
from raysbr.record.experiment import Experiment
from raysbr.redaction import printable
from raysbr.report.exports import markdown_text

LONGEST_COMMAND = 1000


def description(parts: Sequence[tuple[Experiment, ExperimentResult | None]]) -> str:
    """A suite has several parts. Conclusions come last, where MLflow's limit may cut them off."""
    paragraphs = [f"Command: {parts[0][0].manifest.commands[-1][:LONGEST_COMMAND]}"]
    for experiment, result in parts:
        manifest, data = experiment.manifest, experiment.manifest.data
        label = f"{data.name} (simulated data)" if data.simulated else data.name
        paragraphs.append(f"Data of {manifest.name}: {label}, {data.summary['events']:,} events.")
        if result is None or not manifest.finished:
            paragraphs.append("It has not finished.")
            continue
        effects = [f"{heading}: {'; '.join(lines)}." for heading, lines in findings(result).items()]
        # The UI shows only the first line until it is unfolded.
        paragraphs = [*answer(experiment, result), *paragraphs, *effects, *verdicts(result)]
    return "\n\n".join(markdown_text(printable(each)) for each in paragraphs)
