"""Errors that the command line shows as one message, without a traceback."""


class InputError(ValueError):
    """The user's files or settings cannot be used. Exit status 2."""


class DamagedError(InputError):
    """A stored file is missing or cannot be read."""


class RunError(RuntimeError):
    """The input was accepted, but the work gave no result. Exit status 1."""


class StorageError(RunError):
    """A record or checkpoint cannot be written. It ends the run, and fails no trial."""


class Stopped(RunError):
    """The user stopped the run. Exit status 130."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows."""
        return [str(self)]
