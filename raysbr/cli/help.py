"""A command's help opens with an example and with the few flags that most users need."""

from typing import Any

from typer.core import TyperCommand, TyperOption

OTHERS = "More options"
# For each command, its example and its common flags.
OPENINGS = {
    "sweep": (
        "srgtm --data clicks.csv --trials 40 --name first",
        "data items trials hours name set cluster",
    ),
    "ablate": ("srgtm --from first --study positions", "from data study seeds margin name"),
    "compare": ("srgtm srgnn stan --data clicks.csv", "data trials seeds windows name"),
    "suite": ("paper.yaml", "data-root name"),
    "train": ("srgtm --data clicks.csv --set dim=64", "data set epochs final"),
    "inspect": ("--data clicks.csv --session-gap 30", "data test-data items session-gap"),
    "models": ("srgtm", ""),
    "space": ("srgtm", ""),
    "doctor": ("--cluster cluster.yaml", ""),
    "status": ("first --watch", ""),
    "stop": ("first", ""),
    "logs": ("first --cluster cluster.yaml --follow", ""),
    "fetch": ("first --cluster cluster.yaml", ""),
    "report": ("first --cutoffs 5,10,50", ""),
    "sync": ("first", ""),
    "ui": ("first", ""),
    "recommend": ("first 12 7 --top 5", "top exclude-seen only domain sessions"),
    "evaluate": ("first --data next-week.csv", "data objective"),
    "refit": ("first --data until-today.csv --name 2024-06-01", "data name register"),
}


def example(command: str) -> str:
    return f"raysbr {command} {OPENINGS[command][0]}"


class Command(TyperCommand):
    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.help = f"{self.help}\n\nFor example: `{example(name)}`"
        if not (common := [f"--{flag}" for flag in OPENINGS[name][1].split()]):
            return
        flags = {each.opts[0]: each for each in self.params if isinstance(each, TyperOption)}
        for flag, option in flags.items():
            option.rich_help_panel = None if flag in common else option.rich_help_panel or OTHERS
        first = [flags[flag] for flag in common]
        self.params = [*first, *(each for each in self.params if each not in first)]
