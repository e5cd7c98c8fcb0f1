"""Brings an experiment's folder from the cluster, or a suite's with its parts."""

import json
import tempfile
from collections.abc import Sequence

from raysbr.errors import InputError
from raysbr.record.copying import install, obstacle
from raysbr.record.experiment import RESULT, SUITE_RESULT, check_name
from raysbr.record.folder import Folder, local_folder
from raysbr.remote.connection import Connection


def fetch(head: Connection, name: str, out: str) -> list[str]:
    """Returns the names of the folders. If one of them may not be replaced, none is."""
    home = Folder.at(out)
    if not home.is_local:
        raise InputError(f"the cluster writes to {home} itself. Give a folder as --out")
    remote = head.call("snapshot", name=check_name(name))
    (cache := local_folder(out) / "cache").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="transfer-", dir=cache) as scratch:
        head.transfer(remote, scratch, down=True)
        arrived = Folder.at(scratch)
        names = arrived.names()
        for each in names:
            if found := obstacle(arrived / each, home / each):
                raise InputError(
                    f"{home / each} {found}, so it is not replaced. Move it away, or fetch to "
                    f"another folder with `{head.command('fetch', name, '--out', 'FOLDER')}`"
                )
        for each in names:
            for file in (RESULT, SUITE_RESULT):
                if content := (arrived / each).read(file):
                    (arrived / each).write(
                        file, with_local_paths(content.decode(), head, names, out)
                    )
            install(arrived / each, home / each)
    return names


def with_local_paths(result: str, head: Connection, names: Sequence[str], out: str) -> str:
    """The text of a result in JSON, with the paths of reports and models that were fetched."""
    for name in names:
        there, here = (f"{each}/{name}/" for each in (head.places["out"], Folder.at(out)))
        result = result.replace(json.dumps(there)[:-1], json.dumps(here)[:-1])
    return result
