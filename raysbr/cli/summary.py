"""What an experiment prints at its end, on about one screen: the answer, and then where to look."""

from pathlib import Path

from rich.console import Console

from raysbr.analysis.answer import answer, findings
from raysbr.cli.next_commands import next_commands
from raysbr.cli.output import link_steps, print_notes, print_steps, print_table
from raysbr.experiments.result import Result
from raysbr.planning.options import RunOptions
from raysbr.report.result_tables import brief_tables


def print_summary(screen: Console, finished: Result, options: RunOptions) -> None:
    experiment, result = finished.experiment, finished.result
    for heading, lines in findings(result).items():
        screen.print(f"\n{heading}", style="bold")
        for line in lines:
            screen.print(f"  {line}")
    if lines := answer(experiment, result):
        screen.print()
        for line in lines:
            screen.print(line, style="bold")
    for table in brief_tables(experiment, result):
        print_table(screen, table)
    screen.print()
    print_notes(screen, result["notes"], wrap=True)
    steps = [
        ("Report", result["report"].removeprefix(f"{Path.cwd()}/")),
        ("Model", result.get("model_uri")),
        ("Version", result.get("model_version")),
        *link_steps(result.get("links", {})),
        *zip(("Next", "Then"), next_commands(finished, options), strict=False),
    ]
    print_steps(screen, steps)
