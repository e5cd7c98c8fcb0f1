"""Every private part of MLflow that raysbr calls. pyproject.toml allows only tested versions."""

from typing import Any

import mlflow.pyfunc
from mlflow.store.db import utils as schema
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.tracking._tracking_service import utils
from mlflow.types import Schema
from mlflow.utils import proto_json_utils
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


_UNCHECKED: list[Schema] = []


def leave_requests_unchecked(inputs: Schema) -> None:
    """A model with these inputs gets its records and params as they were sent.

    MLflow would drop a misspelt field without an error, refuse a field that only some records
    have, and stack `instances` into arrays, which sessions of different lengths cannot be. Other
    models in the process are not affected.
    """
    if inputs in _UNCHECKED:
        return
    _UNCHECKED.append(inputs)
    validate = mlflow.pyfunc._validate_prediction_input
    parse = proto_json_utils.parse_instances_data
    cast = proto_json_utils.cast_df_types_according_to_schema

    def validated(data: Any, params: Any, input_schema: Any, *others: Any, **named: Any) -> Any:
        if input_schema == inputs:
            return data, params
        return validate(data, params, input_schema, *others, **named)

    def parsed(data: Any, schema: Any = None) -> Any:
        return data["instances"] if schema == inputs else parse(data, schema)

    def casted(pdf: Any, schema: Any) -> Any:
        return pdf if schema == inputs else cast(pdf, schema)

    mlflow.pyfunc._validate_prediction_input = validated  # type: ignore[attr-defined]
    proto_json_utils.parse_instances_data = parsed
    proto_json_utils.cast_df_types_according_to_schema = casted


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
