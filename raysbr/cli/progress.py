"""Live progress: a line for each finished trial and, on a terminal, the running ones below."""

from collections.abc import Mapping
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from raysbr.cli.output import command_line, link_steps, print_notes, print_steps
from raysbr.experiments.progress import Standing
from raysbr.planning.options import File
from raysbr.redaction import printable

STYLES = {"completed": "", "pruned": "dim", "failed": "red"}


class LiveProgress(Standing):
    def __init__(self, screen: Console, cluster: File | None) -> None:
        """`cluster` is the client's file, if this is a job that it started."""
        super().__init__()
        self.screen, self.cluster = screen, cluster
        self.spinner = Spinner("dots", Text("starting Ray"))
        self.live = Live(self.spinner, console=screen, transient=True, refresh_per_second=4)

    def show_start(self, heading: str, notes: list[str]) -> None:
        self.screen.print(heading, style="bold")
        print_notes(self.screen, notes)
        if self.screen.is_terminal:
            self.live.start()

    def show_links(self, links: Mapping[str, str]) -> None:
        print_steps(self.screen, link_steps(links))
        experiment = self.coordinators[0].experiment
        if "trials" in links and not (experiment.manifest.tracking_uri or "").startswith("http"):
            out = str(experiment.folder.parent).removeprefix(f"{Path.cwd()}/")
            if self.cluster and experiment.folder.is_local:
                out = "runs"  # The head knows its own folder.
            serve = command_line("ui", experiment.manifest.name, out=out, cluster=self.cluster)
            print_steps(self.screen, [("Serve", serve)])

    def show_queued(self, line: str) -> None:
        self.screen.print(line, style="yellow", soft_wrap=True)

    def show_ended(self, line: str, status: str) -> None:
        # A log has no live line, so each of its lines carries the outlook.
        if not self.screen.is_terminal and (outlook := self.outlook()):
            line += f" ({outlook})"
        self.screen.print(line, style=STYLES[status], soft_wrap=True)

    def show_running(self, lines: list[str]) -> None:
        if self.screen.is_terminal:
            self.spinner.update(
                text=Text(f"{self.count} trials ended, {self.outlook()}".strip(", "))
            )
            self.live.update(Group(self.spinner, *(Text(printable(f"  {each}")) for each in lines)))

    def close(self) -> None:
        self.live.stop()
