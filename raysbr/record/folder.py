"""A folder on a disk or in S3, whose files appear whole or not at all."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyarrow import fs

from raysbr.environment import lasting
from raysbr.errors import InputError, StorageError
from raysbr.redaction import describe, redact, remember_secrets

PARTIAL = ".partial"


@dataclass(frozen=True)
class Folder:
    filesystem: fs.FileSystem
    path: str
    uri: str = field(default="", repr=False, compare=False)  # as given, with any credentials

    @classmethod
    def at(cls, location: str | Path) -> "Folder":
        location = str(location)
        if "://" not in location:
            return cls(fs.LocalFileSystem(), str(Path(location).expanduser().resolve()))
        remember_secrets(location)
        if not location.startswith("s3://"):
            raise InputError(f"{redact(location)}: storage must be a folder or an s3:// URI")
        try:
            filesystem, path = fs.FileSystem.from_uri(location)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot open {redact(location)}: {describe(error)}") from None
        return cls(filesystem, path.rstrip("/"), location)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Folder":
        return replace(self, path=self.path.rpartition("/")[0])

    def __str__(self) -> str:
        return self.path if self.is_local else f"s3://{self.path}"

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, path=f"{self.path}/{name}")

    def has(self, name: str) -> bool:
        with self._storage_errors("read", name):
            return self.filesystem.get_file_info(f"{self.path}/{name}").is_file

    def names(self) -> list[str]:
        with self._storage_errors("list", ""):
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(info.base_name for info in found)

    def files(self) -> list[str]:
        """The paths of all files in it and in its folders, from here."""
        with self._storage_errors("list", ""):
            found = self.filesystem.get_file_info(fs.FileSelector(self.path, True, recursive=True))
        return sorted(info.path.removeprefix(f"{self.path}/") for info in found if info.is_file)

    def read(self, name: str) -> bytes | None:
        """The file's content, or None if there is no such file."""
        with (
            self._storage_errors("read", name),
            suppress(FileNotFoundError, NotADirectoryError),
            self.filesystem.open_input_stream(f"{self.path}/{name}", compression=None) as file,
        ):
            return bytes(file.read())
        return None

    def write(self, name: str, content: bytes | str) -> None:
        content = content.encode() if isinstance(content, str) else content
        with self._storage_errors("write", name):
            if self.is_local:
                _replace(Path(self.path, name), content)
                return
            with self.filesystem.open_output_stream(
                f"{self.path}/{name}", compression=None
            ) as file:
                file.write(content)

    def remove(self, name: str) -> None:
        if self.has(name):
            with self._storage_errors("remove", name), suppress(FileNotFoundError):
                self.filesystem.delete_file(f"{self.path}/{name}")

    def delete(self) -> None:
        """Deletes the folder with all that it holds."""
        with self._storage_errors("remove", ""), suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)

    @contextmanager
    def _storage_errors(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = redact(error.strerror or str(error))
            raise StorageError(f"cannot {verb} {self / name}: {reason}") from None


def partial_name() -> str:
    """A name for a file that is of no use if it is left behind."""
    return f"{uuid.uuid4().hex}{PARTIAL}"


def is_partial(name: str) -> bool:
    """Whether a write of ours left this file when it was interrupted."""
    return bool(re.fullmatch(f"[0-9a-f]{{32}}{re.escape(PARTIAL)}", name))


def _replace(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(partial_name())
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def local_folder(out: str) -> Path:
    """Where the data cache and MLflow's SQLite store lie: neither can live in S3."""
    return Path(lasting("runs") if "://" in out else out).expanduser().resolve()


def results_folder(out: str | os.PathLike[str] | None) -> str:
    """Of a Python call, which reads the same variable as the command line."""
    return lasting(os.environ.get("RAYSBR_OUT", "runs") if out is None else os.fspath(out))
