"""Where the process runs: its environment variables, a notebook, or a Ray job."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

SENT_TREES = "sent/trees"  # in a head's cache. Each tree mirrors a path of a client's machine.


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


def ray_job() -> str | None:
    """The id of the submitted Ray job that this process is a part of."""
    config = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
    return (config.get("metadata") or {}).get("job_submission_id")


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


def as_given(text: str) -> str:
    """Text from a cluster's head, with each file that was sent under the client's path for it."""
    return re.sub(rf"""/[^\s'"]*?/{SENT_TREES}/[0-9a-f]{{16}}(?=/)""", "", text)


def found_here(path: str) -> str:
    """A record's path. One of a file that was sent to a head is the client's on other machines."""
    tree = re.match(rf".*?/{SENT_TREES}/[0-9a-f]{{16}}(?=/)", path)
    return path[tree.end() :] if tree and not Path(tree[0]).is_dir() else path
