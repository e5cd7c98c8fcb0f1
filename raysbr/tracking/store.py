"""Which MLflow store is meant, and how to open it without telemetry or long waits."""

import logging
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from raysbr.environment import lasting
from raysbr.errors import InputError
from raysbr.record.folder import Folder, local_folder
from raysbr.redaction import describe, redact_value, remember_secrets

if TYPE_CHECKING:
    from mlflow import MlflowClient

SQLITE = "sqlite:///"
DATABASES = ("postgresql", "mysql", "mssql")
UI_PORT = 5000
LONGEST_TAG = 5000  # characters, of an experiment's
VIEW_TAG = "mlflow.sharedViewState."  # of an experiment, before a view's key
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
            file = Path(lasting(unquote(path))).expanduser().resolve()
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

    def describe(self, name: str, markdown: str) -> None:
        """Sets an experiment's description, which the UI shows with its runs."""
        client = self.client()
        experiment_id = self.experiment_id(client, name)
        client.set_experiment_tag(experiment_id, "mlflow.note.content", markdown[:LONGEST_TAG])

    def experiment_with_views(self, name: str) -> str | None:
        """Its id. None if the store lacks the experiment or its views, or does not answer."""
        client = self.checked_client()
        from mlflow.exceptions import MlflowException

        with suppress(MlflowException):
            found = client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "active" and f"{VIEW_TAG}trials" in found.tags:
                return str(found.experiment_id)
        return None

    def ui_address(self, port: int = UI_PORT) -> str:
        return str(self).rstrip("/") if self.is_server else f"http://127.0.0.1:{port}"

    def checked_client(self) -> "MlflowClient":
        """A client, or an InputError that says what is wrong with the store."""
        try:
            return self.client()
        except InputError:
            raise
        except Exception as error:
            cause = describe(error).splitlines()[0]
            if self.is_damaged(cause):
                raise InputError(f"{self.file} is damaged ({cause}). {REBUILD}") from None
            raise InputError(f"cannot open {self}: {cause}") from None

    def serve_ui(self, port: int, page: str | None = None) -> None:
        """Becomes MLflow's server, on loopback since it has no authentication, and opens `page`."""
        self.checked_client()
        if page:
            subprocess.Popen([sys.executable, "-m", "raysbr.tracking.browser", page])
        command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1"]
        command += ["--port", str(port), "--workers", "1"]
        if self.artifacts:
            command += ["--artifacts-destination", self.artifacts]
        os.execve(sys.executable, command, os.environ | {"MLFLOW_BACKEND_STORE_URI": self.uri})
