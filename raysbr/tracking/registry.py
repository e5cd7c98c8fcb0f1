"""Puts saved models on MLflow runs, and into its registry."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from raysbr.environment import environment
from raysbr.record.folder import Folder
from raysbr.tracking.store import Store

MODEL_TAG, WEIGHTS_TAG = "raysbr.model", "raysbr.weights"
# For about half a minute. Other calls are not repeated blindly, since that could make a run twice.
UPLOAD_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5", "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1"}


def upload(client: MlflowClient, run_id: str, folder: str, path: str) -> None:
    with environment(UPLOAD_RETRIES):
        client.log_artifacts(run_id, folder, path)


def flat_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """An ensemble's members by number, since a param's length is limited."""
    flat = {key: value for key, value in params.items() if key != "members"}
    for number, member in enumerate(params.get("members", ()), start=1):
        flat[f"member_{number}.model"] = member["model"]
        flat[f"member_{number}.weight"] = member["weight"]
        flat[f"member_{number}.params"] = json.dumps(member["params"])
    return flat


def attach_model(client: MlflowClient, run_id: str, saved: Folder) -> str:
    """Each model has its own path, so that a registered version never changes."""
    path = f"models/{saved.name}"
    if client.get_run(run_id).data.tags.get(MODEL_TAG) != path:
        from raysbr.tracking.logged_model import pack_model

        with tempfile.TemporaryDirectory() as scratch:
            pack_model(saved, Path(scratch, "model"))
            upload(client, run_id, f"{scratch}/model", path)
        client.set_tag(run_id, MODEL_TAG, path)
    return f"runs:/{run_id}/{path}"


def register_model(client: MlflowClient, name: str, uri: str) -> str:
    """The version's URI. A model that already is a version of this name stays that one."""
    run_id = uri.split("/")[1]
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    of_run = client.search_model_versions(f"run_id = '{run_id}'")
    known = [each for each in of_run if (each.name, each.source) == (name, uri)]
    version = known[0] if known else client.create_model_version(name, uri, run_id)
    return f"models:/{name}/{version.version}"


def log_refit(
    store: Store, saved: Folder, checksum: str, params: Mapping[str, Any], register: str
) -> tuple[str, str]:
    """One run for each refitted model, in an experiment named as in the registry."""
    client = store.client()
    experiment_id = store.experiment_id(client, register)
    runs = client.search_runs([experiment_id], f"tags.`{WEIGHTS_TAG}` = '{checksum}'")
    same = [run for run in runs if run.info.run_name == saved.name]
    tags = {WEIGHTS_TAG: checksum}
    run = same[0] if same else client.create_run(experiment_id, tags=tags, run_name=saved.name)
    for key, value in flat_params(params).items():
        client.log_param(run.info.run_id, key, value)
    uri = attach_model(client, run.info.run_id, saved)
    client.set_terminated(run.info.run_id)
    return uri, register_model(client, register, uri)
