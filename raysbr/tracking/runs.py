"""Writes an experiment's trials as MLflow runs. Writing a trial again changes nothing."""

import getpass
import json
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag, ViewType

from raysbr.data.dataset import Period
from raysbr.metrics import OBJECTIVES, Metrics
from raysbr.models.registry import short_name
from raysbr.record.folder import Folder
from raysbr.record.labels import run_name
from raysbr.record.schema import Manifest, Role, Trial
from raysbr.tracking.registry import attach_model, flat_params, upload
from raysbr.tracking.store import Store
from raysbr.tracking.views import (
    FINAL,
    KIND_TAG,
    LABEL_TAG,
    STATUS_TAG,
    TEST_MEAN,
    view_links,
    view_tags,
)
from raysbr.training.diagnosis import collapse

UID_TAG, TRIAL_TAG = "raysbr.uid", "raysbr.trial"
EPOCHS_TAG, NOTES_TAG = "raysbr.epochs", "raysbr.notes"
SHOWN_DIGITS = 5  # of the scores in the views, since the UI prints all that it gets
RUN_STATUS = {
    "running": "RUNNING",
    "completed": "FINISHED",
    "pruned": "KILLED",
    "stopped": "KILLED",
    "failed": "FAILED",
}


def flat_metrics(metrics: Metrics, prefix: str = "") -> dict[str, float]:
    """Domains go by number, since MLflow refuses most characters in a key."""
    flat = {prefix + key: value for key, value in metrics.items() if isinstance(value, int | float)}
    for number, each in enumerate(metrics.get("domains", {}).values(), start=1):
        flat |= {
            f"domain_{number}/{prefix}{key}": each[key] for key in ("recall_at_20", "mrr_at_20")
        }
    return flat


