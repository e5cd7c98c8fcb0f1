"""Which MLflow store is meant, and how to open it without telemetry or long waits."""

import json
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock

from raysbr.errors import InputError
from raysbr.record.folder import local_folder
from raysbr.redaction import redact

if TYPE_CHECKING:
    from mlflow import MlflowClient

SQLITE = "sqlite:///"
UI_PORT = 5000
QUIET_AND_PRIVATE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # else a call to a dead server blocks for minutes
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # saves the server 40 s and 2.5 GB
}


def configure_mlflow() -> None:
    """Call before importing MLflow."""
    for key, value in QUIET_AND_PRIVATE.items():
        os.environ.setdefault(key, value)
    # Its warnings may quote a URI with credentials.
    logging.getLogger("mlflow").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Store:
    uri: str

    @classmethod
    def choose(cls, uri: str | None, out: str) -> "Store":
        uri = uri or f"{SQLITE}{local_folder(out) / 'mlflow' / 'mlflow.db'}"
        if uri.startswith(SQLITE):
            return cls(f"{SQLITE}{Path(uri.removeprefix(SQLITE)).expanduser().resolve()}")
        if uri.startswith("file:") or ("://" not in uri and uri != "databricks"):
            raise InputError(
                f"the tracking URI {redact(uri)!r} is not a server or a database. "
                "Give http://HOST:PORT, or sqlite:///PATH"
            )
        return cls(uri)

    def __str__(self) -> str:
        return redact(self.uri)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def file(self) -> Path | None:
        return Path(self.uri.removeprefix(SQLITE)) if self.uri.startswith(SQLITE) else None

    @property
    def artifacts(self) -> Path | None:
        return self.file.parent / "artifacts" if self.file else None

    def client(self) -> "MlflowClient":
        configure_mlflow()
        from mlflow import MlflowClient

        if self.file is None:
            return MlflowClient(self.uri, self.uri)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        # Two processes that create the tables at once both fail.
        with FileLock(f"{self.file}.lock"):
            from raysbr.tracking.mlflow_internals import create_database

            assert self.artifacts is not None
            create_database(_database_url(self.file), self.artifacts.as_uri())
        return MlflowClient(_database_url(self.file), _database_url(self.file))

    def experiment_id(self, client: "MlflowClient", name: str) -> str:
        """Creates the experiment, or brings a deleted one back."""
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            artifacts = self.artifacts.as_uri() if self.artifacts else None
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(name, artifacts, kind)
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def compare_link(self, experiment_id: str, run_ids: list[str]) -> str:
        base = str(self).rstrip("/") if self.is_server else f"http://127.0.0.1:{UI_PORT}"
        runs, experiments = (
            quote(json.dumps(ids, separators=(",", ":"))) for ids in (run_ids, [experiment_id])
        )
        return f"{base}/#/compare-runs?runs={runs}&experiments={experiments}"

    def serve_ui(self, port: int) -> None:
        """Becomes MLflow's server, on loopback, since it has no authentication."""
        self.client()
        uri = _database_url(self.file) if self.file else self.uri
        command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1"]
        command += ["--port", str(port), "--workers", "1"]
        if self.artifacts:
            command += ["--artifacts-destination", str(self.artifacts)]
        os.execve(sys.executable, command, os.environ | {"MLFLOW_BACKEND_STORE_URI": uri})


def _database_url(file: Path) -> str:
    return f"{SQLITE}{file}"
