"""Every private part of MLflow that raysbr calls. pyproject.toml allows only tested versions."""

from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore


def create_database(url: str, artifacts_uri: str) -> None:
    """A client would create it too, but with its artifacts in the working directory."""
    SqlAlchemyStore(url, artifacts_uri)
