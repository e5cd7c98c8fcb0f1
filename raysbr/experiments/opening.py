"""Opens a job's record: a new one, or the one that an earlier command began."""

import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress

from raysbr.errors import InputError
from raysbr.experiments.preparing import Job
from raysbr.experiments.repairing import repair
from raysbr.experiments.reused_searches import reuse_finished_searches
from raysbr.metrics import View
from raysbr.models.identity import code_digest
from raysbr.models.registry import model_class
from raysbr.planning.continuing import continued
from raysbr.planning.naming import data_name
from raysbr.planning.planner import stored_options
from raysbr.record.experiment import RESULT, Experiment, read_manifest
from raysbr.record.folder import Folder
from raysbr.record.schema import DataRecord, Manifest, model_of
from raysbr.redaction import redact
from raysbr.tracking.store import Store
from raysbr.versions import __version__, package_versions


def open_experiment(job: Job, confirm_lock: Callable[[], None] = lambda: None) -> Experiment:
    options, manifest = job.request.options, _new_manifest(job)
    folder = Folder.at(options.results) / job.name
    if earlier := read_manifest(folder):
        stored = Experiment(folder, earlier)
        manifest = continued(stored, manifest, options, _shown_studies(stored), job.way_on)
    experiment = Experiment(folder, manifest, confirm_lock)
    experiment.view = View.parse(options.cutoffs, options.metric)
    if manifest.kind == "comparison":
        reuse_finished_searches(experiment, folder.parent)
    repair(experiment)
    experiment.tidy()
    experiment.save_manifest()
    return experiment


def _new_manifest(job: Job) -> Manifest:
    request, plan, dataset = job.request, job.plan, job.dataset
    uri, part = request.options.tracking_uri, request.part
    notes = [*dataset.notes, *plan.notes]
    for key, space in plan.spaces.items():
        config = model_class(model_of(key)).Config.parse(space.defaults, key)
        notes += config.notes(dataset.log.time is not None)
    manifest = Manifest(
        uid=uuid.uuid4().hex,
        kind=plan.kind,
        name=job.name,
        created=time.time(),
        commands=[redact(request.command)],
        options=stored_options(request, plan),
        data=DataRecord(
            fingerprint=dataset.fingerprint,
            simulated=dataset.simulated,
            domains=list(dataset.log.domains),
            options=request.data.with_absolute_paths().model_dump(mode="json"),
            summary=dataset.summary,
            name=part.data_name if part else data_name(dataset, request.data),
        ),
        notes=list(dict.fromkeys(notes)),
        suite=part.suite if part else None,
        versions=package_versions(),
        tracking_uri=uri and str(Store.choose(uri, request.options.results)),
        spaces=plan.spaces,
        searches=plan.searches,
        baselines=plan.baselines,
        studies=plan.studies,
        code=dict.fromkeys(map(model_of, plan.spaces), code_digest()),
        code_version=__version__,
    )
    if len({search.id for search in manifest.all_searches}) < len(manifest.all_searches):
        raise InputError("two of the models have the same name")
    return manifest


def _shown_studies(stored: Experiment) -> set[str]:
    """The studies whose verdicts were published."""
    with suppress(ValueError, LookupError, TypeError):
        rows = json.loads(stored.folder.read(RESULT) or b"")["rows"]
        return {row["study"] for row in rows if row["delta"] is not None}
    return {study.name for study in stored.manifest.studies if stored.manifest.finished}
