"""Files on their way to the head, which keeps each content once, under its digest.

A path that a user gave becomes a tree there that mirrors it, with links to those contents. So
globs, parts' order and the names of domains mean on the head what they meant here.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from raysbr.data.reading.files import find_parts
from raysbr.environment import SENT_TREES
from raysbr.errors import InputError, RunError

Links = Mapping[str, str]  # from a path on the head to its content's digest


def digest_of(file: Path) -> str:
    try:
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}") from None


class Outbox:
    """On the user's machine."""

    def __init__(self, heads_cache: str) -> None:
        self.trees = f"{heads_cache}/{SENT_TREES}"
        self.links: dict[str, str] = {}
        self.contents: dict[str, Path | bytes] = {}  # by digest

    def place(self, given: str) -> str:
        """The head's path for a file, a folder or a glob."""
        if "://" in given:
            return given
        whole = os.path.abspath(Path(given).expanduser())  # noqa: PTH100 (no link is followed)
        files = [Path(part.path) for part in find_parts(given)]
        digests = {os.path.abspath(file): digest_of(file) for file in files}  # noqa: PTH100
        self.contents |= dict(zip(digests.values(), files, strict=True))
        return self._tree(digests) + whole

    def place_content(self, content: bytes, name: str) -> str:
        digest = hashlib.sha256(content).hexdigest()
        self.contents[digest] = content
        return f"{self._tree({f'/{name}': digest})}/{name}"

    def stage(self, digests: Iterable[str], folder: Path) -> int:
        """Gathers these contents in a folder, for one transfer. Returns their size in bytes."""
        folder.mkdir()
        for digest in digests:
            if isinstance(content := self.contents[digest], bytes):
                (folder / digest).write_bytes(content)
                continue
            try:
                (folder / digest).hardlink_to(content.resolve())
            except OSError:  # It lies on another disk.
                shutil.copyfile(content, folder / digest)
        return sum(file.stat().st_size for file in folder.iterdir())

    def _tree(self, digests: Mapping[str, str]) -> str:
        tree = f"{self.trees}/{hashlib.sha256(repr(digests).encode()).hexdigest()[:16]}"
        self.links |= {tree + path: digest for path, digest in digests.items()}
        return tree


class Inbox:
    """On the head."""

    def __init__(self, cache: Path) -> None:
        self.contents = (cache / SENT_TREES).with_name("contents")

    def lacks(self, links: Links) -> list[str]:
        return sorted({each for each in links.values() if not (self.contents / each).is_file()})

    def take_in(self, received: Path, links: Links) -> None:
        self.contents.mkdir(parents=True, exist_ok=True)
        for digest in self.lacks(links):
            if digest_of(received / digest) != digest:
                name = next(Path(path).name for path in links if links[path] == digest)
                raise RunError(f"{name} changed while it was being sent. Run the command again")
            (received / digest).replace(self.contents / digest)
        for path, digest in links.items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                Path(path).hardlink_to(self.contents / digest)
