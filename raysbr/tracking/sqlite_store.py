"""MLflow's SQLite store: created whole or not at all, and usable after its folder has moved."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from raysbr.tracking.mlflow_internals import (
    ARTIFACT_COLUMNS,
    OUR_LOCATIONS,
    create_database,
    forget_artifact_locations,
)


def make_ready(file: Path, artifacts: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # Two processes that create the tables at once both fail.
    with FileLock(f"{file}.lock"):
        if file.exists() and file.stat().st_size:
            _follow_move(file, artifacts.as_uri())
            return
        # MLflow creates its tables in many steps, and cannot go on from the middle of them.
        with tempfile.TemporaryDirectory(".partial", "creating-", file.parent) as scratch:
            partial = Path(scratch, file.name)
            create_database(f"sqlite:///{quote(str(partial))}", artifacts.as_uri())
            partial.replace(file)


def _follow_move(file: Path, artifacts: str) -> None:
    """The store names its artifacts by absolute paths. Ours always lie beside it."""
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        for (old,) in database.execute(OUR_LOCATIONS, [artifacts]).fetchall():
            forget_artifact_locations()
            for table, column in ARTIFACT_COLUMNS:
                database.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                    {"old": old, "new": artifacts},
                )
