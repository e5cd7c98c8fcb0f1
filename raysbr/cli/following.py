"""Shows work that another process does: its lines and, on a terminal, what runs now below them."""

import time
from collections.abc import Callable
from contextlib import closing

from rich.console import Console
from rich.live import Live
from rich.text import Text

from raysbr.redaction import printable
from raysbr.remote.following import Follower

WATCH_SECONDS = 2.0


class ShownJob(Follower):
    def __init__(self, screen: Console) -> None:
        self.screen = screen
        self.live = Live(Text(), console=screen, transient=True, auto_refresh=False)

    def line(self, text: str) -> None:
        self.screen.print(text, soft_wrap=True)

    def activity(self, lines: list[str]) -> None:
        if self.screen.is_terminal:
            self.live.start()
            self.live.update(Text(printable("\n".join(lines))), refresh=True)

    def close(self) -> None:
        self.live.stop()


def watch(screen: Console, activity: Callable[[], list[str]]) -> None:
    """Returns when nothing runs. A file or a pipe gets each state that differs from the last."""
    before: list[str] = []
    with closing(ShownJob(screen)) as shown:
        while lines := activity():
            shown.activity(lines)
            if lines != before and not screen.is_terminal:
                shown.line("\n".join(lines))
            before = lines
            time.sleep(WATCH_SECONDS)
