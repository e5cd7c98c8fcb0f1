"""Opens an experiment's record: a new one, or the one that the same command began."""

import re
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

from raysbr.data.dataset import Dataset
from raysbr.data.options import DataOptions
from raysbr.errors import InputError
from raysbr.experiments.adopting import adopt_finished_searches
from raysbr.experiments.continuing_studies import is_extended, of_one_release, with_id_suffix
from raysbr.experiments.options import RunOptions
from raysbr.experiments.plans import Plan, digest
from raysbr.experiments.repairing import repair
from raysbr.models.identity import code_digest
from raysbr.models.registry import model_class, short_name
from raysbr.record.experiment import Experiment, read_manifest
from raysbr.record.folder import Folder
from raysbr.record.schema import AUTO, DataRecord, Manifest, SearchPlan, model_of
from raysbr.redaction import redact
from raysbr.tracking.store import Store
from raysbr.versions import __version__, package_versions


def default_name(plan: Plan, dataset: Dataset, data: DataOptions, run: RunOptions) -> str:
    """The same command gives the same name, and any other experiment another."""
    models = "-".join(short_name(model_of(key)) for key in list(plan.spaces)[:3])
    first = plan.searches[0]
    models = AUTO if first.contenders else models
    verb = {"sweep": "", "ablation": "ablate-", "comparison": "compare-"}[plan.kind]
    source = _data_name(dataset, data)
    spaces = {model: space.model_dump() for model, space in plan.spaces.items()}
    code = code_digest()
    tuning = max(search.trials for search in plan.searches) if plan.kind == "ablation" else None
    method = [plan.origin, first.max_latency_ms, plan.sampler and type(plan.sampler).__name__]
    identity = digest([dataset.fingerprint, spaces, code, tuning, run.seed, run.objective, method])
    return re.sub(r"[^\w]+", "-", f"{verb}{models}-{source[:24]}-{identity}")


def _data_name(dataset: Dataset, data: DataOptions) -> str:
    source = PurePath(data.data[0]).name.split(".")[0] if data.data else "frame"
    if source in ("train", "events", ""):
        source = PurePath(data.data[0]).parent.name
    return "simulated" if dataset.simulated else source


def open_experiment(
    folder: Folder,
    name: str,
    plan: Plan,
    dataset: Dataset,
    data: DataOptions,
    run: RunOptions,
    command: str,
    confirm_lock: Callable[[], None] = lambda: None,
) -> Experiment:
    has_time = dataset.log.time is not None
    notes = [*dataset.notes, *plan.notes]
    for key, space in plan.spaces.items():
        notes += model_class(model_of(key)).Config.parse(space.defaults, key).notes(has_time)
    manifest = Manifest(
        uid=uuid.uuid4().hex,
        kind=plan.kind,
        name=name,
        created=time.time(),
        commands=[redact(command)],
        given=plan.given,
        seed=run.seed,
        objective=run.objective,
        data=DataRecord(
            fingerprint=dataset.fingerprint,
            simulated=dataset.simulated,
            domains=list(dataset.log.domains),
            options=data.with_absolute_paths().model_dump(mode="json"),
            summary=dataset.summary,
            name=plan.data_name or _data_name(dataset, data),
        ),
        notes=list(dict.fromkeys(notes)),
        suite=plan.suite,
        versions=package_versions(),
        tracking_uri=run.tracking_uri and str(Store.choose(run.tracking_uri, run.out)),
        spaces=plan.spaces,
        searches=plan.searches,
        baselines=plan.baselines,
        origin=plan.origin,
        studies=plan.studies,
        code=dict.fromkeys(map(model_of, plan.spaces), code_digest()),
        code_version=__version__,
    )
    if len({search.id for search in manifest.all_searches}) < len(manifest.all_searches):
        raise InputError("two of the models have the same name")
    if earlier := read_manifest(folder):
        _refuse_if_different(earlier, manifest)
        manifest = _continued(Experiment(folder, earlier), manifest)
    experiment = Experiment(folder, manifest, confirm_lock)
    experiment.view = run.view
    if plan.kind == "comparison":
        adopt_finished_searches(experiment, Folder.at(run.out))
    repair(experiment)
    experiment.tidy()
    experiment.save_manifest()
    return experiment


def _identity(manifest: Manifest) -> dict[str, Any]:
    return {
        "kind": manifest.kind,
        "suite": manifest.suite,
        "models": sorted(manifest.spaces),
        "seed": manifest.seed,
        "objective": manifest.objective,
        "--max-latency": manifest.searches[0].max_latency_ms,
    }


