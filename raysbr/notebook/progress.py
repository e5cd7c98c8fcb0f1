"""Progress in a notebook, as one output that is updated in place."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from raysbr.environment import in_notebook
from raysbr.experiments.driver import Observer
from raysbr.experiments.progress import Standing
from raysbr.remote.following import Follower

SECONDS_BETWEEN_UPDATES = 0.5
MOST_FAILURES = 5


class NotebookProgress(Standing):
    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        super().__init__()
        self.handle = DisplayHandle()
        self.headings: list[str] = []
        self.failures: list[str] = []
        self.updated = 0.0

    def show_start(self, heading: str, notes: list[str]) -> None:
        show = self.handle.update if self.headings else self.handle.display
        self.headings.append(heading)
        show({"text/plain": "\n".join(self.headings)}, raw=True)

    def show_links(self, links: Mapping[str, str]) -> None:
        self.headings += [f"{name.capitalize()}: {link}" for name, link in links.items()]

    def show_ended(self, line: str, status: str) -> None:
        if status == "failed":
            self.failures.append(line)

    def show_queued(self, line: str) -> None:
        self._update("", [line])

    def show_running(self, lines: list[str]) -> None:
        if time.monotonic() - self.updated > SECONDS_BETWEEN_UPDATES:
            self._update(self.outlook(), [f"  {each}" for each in lines])

    def close(self) -> None:
        if self.headings:
            self._update("", [])

    def _update(self, outlook: str, lines: list[str]) -> None:
        state = f"{self.count} trials ended, {outlook}".strip(", ")
        text = "\n".join([*self.headings, *self.failures[-MOST_FAILURES:], state, *lines])
        self.handle.update({"text/plain": text}, raw=True)
        self.updated = time.monotonic()


class _PrintedJob(Follower):
    def line(self, text: str) -> None:
        print(text)


def python_follower() -> Follower:
    return _PrintedJob() if in_notebook() else Follower()


@contextmanager
def python_progress() -> Iterator[Observer]:
    """A script's calls stay silent."""
    if not in_notebook():
        yield Observer()
        return
    progress = NotebookProgress()
    try:
        yield progress
    finally:
        progress.close()
