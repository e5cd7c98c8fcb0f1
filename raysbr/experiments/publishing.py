"""Brings an experiment's result file, its report and its MLflow runs up to date with its record."""

import io
import json
import math
import zipfile
from collections.abc import Collection, Mapping
from statistics import fmean
from typing import TYPE_CHECKING

from raysbr.analysis.result_types import ExperimentResult
from raysbr.analysis.results import summarise
from raysbr.analysis.seed_results import seed_results
from raysbr.experiments.description import description
from raysbr.record.experiment import RESULT, Experiment
from raysbr.record.folder import Folder
from raysbr.tracking.mirror import Mirror
from raysbr.tracking.store import REBUILD
from raysbr.training.saved import read_checked

if TYPE_CHECKING:
    from raysbr.tracking.runs import RunWriter

ARCHIVE = "tables-and-figures.zip"


def publish(
    experiment: Experiment,
    mirror: Mirror,
    studies: Collection[str] | None = None,
    register: str | None = None,
) -> ExperimentResult:
    """Returns the result, with the rows of these studies alone if any are named."""
    from raysbr.report.page import REPORT, report_files

    result = summarise(experiment)
    result |= {
        "tracking_uri": str(mirror.store),
        "report": str(experiment.folder / "report" / REPORT),
    }
    if (best := result.get("best")) and best["model"]:
        read_checked(Folder.at(best["model"]))
    files = report_files(experiment, result)
    experiment.folder.write(RESULT, json.dumps(result, indent=1))
    for name, content in files.items():
        experiment.folder.write(f"report/{name}", content)

    def conclude(writer: "RunWriter") -> None:
        from raysbr.tracking.registry import register_model
        from raysbr.tracking.runs import flat_metrics

        metrics = {}
        if best := result.get("best"):
            metrics = flat_metrics(best["validation"], "winner/")
            metrics |= flat_metrics(best["test"] or {}, "test/")
        for model, scores in result.get("baselines", {}).items():
            metrics |= flat_metrics(scores["validation"] or {}, f"baselines/{model}/validation/")
            metrics |= flat_metrics(scores["test"] or {}, f"baselines/{model}/test/")
        if defaults := result.get("defaults"):
            metrics |= flat_metrics(defaults["validation"] or {}, "defaults/")
        writer.write_parent(
            "completed" if experiment.manifest.finished else "stopped", metrics, result["notes"]
        )
        mirror.store.describe(experiment.manifest.tracked_as, description([(experiment, whole)]))
        if experiment.manifest.kind != "sweep":
            writer.write_test_means(_test_means(experiment), step=len(experiment.trials))
        result["links"] = writer.links
        writer.attach(_page_and_archive(files, REPORT), "report")
        if best and best["model"]:
            result["model_uri"] = uri = writer.attach_model(Folder.at(best["model"]))
            if register:
                result["model_version"] = register_model(writer.client, register, uri)

    whole = result.copy()
    if studies is not None:
        result |= summarise(experiment, studies)
    result["synced"] = mirror.close(conclude)
    if not result["synced"]:
        damaged = mirror.store.is_damaged(str(mirror.error))
        remedy = f"Its file is damaged. {REBUILD}" if damaged else "`raysbr sync` completes it"
        result["notes"].append(
            f"MLflow at {mirror.store} is behind ({mirror.error}). Nothing is lost. {remedy}."
        )
    return result


def _test_means(experiment: Experiment) -> dict[str, float]:
    """By trial. One that was tested, and has lost its lead since, has NaN."""
    objective = experiment.manifest.objective
    means = {str(trial.parent): math.nan for trial in experiment.trials.values() if trial.test}
    for search in experiment.manifest.searches:
        if runs := seed_results(experiment, search):
            means[str(runs[0].refits[0].parent)] = fmean(run.metrics[objective] for run in runs)
    return means


def _page_and_archive(files: Mapping[str, bytes], page: str) -> dict[str, bytes]:
    """Two uploads, since each file would be one. The page shows all that the others hold."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in sorted(files.keys() - {page}):
            archive.writestr(name, files[name])
    return {name: files[name] for name in files.keys() & {page}} | {ARCHIVE: buffer.getvalue()}
