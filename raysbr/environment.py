"""Where the process runs: its environment variables, a notebook, or a Ray job's upload."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Variables that hold for a while, for libraries that take settings no other way."""
    before = {key: os.environ.get(key) for key in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for key, value in before.items():
            if value is None:
                os.environ.pop(key, None)
            else:
                os.environ[key] = value


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def within_upload(path: Path) -> Path | None:
    """Of an absolute path in a Ray job's uploaded working directory, its place in that directory.

    Ray names that directory by its content and may delete it, so nothing lasts there.
    """
    for place, pair in enumerate(pairwise(path.parts)):
        if pair == ("runtime_resources", "working_dir_files"):
            return Path(*path.parts[place + 3 :])
    return None


def lasting(location: str) -> str:
    """A place to write to, moved to the home folder if it lies in a Ray job's upload."""
    inside = None if "://" in location else within_upload(Path(location).expanduser().resolve())
    return location if inside is None else str(Path.home() / inside)
