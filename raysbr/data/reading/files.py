"""Finding a table's files and opening them."""

import glob
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression
from pyarrow import fs

from raysbr.errors import InputError
from raysbr.redaction import describe

MAX_LINE = 16 * 2**20  # characters
MAX_EXPANSION, ALWAYS_READ = 100, 32 * 2**20  # times a compressed file's size, and bytes
S3_REQUEST_BYTES = 8 * 2**20
# By the folder that marks one: its name, and how a file in that folder ends.
TABLE_FORMATS = {
    "_delta_log": ("Delta", ""),
    "metadata": ("Iceberg", ".metadata.json"),
    ".hoodie": ("Hudi", ""),
}
PLAIN_DELTA_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_NOT_DATA = re.compile(r"[._~]|readme|licen[cs]e|.*\.(md|crc)$|thumbs\.db|desktop\.ini", re.I)


@dataclass(frozen=True)
class File:
    """A file on a disk or in S3. A workbook's sheet is a file with `text`."""

    path: str
    label: str  # what messages call it
    filesystem: fs.FileSystem | None = None
    encoding: str | None = None  # None where no option sets it
    text: str | None = None
    folder_values: Mapping[str, str | None] = field(default_factory=dict, compare=False)

    @classmethod
    def local(cls, path: Path, encoding: str | None = None) -> "File":
        return cls(str(path), str(path), encoding=encoding)

    def __str__(self) -> str:
        return self.label

    @property
    def suffixes(self) -> list[str]:
        return [suffix.lower() for suffix in Path(self.path).suffixes[-2:]]

    @property
    def most_bytes(self) -> int:
        """The size that the file may expand to."""
        size = (
            self.filesystem.get_file_info(self.path).size
            if self.filesystem
            else Path(self.path).stat().st_size
        )
        return max(MAX_EXPANSION * int(size), ALWAYS_READ)

    def open(self) -> IO[bytes]:
        if self.filesystem:
            return io.BufferedReader(self.filesystem.open_input_file(self.path), S3_REQUEST_BYTES)
        return Path(self.path).open("rb")


def find_parts(argument: str, encoding: str | None = None) -> list[File]:
    """The files of a path, a folder or a glob, with `part-2` before `part-10`."""
    found = _in_s3(argument) if "://" in argument else _on_disk(argument)
    parts = [
        replace(each, encoding=encoding or "utf-8", folder_values=_folder_values(each, argument))
        for each in sorted(_current_files(argument, found), key=_natural_order)
    ]
    words = {word for part in parts for word in re.findall("[a-z]+", Path(part.path).name.lower())}
    if len(parts) > 1 and "train" in words and words & {"test", "valid", "validation"}:
        raise InputError(
            f"{argument} holds a ready-made split, not parts of one log. Give the training file "
            "to --data, the test file to --test-data, and any other to --validation-data."
        )
    return parts


def _folder_values(file: File, argument: str) -> dict[str, str | None]:
    """Of folders that are named as Hive names them. One that the argument spells out is no part."""
    folders = set(PurePosixPath(file.path).parent.parts) - set(PurePosixPath(argument).parts)
    below = [name for name in PurePosixPath(file.path).parts if name in folders and "=" in name]
    pairs = (map(unquote, name.split("=", 1)) for name in below)
    return {key: None if value == HIVE_NULL else value for key, value in pairs}


def _current_files(argument: str, found: list[File]) -> list[File]:
    """A table's format keeps the files of earlier versions, and only its log tells them apart.

    A file that is named by itself is read as it is.
    """
    if len(found) == 1 and Path(argument.partition("?")[0]).name == Path(found[0].path).name:
        return found
    filesystem = found[0].filesystem or fs.LocalFileSystem()
    paths = [each.path if each.filesystem else Path(each.path).absolute() for each in found]
    folders = {folder for path in paths for folder in PurePosixPath(path).parents if folder.name}
    marks = [folder / mark for folder in sorted(folders) for mark in TABLE_FORMATS]
    for mark in marks:
        try:
            names = filesystem.get_file_info(fs.FileSelector(str(mark), allow_not_found=True))
        except OSError:  # A folder above the log may be closed to its reader.
            continue
        name, ending = TABLE_FORMATS[mark.name]
        if not any(each.path.endswith(ending) for each in names):
            continue
        reads_delta = name == "Delta" and not found[0].filesystem
        if not (reads_delta and (current := _delta_files(mark.parent)) is not None):
            can_install = reads_delta and not find_spec("deltalake")
            raise InputError(
                f"{mark.parent} is in the format {name}, whose files also hold rows that were "
                "removed or replaced. Export the table's current rows to Parquet, or read them "
                f"with {name}'s own library and give that table in Python."
                + (" After `pip install deltalake`, raysbr reads it." if can_install else "")
            )
        found = [
            each
            for each in found
            if Path(each.path).resolve() in current
            or not Path(each.path).absolute().is_relative_to(mark.parent)
        ]
    if not found:
        raise InputError(f"{argument} holds none of its table's current files")
    return found


