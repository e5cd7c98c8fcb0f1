"""Every private part of MLflow that raysbr calls. pyproject.toml allows only tested versions."""

from mlflow.store.db import utils as schema
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.tracking._tracking_service import utils
from sqlalchemy import Engine

ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "storage_location"),
)
# The local artifact folders of raysbr's experiments, other than the given one.
OUR_LOCATIONS = """
    SELECT DISTINCT artifact_location FROM experiments
    WHERE artifact_location LIKE 'file:%/artifacts' AND artifact_location != ?
    AND experiment_id IN (
        SELECT experiment_id FROM runs JOIN tags USING (run_uuid)
        WHERE key IN ('raysbr.uid', 'raysbr.weights')
    )
"""


def forget_artifact_locations() -> None:
    """A process remembers each run's, which a move makes wrong."""
    utils._artifact_repos_cache.clear()


def schema_of(engine: Engine) -> str | None:
    """None for a database that MLflow has not used."""
    return schema._get_schema_version(engine)


def current_schema() -> str:
    return schema._get_latest_schema_revision()


def migrate(engine: Engine) -> None:
    schema._upgrade_db(engine)


def create_database(url: str, artifacts_uri: str) -> None:
    """A client would create it too, but with its artifacts in the working directory."""
    SqlAlchemyStore(url, artifacts_uri).engine.dispose()