def _refuse_if_different(earlier: Manifest, now: Manifest) -> None:
    before, asked = _identity(earlier), _identity(now)
    if now.kind == "comparison" and earlier.spaces.keys() <= now.spaces.keys():
        before["models"] = asked["models"]  # It may gain models.
    found = list(_differences(before, asked))
    if earlier.data.fingerprint != now.data.fingerprint:
        found += _data_differences(earlier.data, now.data)
    if now.given.preset not in (None, earlier.given.preset):
        found += _differences({"preset": earlier.given.preset}, {"preset": now.given.preset})
    for model in earlier.spaces.keys() & now.spaces.keys():
        stored = earlier.spaces[model]
        # A key that was added to the model since then has its default in the stored space.
        defaults = (
            model_class(model_of(model)).Config.parse(stored.defaults, earlier.name).model_dump()
        )
        before = stored.model_dump() | {"defaults": defaults}
        found += _differences(before, now.spaces[model].model_dump())
    found += _budget_differences(earlier, now)
    is_edited = not set(earlier.code.values()) <= set(now.code.values())
    if is_edited and earlier.code_version == now.code_version:
        found.append("raysbr's code for models or their training was edited")
    if found:
        raise InputError(
            f"{earlier.name!r} exists with other settings: {'; '.join(found[:6])}. "
            "Give another --name, or the earlier settings"
        )


def _data_differences(before: DataRecord, now: DataRecord) -> list[str]:
    """Why two data sets differ: by their options or, under equal options, by their files."""
    stored = DataOptions.parse(before.options, "stored options").model_dump(mode="json")
    if changed := list(_differences(stored, now.options, "the data option ")):
        return changed
    sources = [each["source"] for each in now.summary["sources"]][:3] + list(now.options["items"])
    sizes = [each.summary["events"] for each in (before, now)]
    return [
        f"the content of {' or '.join(sources)} has changed, or this release reads it otherwise: "
        f"the log had {sizes[0]:,} events, and now has {sizes[1]:,}"
    ]


def _budget_differences(earlier: Manifest, now: Manifest) -> list[str]:
    """Whatever is compared has the same budget. A comparison's may grow, since all of it runs."""
    before, asked = (max(search.trials for search in each.searches) for each in (earlier, now))
    if earlier.kind == now.kind == "ablation" and before != asked:
        return [f"--tune gave each variant {before} trial(s), and now gives {asked}"]
    if earlier.kind == now.kind == "comparison" and before > asked:
        return [f"--trials was {before} and is now {asked}"]
    return []


def _differences(before: dict[str, Any], now: dict[str, Any], path: str = "") -> Iterator[str]:
    for key in dict.fromkeys([*before, *now]):
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{path}{key}.")
        elif old != new:
            old, new = ("absent" if each is None else each for each in (old, new))
            yield f"{path}{key} was {old} and is now {new}"


def _continue_budget(search: SearchPlan, begun: SearchPlan, stored: Experiment) -> None:
    is_same = (search.trials, search.hours) == (begun.trials, begun.hours)
    search.closed = begun.closed and is_same
    if is_same and search.most_members != begun.most_members and stored.ensembles(search.id):
        raise InputError(
            f"{stored.manifest.name!r} has chosen its ensemble under --ensemble "
            f"{begun.most_members}. Give that, or more --trials or --hours to choose another"
        )


def _continued(stored: Experiment, now: Manifest) -> Manifest:
    earlier = stored.manifest if now.kind == "sweep" else of_one_release(stored, now)
    now = with_id_suffix(now, earlier.id_suffix)
    for study in now.studies:
        study.extended = is_extended(stored, study, now)
    searches = {search.id: search for search in earlier.searches}
    for search in now.searches:
        if begun := searches.get(search.id):  # Its trials must stay comparable.
            search.screened_cases = begun.screened_cases
            _continue_budget(search, begun, stored)
        # A curve may share a config with a study, which must keep its label and its tests.
        if search.test_seeds or search.id not in searches:
            searches[search.id] = search
    studies = {study.name: study for study in earlier.studies + now.studies}
    notes = list(dict.fromkeys(earlier.notes + now.notes))
    changed = "; ".join(_differences(earlier.versions, now.versions))
    if changed and (note := f"It was continued with other packages: {changed}.") not in notes:
        notes.append(note)
    update = {
        "commands": [*(c for c in earlier.commands if c not in now.commands), *now.commands],
        "name": now.name,
        "spaces": now.spaces | earlier.spaces,
        "code": now.code,
        "code_version": now.code_version,
        "notes": notes,
        "tracking_uri": now.tracking_uri,
        "searches": list(searches.values()),
        "baselines": earlier.baselines or now.baselines,
        "origin": earlier.origin or now.origin,
        "studies": list(studies.values()),
        "finished": False,
    }
    return earlier.model_copy(update=update)
