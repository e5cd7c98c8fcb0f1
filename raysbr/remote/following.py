"""Follows a job on the cluster to its end, across lost connections."""

import time
from dataclasses import dataclass
from typing import Any

from raysbr.environment import as_given
from raysbr.errors import InputError, RunError, Stopped
from raysbr.remote.connection import Connection, Unreachable

POLL_SECONDS = 1.0
RETRY_SECONDS, RETRIES = 10.0, 30
ERROR = "error: "  # opens the last message of a command that fails


class Follower:
    """Hears of a remote job. This one stays silent."""

    def line(self, text: str) -> None: ...

    def activity(self, lines: list[str]) -> None:
        """What is running now. Each call replaces the one before."""


@dataclass(frozen=True)
class RemoteJob:
    head: Connection
    name: str  # of its experiment
    id: str

    @property
    def way_back(self) -> str:
        return (
            f"{self.name} goes on. The same command attaches again, and "
            f"`{self.head.command('stop', self.name)}` stops it"
        )

    def follow(self, follower: Follower) -> None:
        """Shows all that the job prints. Raises what it failed with."""
        offset, failure = 0, ""
        while True:
            state = self._poll(offset, follower)
            offset += len(state["output"])
            for line in as_given(state["output"]).splitlines():
                if failure or line.startswith(ERROR):
                    failure += f"{line}\n"
                else:
                    follower.line(line)
            follower.activity(state["activity"])
            if not state["is_active"]:
                break
            time.sleep(POLL_SECONDS)
        if state["was_stopped"]:
            fetch = self.head.command("fetch", self.name)
            raise Stopped(f"The job was stopped. `{fetch}` brings home what it has done")
        if state["exit_code"] != 0:
            cause = failure.removeprefix(ERROR).strip() or (
                f"the job ended early: {state['message']} Run the same command to go on"
            )
            raise (InputError if state["exit_code"] == 2 else RunError)(cause)
        for line in failure.splitlines():  # It came from a model, and was no failure.
            follower.line(line)

    def _poll(self, offset: int, follower: Follower) -> dict[str, Any]:
        for attempt in range(RETRIES):
            try:
                return dict(self.head.call("poll", job=self.id, name=self.name, offset=offset))
            except Unreachable as error:
                cause = error
            if attempt == 0:
                follower.line(f"The connection is lost. {self.name} goes on, and this tries again.")
            else:
                time.sleep(RETRY_SECONDS)
        raise RunError(f"{cause}. If the cluster is up, {self.way_back}")
