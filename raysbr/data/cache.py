"""Prepared data sets on disk, keyed by the files' content and the options."""

import hashlib
import json
import os
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from raysbr.data.dataset import Dataset, Log
from raysbr.data.item_facts import ItemFacts
from raysbr.data.options import PATH_KEYS, DataOptions
from raysbr.data.reading.files import File, find_parts
from raysbr.errors import InputError

FORMAT_VERSION = 1
MAX_ENTRIES, MAX_BYTES = 8, 4 * 2**30
_ABANDONED_SECONDS = 3600
_ARRAYS = ("sequence", "item", "domain", "period", "time", "is_target", "kind")


def cached(folder: Path, options: DataOptions, build: Callable[[], Dataset]) -> Dataset:
    key = _key(options)
    entry = folder / f"prepared-{key}.npz"
    with suppress(OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile):
        return _load(entry)  # a missing or damaged entry is rebuilt
    dataset = build()
    if _key(options) == key:  # else a file changed while it was being read
        with suppress(OSError):  # a full or read-only disk only costs time
            _store(entry, dataset)
            _evict(folder, keep=entry)
    return dataset


def _key(options: DataOptions) -> str:
    digest = hashlib.sha256(f"{FORMAT_VERSION} {options.model_dump_json()}".encode())
    # With the code in the key, an upgrade never serves what an older reader made of a file.
    parts = [File.local(path) for path in sorted(Path(__file__).parent.rglob("*.py"))]
    parts += [
        part for key in PATH_KEYS for path in getattr(options, key) for part in find_parts(path)
    ]
    for part in parts:
        try:
            digest.update(_identity(part))
        except OSError as error:
            raise InputError(f"{part} cannot be read: {error.strerror or error}") from None
    return digest.hexdigest()[:32]


def _identity(file: File) -> bytes:
    if file.filesystem:  # An object is replaced whole, and reading it would be a download.
        info = file.filesystem.get_file_info(file.path)
        return f"{file} {info.size} {info.mtime_ns}".encode()
    with (path := Path(file.path).absolute()).open("rb") as content:
        return bytes(path) + hashlib.file_digest(content, "sha256").digest()


def _store(entry: Path, dataset: Dataset) -> None:
    log = dataset.log
    arrays = {name: getattr(log, name) for name in _ARRAYS if getattr(log, name) is not None}
    details = {
        "item_ids": log.item_ids.to_pylist(),
        "domains": log.domains,
        "summary": dataset.summary,
        "kinds": log.kinds,
        "target_kind": log.target_kind,
        "items": [facts and facts.kinds for facts in log.items],
    }
    for domain, facts in enumerate(log.items):
        arrays[f"items{domain}"] = np.frombuffer(facts.to_bytes() if facts else b"", np.uint8)
    arrays["details"] = np.frombuffer(json.dumps(details).encode(), np.uint8)
    entry.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(".partial", "prepared-", entry.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            np.savez(file, **arrays)
        Path(name).replace(entry)
    finally:
        Path(name).unlink(missing_ok=True)


def _load(entry: Path) -> Dataset:
    with entry.open("rb") as file, np.load(file, allow_pickle=False) as stored:
        if stored.zip.testzip():
            raise zipfile.BadZipFile("a checksum does not match")
        details = json.loads(stored["details"].tobytes())
        summary = details["summary"]
        arrays = {name: stored.get(name) for name in _ARRAYS}
        items = tuple(
            kinds and ItemFacts.from_bytes(stored[f"items{domain}"].tobytes(), kinds)
            for domain, kinds in enumerate(details["items"])
        )
    item_ids = pa.array(details["item_ids"], pa.string())
    log = Log(
        **arrays,
        item_ids=item_ids,
        domains=tuple(details["domains"]),
        kinds=tuple(details["kinds"]),
        target_kind=details["target_kind"],
        items=items,
    )
    with suppress(OSError):
        entry.touch()
    return Dataset(log, summary)


def _evict(folder: Path, keep: Path) -> None:
    """Deletes entries past the limits, the least recently used first."""
    entries = sorted(
        folder.glob(f"prepared-{'[0-9a-f]' * 32}.npz"), key=lambda path: -path.stat().st_mtime
    )
    total = 0
    for index, entry in enumerate(entries):
        total += entry.stat().st_size
        if entry != keep and (index >= MAX_ENTRIES or total > MAX_BYTES):
            entry.unlink(missing_ok=True)
    for partial in folder.glob("prepared-????????.partial"):
        if time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
            partial.unlink(missing_ok=True)
