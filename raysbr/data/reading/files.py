"""Finding a log's files and opening them."""

import glob
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from fsspec.compression import compr
from fsspec.utils import infer_compression

from raysbr.errors import InputError

MAX_LINE = 16 * 2**20  # characters
MAX_EXPANSION, ALWAYS_READ = 100, 32 * 2**20  # times a compressed file's size, and bytes
_NOT_DATA = re.compile(r"[._~]|readme|licen[cs]e|.*\.(md|crc)$|thumbs\.db|desktop\.ini", re.I)


def find_parts(argument: str) -> list[Path]:
    """The files of a path, a folder or a glob, with `part-2` before `part-10`."""
    path = Path(argument).expanduser()
    if path.is_file():
        return [path]
    if argument and path.is_dir():
        found = [
            part
            for part in path.rglob("*")
            if not any(_NOT_DATA.match(name) for name in part.relative_to(path).parts)
        ]
    elif path.exists():
        raise InputError(f"{argument!r} is not a regular file. Save the data to a file first.")
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    parts = sorted((part for part in found if part.is_file()), key=_natural_order)
    if not parts:
        cause = "the folder holds no data file" if path.is_dir() else "no such file"
        raise InputError(f"{argument}: {cause}")
    words = {word for part in parts for word in re.findall("[a-z]+", part.name.lower())}
    if len(parts) > 1 and {"train", "test"} <= words:
        raise InputError(
            f"{argument} holds a ready-made split, not parts of one log. "
            "Give the training file to --data and the test file to --test-data."
        )
    return parts


def _natural_order(path: Path) -> list[str | int]:
    pieces = re.split(r"(\d+)", str(path))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


class _Bounded(io.RawIOBase):
    """Decompressed content, refused once it is far more than a log of that file's size holds."""

    def __init__(self, content: IO[bytes], path: Path) -> None:
        self.content, self.path = content, path
        self.left = max(MAX_EXPANSION * path.stat().st_size, ALWAYS_READ)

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
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The decompressed content. Any failure to read it becomes an InputError."""
    try:
        with path.open("rb") as stored, _decompress(stored, path) as content:
            yield content if content is stored else io.BufferedReader(_Bounded(content, path))
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8'). "
            "A compressed file needs its extension, such as .gz."
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _decompress(stored: IO[bytes], path: Path) -> IO[bytes]:
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    if {".xlsx", ".xls", ".ods", ".tar", ".tgz", ".7z"} & set(suffixes):
        raise InputError(f"{path} is a workbook or an archive. Export or unpack it to CSV first.")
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
    return compr[infer_compression(path.name.lower())](stored, mode="rb")


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    with open_bytes(path) as content:
        yield io.TextIOWrapper(content, encoding="utf-8-sig")


def read_line(text: IO[str], path: Path, number: int, begun: int = 0) -> str:
    """The rest of line `number`, of which `begun` characters were read already."""
    line = text.readline(MAX_LINE + 1 - begun)
    if begun + len(line.removesuffix("\n")) > MAX_LINE:
        raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters")
    return line


def numbered_lines(text: IO[str], path: Path) -> Iterator[tuple[int, str]]:
    number = 1
    while line := read_line(text, path, number):
        yield number, line
        number += 1