class RunWriter:
    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.client, self.store, self.manifest = store.client(), store, manifest
        self.experiment_id = store.experiment_id(self.client, manifest.tracked_as)
        self.plans = {plan.id: plan for plan in manifest.searches}
        self.has_windows = any(plan.windows > 1 for plan in manifest.searches)
        self.run_ids: dict[str, str] = {}
        self.written: dict[str, tuple[str, int]] = {}  # each run's status and epochs
        self.started: dict[str, int] = {}
        parent = None
        for run in self._existing_runs():
            if TRIAL_TAG not in run.data.tags:
                parent = run.info.run_id
                continue
            trial_id = run.data.tags[TRIAL_TAG].rpartition("/")[2]
            self.run_ids[trial_id], self.started[trial_id] = run.info.run_id, run.info.start_time
            status = run.data.tags.get(STATUS_TAG, "")
            # A run that an earlier release wrote lacks what the views show, and is written again.
            settled = run.info.status == RUN_STATUS.get(status) and KIND_TAG in run.data.tags
            epochs = int(run.data.tags.get(EPOCHS_TAG, 0))
            self.written[trial_id] = (status if settled else "", epochs)
        params = {"seed": manifest.seed, "objective": manifest.objective}
        self.parent = parent or self._create(manifest.name, manifest.created, {})
        self._log(self.parent, params=params | {"data_fingerprint": manifest.data.fingerprint})
        self.links = view_links(manifest, store.ui_address(), self.experiment_id)
        present = self.client.get_experiment(self.experiment_id).tags
        for key, view in view_tags(manifest, present).items():
            self.client.set_experiment_tag(self.experiment_id, key, view)

    def write_test_means(self, means: Mapping[str, float], step: int) -> None:
        """`means` has, by winner, the objective's mean over all of its test seeds and windows."""
        for trial_id in means.keys() & self.run_ids.keys():
            mean = {TEST_MEAN + self.manifest.objective: round(means[trial_id], SHOWN_DIGITS)}
            self._log(self.run_ids[trial_id], _points(mean, None, step))

    def write_trial(self, trial: Trial, status: str) -> None:
        if trial.search not in self.plans:
            return  # A baseline's scores go on the parent run.
        if trial.is_final_fit:
            if trial.test and trial.parent in self.run_ids:
                window = trial.fold.scored[0] - Period.TEST + 1
                prefix = f"test/window_{window}/" if self.has_windows else "test/"
                points = _points(flat_metrics(trial.test, prefix), trial.ended, trial.seed)
                self._log(self.run_ids[trial.parent], metrics=points)
            return
        if trial.role == Role.ENSEMBLE and status in ("running", "stopped"):
            return  # An ensemble's params are known only at its end, and a run's cannot change.
        if self.started.pop(trial.id, None) not in (None, int(trial.started * 1000)):
            # The trial was lost and trained again, and a run's params cannot change.
            self.client.delete_run(self.run_ids.pop(trial.id))
            del self.written[trial.id]
        written = self.written.get(trial.id, ("", 0))
        if written == (status, len(trial.epochs)):
            return
        if trial.id not in self.run_ids:
            tags = {
                TRIAL_TAG: f"{self.manifest.name}/{trial.id}",
                "mlflow.parentRunId": self.parent,
            }
            self.run_ids[trial.id] = self._create(trial.id, trial.started, tags)
        run_id = self.run_ids[trial.id]
        tags = {STATUS_TAG: status, EPOCHS_TAG: str(len(trial.epochs))}
        tags |= self._naming_tags(trial) | {"raysbr.version.raysbr": trial.version}
        if trial.hosts:
            tags |= {"raysbr.world_size": str(len(trial.hosts))}
            tags |= {"raysbr.hosts": ",".join(trial.hosts)}
        if trial.devices:
            tags["raysbr.devices"] = ",".join(trial.devices)
        if trial.barred:
            tags["raysbr.cannot_win"] = trial.barred
        objective = self.manifest.objective
        if sign := collapse(trial.health, trial.curve(objective)):
            tags["raysbr.collapsed"] = sign
        if trial.error or written[0] == "failed":
            tags["raysbr.error"] = trial.error or ""
        params = {} if written[0] else self._params(trial)
        metrics = self._metrics(trial, first_epoch=written[1])
        if status == "completed":
            final = {FINAL + objective: round(max(trial.curve(objective)), SHOWN_DIGITS)}
            metrics += _points(final, trial.ended, 0)
        self._log(run_id, metrics, params, tags)
        if status != written[0]:
            self._set_status(run_id, status, trial.ended)
        self.written[trial.id] = (status, len(trial.epochs))

    def write_parent(
        self, status: str, metrics: Mapping[str, float] | None = None, notes: Sequence[str] = ()
    ) -> None:
        tags = {STATUS_TAG: status, "raysbr.command": self.manifest.commands[-1][:4000]}
        if notes:
            tags[NOTES_TAG] = " ".join(notes)[:4000]
        self._log(self.parent, _points(metrics or {}, None, 0), tags=tags)
        self._set_status(self.parent, status, None)

    def attach(self, files: Mapping[str, bytes], folder: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in files.items():
                Path(scratch, name).write_bytes(content)
            upload(self.client, self.parent, scratch, folder)

    def attach_model(self, saved: Folder) -> str:
        return attach_model(self.client, self.parent, saved)

    def _naming_tags(self, trial: Trial) -> dict[str, str]:
        manifest, plan = self.manifest, self.plans[trial.search]
        data = f"{manifest.data.name}: " if manifest.suite else ""
        if manifest.suite and manifest.kind == "ablation":
            data += f"{short_name(plan.model)}, "
        return {
            "mlflow.runName": (data + run_name(manifest, plan, trial))[:250],
            LABEL_TAG: data + plan.label,
            KIND_TAG: manifest.kind,
            "raysbr.stage": "design" if trial.in_design else str(trial.role),
        }

    def _params(self, trial: Trial) -> dict[str, Any]:
        fingerprint = self.manifest.data.fingerprint
        return flat_params(trial.params) | {
            "model": trial.model,
            "seed": trial.seed,
            "data_fingerprint": fingerprint,
        }

    def _metrics(self, trial: Trial, first_epoch: int) -> list[Metric]:
        if first_epoch >= len(trial.epochs):
            return []
        # MLflow's table shows a metric's last step, so the plain names hold the best epoch's.
        # Its compare view starts with the metric that was logged first.
        objective = self.manifest.objective
        best = {objective: 0.0} | flat_metrics(trial.best(objective))
        best["best_epoch"] = trial.best_epoch(objective)
        best |= {"latency_ms": trial.latency_ms} if trial.latency_ms else {}
        points = _points(best, trial.epochs[-1].ended, len(trial.epochs))
        for step, epoch in enumerate(trial.epochs[first_epoch:], start=first_epoch + 1):
            values = {"epoch/loss": epoch.loss, "epoch/seconds": epoch.seconds}
            scores = (epoch.validation or {}).items()
            values |= {f"epoch/{key}": score for key, score in scores if key in OBJECTIVES}
            values |= {f"loss/{name}": value for name, value in epoch.loss_terms.items()}
            values |= {f"health/{key}": value for key, value in epoch.health.items()}
            points += _points(values, epoch.ended, step)
        return points

    def _existing_runs(self) -> list[Run]:
        runs, token = [], None
        while True:
            page = self.client.search_runs(
                [self.experiment_id],
                f"tags.`{UID_TAG}` = '{self.manifest.uid}'",
                ViewType.ACTIVE_ONLY,
                page_token=token,
            )
            runs += list(page)
            if not (token := page.token):
                return runs

    def _create(self, name: str, started: float, tags: dict[str, str]) -> str:
        manifest = self.manifest
        tags = tags | {f"raysbr.version.{key}": each for key, each in manifest.versions.items()}
        tags |= {UID_TAG: manifest.uid, "raysbr.simulated": str(manifest.data.simulated).lower()}
        with suppress(KeyError, OSError):  # A container's user may have no name.
            tags["mlflow.user"] = getpass.getuser()
        if len(manifest.data.domains) > 1:
            tags |= {f"raysbr.domain_{n}": d for n, d in enumerate(manifest.data.domains, start=1)}
        if manifest.notes:
            tags[NOTES_TAG] = " ".join(manifest.notes)
        run = self.client.create_run(self.experiment_id, int(started * 1000), tags, name)
        data = manifest.data
        source = json.dumps({"uri": ", ".join(each["source"] for each in data.summary["sources"])})
        dataset = Dataset((data.name or "log")[:200], data.fingerprint, "local", source)
        context = [InputTag("mlflow.data.context", "train")]
        self.client.log_inputs(run.info.run_id, [DatasetInput(dataset, context)])
        return str(run.info.run_id)

    def _log(
        self,
        run_id: str,
        metrics: list[Metric] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        self.client.log_batch(
            run_id,
            metrics or [],
            [Param(key, str(value)) for key, value in (params or {}).items()],
            [RunTag(key, value) for key, value in (tags or {}).items()],
            synchronous=True,
        )

    def _set_status(self, run_id: str, status: str, ended: float | None) -> None:
        if status == "running":
            self.client.update_run(run_id, RUN_STATUS[status])
        else:
            self.client.set_terminated(run_id, RUN_STATUS[status], _milliseconds(ended))


def _points(values: Mapping[str, float], when: float | None, step: int) -> list[Metric]:
    return [Metric(key, value, _milliseconds(when), step) for key, value in values.items()]


def _milliseconds(when: float | None) -> int:
    return int((when or time.time()) * 1000)
