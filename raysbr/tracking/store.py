"""Which MLflow store is meant, and how to open it without telemetry or long waits."""

import json
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlencode

from raysbr.errors import InputError
from raysbr.record.folder import Folder, local_folder
from raysbr.redaction import describe, redact_value, remember_secrets

if TYPE_CHECKING:
    from mlflow import MlflowClient

SQLITE = "sqlite:///"
DATABASES = ("postgresql", "mysql", "mssql")
UI_PORT = 5000
REBUILD = "Delete it, and `raysbr sync NAME` writes each experiment again"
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
    database_artifacts: str | None = None  # MLflow would put them in the working directory
    is_ours: bool = False  # the one that raysbr keeps under --out

    @classmethod
    def choose(cls, uri: str | None, out: str) -> "Store":
        ours = (local_folder(out) / "mlflow" / "mlflow.db").resolve()
        uri = uri or SQLITE + quote(str(ours))
        if uri.startswith(SQLITE):
            path, *options = uri.removeprefix(SQLITE).partition("?")
            file = Path(unquote(path)).expanduser().resolve()
            return cls("".join([SQLITE, quote(str(file)), *options]), is_ours=file == ours)
        remember_secrets(uri)
        if uri.startswith("databricks"):
            raise InputError(
                "Databricks cannot be the tracking store, since it names experiments by workspace "
                "paths. Give an MLflow server's http://HOST:PORT, or a database's URI"
            )
        if uri.startswith("postgres://"):
            raise InputError(f"{redact_value(uri)}: MLflow spells the scheme postgresql://")
        if uri.startswith("file:") or "://" not in uri:
            raise InputError(
                f"the tracking URI {redact_value(uri)!r} is not a server or a database. "
                "Give http://HOST:PORT, or sqlite:///PATH"
            )
        if not uri.startswith(DATABASES):
            return cls(uri)
        from raysbr.tracking.database import engine_for

        engine_for(uri)  # A missing driver is named before any training.
        folder = Folder.at(out) / "mlflow" / "artifacts"
        return cls(uri, Path(folder.path).as_uri() if folder.is_local else str(folder))

    def __str__(self) -> str:
        return redact_value(self.uri)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def file(self) -> Path | None:
        path = self.uri.removeprefix(SQLITE).partition("?")[0]
        return Path(unquote(path)) if self.uri.startswith(SQLITE) else None

    @property
    def artifacts(self) -> str | None:
        """Their URI, unless a server keeps them."""
        return (self.file.parent / "artifacts").as_uri() if self.file else self.database_artifacts

    def client(self) -> "MlflowClient":
        configure_mlflow()
        from mlflow import MlflowClient

        from raysbr.tracking.database import require_current_schema
        from raysbr.tracking.sqlite_store import make_ready

        if self.file and self.artifacts:
            make_ready(self.file, self.artifacts, self.is_ours)
        elif self.artifacts:
            require_current_schema(self.uri, self.artifacts)
        return MlflowClient(self.uri, self.uri)

    def is_damaged(self, error: str) -> bool:
        return bool(self.file) and "DatabaseError" in error

    def experiment_id(self, client: "MlflowClient", name: str) -> str:
        """Creates the experiment, or brings a deleted one back."""
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return client.create_experiment(name, self.artifacts, kind)
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    @property
    def _ui(self) -> str:
        return str(self).rstrip("/") if self.is_server else f"http://127.0.0.1:{UI_PORT}"

    def trials_link(self, experiment_id: str, objective: str) -> str:
        """Sorted by a metric, the table does not fold the trials under their parent."""
        view = {
            "workflowType": "machine_learning",
            "searchFilter": f"metrics.{objective} >= 0",
            "orderByKey": f"metrics.`{objective}`",
            "orderByAsc": "false",
        }
        return f"{self._ui}/#/experiments/{experiment_id}/runs?{urlencode(view)}"

    def compare_link(self, experiment_id: str, run_ids: list[str]) -> str:
        runs, experiments = (
            quote(json.dumps(ids, separators=(",", ":"))) for ids in (run_ids, [experiment_id])
        )
        return f"{self._ui}/#/compare-runs?runs={runs}&experiments={experiments}"

    def serve_ui(self, port: int) -> None:
        """Becomes MLflow's server, on loopback, since it has no authentication."""
        try:
            self.client()
        except InputError:
            raise
        except Exception as error:
            cause = describe(error).splitlines()[0]
            if self.is_damaged(cause):
                raise InputError(f"{self.file} is damaged ({cause}). {REBUILD}") from None
            raise InputError(f"cannot open {self}: {cause}") from None
        command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1"]
        command += ["--port", str(port), "--workers", "1"]
        if self.artifacts:
            command += ["--artifacts-destination", self.artifacts]
        os.execve(sys.executable, command, os.environ | {"MLFLOW_BACKEND_STORE_URI": self.uri})
