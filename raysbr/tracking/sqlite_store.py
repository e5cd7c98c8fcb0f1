"""MLflow's SQLite store: created whole or not at all, and usable after a move or an upgrade."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from raysbr.errors import InputError
from raysbr.redaction import describe
from raysbr.tracking.database import engine_for, require_current_schema
from raysbr.tracking.mlflow_internals import (
    ARTIFACT_COLUMNS,
    OUR_LOCATIONS,
    create_database,
    current_schema,
    forget_artifact_locations,
    migrate,
    schema_of,
)


def make_ready(file: Path, artifacts: str, is_ours: bool) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # Two processes that create the tables at once both fail.
    with FileLock(f"{file}.lock"):
        if file.exists() and file.stat().st_size:
            if is_ours:
                _migrate(file)
            require_current_schema(_uri(file), artifacts)
            _follow_move(file, artifacts)
            return
        # MLflow creates its tables in many steps, and cannot go on from the middle of them.
        with tempfile.TemporaryDirectory(".partial", "creating-", file.parent) as scratch:
            partial = Path(scratch, file.name)
            create_database(_uri(partial), artifacts)
            partial.replace(file)


def _migrate(file: Path) -> None:
    """Migrates a copy, since MLflow's migrations are not one transaction."""
    if (found := schema_of(engine_for(_uri(file)))) in (None, current_schema()):
        return
    with tempfile.TemporaryDirectory(".partial", "migrating-", file.parent) as scratch:
        migrated = Path(scratch, file.name)
        _copy(file, migrated)
        try:
            migrate(engine_for(_uri(migrated)))
        except Exception as error:
            raise InputError(
                f"{file} is unchanged, since this MLflow cannot migrate it: {describe(error)}. If "
                "a later MLflow wrote it, use that one. Else move it away, and `raysbr sync NAME` "
                "writes each experiment again"
            ) from None
        _copy(file, file.with_name(f"{file.name}.{found}.backup"))
        _copy(migrated, file)


def _copy(source: Path, target: Path) -> None:
    """Copies a database in one transaction. That is safe while a UI has either file open."""
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def _uri(file: Path) -> str:
    return f"sqlite:///{quote(str(file))}"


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