def _delta_files(table: PurePath) -> set[Path] | None:
    """None without Delta's library, or if whole files do not make the table's current rows."""
    if not find_spec("deltalake"):
        return None
    import deltalake

    try:
        delta = deltalake.DeltaTable(str(table))
        protocol = delta.protocol()
        features = set(protocol.reader_features or ["columnMapping"])  # that of version 2
        if protocol.min_reader_version > 1 and features - PLAIN_DELTA_FEATURES:
            return None  # Rows may be deleted within a file, or columns renamed.
        return {Path(each).resolve() for each in delta.file_uris()}
    except (deltalake.exceptions.DeltaError, OSError):
        return None


def _is_data(path: PurePath, folder: PurePath) -> bool:
    return not any(_NOT_DATA.match(name) for name in path.relative_to(folder).parts)


def _on_disk(argument: str) -> list[File]:
    path = Path(argument).expanduser()
    if path.is_file():
        return [File.local(path)]
    if argument and path.is_dir():
        found = [part for part in path.rglob("*") if _is_data(part, path)]
    elif path.exists():
        raise InputError(f"{argument!r} is not a regular file. Save the data to a file first.")
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if not (parts := [File.local(part) for part in found if part.is_file()]):
        cause = "the folder holds no data file" if path.is_dir() else "no such file"
        raise InputError(f"{argument}: {cause}")
    return parts


def _in_s3(uri: str) -> list[File]:
    try:
        filesystem, path = fs.FileSystem.from_uri(uri)
        folder = PurePosixPath(path.partition("*")[0].rpartition("/")[0] if "*" in path else path)
        found = [filesystem.get_file_info(path)]
        if not found[0].is_file:
            listed = filesystem.get_file_info(fs.FileSelector(str(folder), True, recursive=True))
            found = [
                each
                for each in listed
                if each.is_file and _is_data(PurePosixPath(each.path), folder)
                if "*" not in path or PurePosixPath("/", each.path).match(f"/{path}")
            ]
    except (OSError, ValueError) as error:
        raise InputError(f"{uri} cannot be read: {describe(error)}") from None
    if not found:
        raise InputError(f"{uri}: no such file")
    return [File(each.path, f"s3://{each.path}", filesystem) for each in found]


def _natural_order(path: File) -> list[str | int]:
    pieces = re.split(r"(\d+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


class _Bounded(io.RawIOBase):
    """Decompressed content, refused once it is far more than a log of that file's size holds."""

    def __init__(self, content: IO[bytes], path: File) -> None:
        self.content, self.path = content, path
        self.left = path.most_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self.content.read(len(buffer))
        self.left -= len(block)
        if self.left < 0:
            raise InputError(
                f"{self.path} expands to more than the limit of {MAX_EXPANSION} times its size. "
                "If it really is a log, unpack it first."
            )
        buffer[: len(block)] = block
        return len(block)


@contextmanager
def open_bytes(path: File) -> Iterator[IO[bytes]]:
    """The decompressed content. Any failure to read it becomes an InputError."""
    try:
        with path.open() as stored, _decompress(stored, path) as content:
            yield content if content is stored else io.BufferedReader(_Bounded(content, path))
    except UnicodeError:
        raise not_text(path) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def not_text(path: File) -> InputError:
    name = (path.encoding or "utf-8").upper()
    remedy = "Give its --encoding, such as cp1252 or utf-16, or save" if path.encoding else "Save"
    return InputError(
        f"{path} is not {name} text. {remedy} it as UTF-8 (in a spreadsheet, as 'CSV UTF-8'). "
        "A compressed file needs its extension, such as .gz."
    )


def _decompress(stored: IO[bytes], path: File) -> IO[bytes]:
    suffixes = path.suffixes
    if {".tar", ".tgz", ".7z"} & set(suffixes):
        raise InputError(f"{path} is an archive. Unpack it first.")
    is_parquet = stored.read(4) == b"PAR1"  # x.parquet.gz often means compressed columns
    stored.seek(0)
    if is_parquet:
        return stored
    if suffixes[-1:] == [".zst"]:
        return io.BufferedReader(pa.CompressedInputStream(stored, "zstd"))
    if suffixes[-1:] == [".zip"]:
        archive = zipfile.ZipFile(stored)
        names = [n for n in archive.namelist() if not n.endswith("/") and not _NOT_DATA.match(n)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack it and name the log.")
        return archive.open(names[0])
    return compr[infer_compression(path.path.lower())](stored, mode="rb")


@contextmanager
def open_text(path: File) -> Iterator[IO[str]]:
    if path.text is not None:
        yield io.StringIO(path.text)
        return
    encoding = path.encoding or "utf-8"
    with open_bytes(path) as content:
        yield io.TextIOWrapper(content, encoding="utf-8-sig" if encoding == "utf-8" else encoding)


def read_line(text: IO[str], path: File, number: int, begun: int = 0) -> str:
    """The rest of line `number`, of which `begun` characters were read already."""
    line = text.readline(MAX_LINE + 1 - begun)
    if begun + len(line.removesuffix("\n")) > MAX_LINE:
        raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters")
    return line


def numbered_lines(text: IO[str], path: File) -> Iterator[tuple[int, str]]:
    number = 1
    while line := read_line(text, path, number):
        yield number, line
        number += 1
