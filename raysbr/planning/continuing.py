"""What a stored experiment becomes when a command continues it, and when none may."""

import shlex
from collections.abc import Collection, Iterator
from typing import Any

from raysbr.analysis.seed_results import seed_results
from raysbr.data.options import PATH_KEYS, DataOptions
from raysbr.errors import InputError
from raysbr.models.registry import model_class
from raysbr.planning.options import ExperimentOptions
from raysbr.record.experiment import Experiment
from raysbr.record.schema import DataRecord, Manifest, SearchPlan, Study, model_of

MOST_NAMED = 6  # differences


def continued(
    stored: Experiment,
    now: Manifest,
    options: ExperimentOptions,
    shown: Collection[str],
    way_on: str,
) -> Manifest:
    """The stored manifest, with what `now` adds to it.

    `shown` names the studies whose verdicts a user has seen. `way_on` tells how to start a new
    experiment from this one, should it be unable to go on.
    """
    earlier = stored.manifest
    if found := _other_settings(earlier, now, options) + _other_design(stored, now):
        has_successor = earlier.kind == now.kind != "comparison" and not now.suite
        start = f" To start the new one from its results, add --from {shlex.quote(earlier.name)}"
        raise InputError(
            f"{earlier.name!r} exists with other settings: {'; '.join(found[:MOST_NAMED])}. "
            f"Give another --name, or the earlier settings.{start if has_successor else ''}"
        )
    if obstacle := _obstacle(stored, now):
        raise InputError(f"{earlier.name!r} cannot be continued: {obstacle}. {way_on}")

    searches = {search.id: search for search in earlier.searches}
    for search in now.searches:
        if begun := searches.get(search.id):
            search = _continued_search(search, begun, stored)
        # A cross may share a config with a study, which must keep its label and its tests.
        if search.test_seeds or not begun:
            searches[search.id] = search
    studies = {study.name: study for study in earlier.studies}
    for study in now.studies:
        before = studies.get(study.name)
        extended = bool(
            before and not study.cross and _is_extended(before, study, stored, now, shown)
        )
        studies[study.name] = study.model_copy(update={"extended": extended})
    notes = earlier.notes + now.notes
    if changed := "; ".join(_differences(earlier.versions, now.versions)):
        notes.append(f"It was continued with other packages: {changed}.")
    paths = {key: now.data.options[key] for key in PATH_KEYS}  # The files may have moved.
    update = {
        "commands": [*(c for c in earlier.commands if c not in now.commands), *now.commands],
        "name": now.name,
        "options": earlier.options | {k: now.options[k] for k in options.keys_marked("kept")},
        "data": earlier.data.model_copy(update={"options": earlier.data.options | paths}),
        "spaces": now.spaces | earlier.spaces,
        "code": now.code,
        "code_version": now.code_version,
        "notes": list(dict.fromkeys(notes)),
        "tracking_uri": now.tracking_uri,
        "searches": list(searches.values()),
        "baselines": earlier.baselines or now.baselines,
        "studies": list(studies.values()),
        "finished": False,
    }
    return earlier.model_copy(update=update)


def _other_settings(earlier: Manifest, now: Manifest, options: ExperimentOptions) -> list[str]:
    """What the command states, and the stored experiment has otherwise."""

    def identity(manifest: Manifest) -> dict[str, Any]:
        own = {"kind": manifest.kind, "suite": manifest.suite, "models": sorted(manifest.spaces)}
        keys = options.keys_marked("identity") if earlier.kind == now.kind else []
        stored = now.options | manifest.options  # It may be older than an option.
        return own | {options.flag_of(key): stored[key] for key in keys}

    before, asked = identity(earlier), identity(now)
    if now.kind == "comparison" and earlier.spaces.keys() <= now.spaces.keys():
        before["models"] = asked["models"]  # It may gain models.
    found = list(_differences(before, asked))
    if earlier.data.fingerprint != now.data.fingerprint:
        found += _differences(
            _data_options(earlier.data), _data_options(now.data), "the data option "
        )
    for key in earlier.spaces.keys() & now.spaces.keys():
        space = earlier.spaces[key]
        # A key that was added to the model since then has its default in the stored space.
        defaults = model_class(model_of(key)).Config.parse(space.defaults, earlier.name)
        before = space.model_dump() | {"defaults": defaults.model_dump()}
        found += _differences(before, now.spaces[key].model_dump())
    # Whatever is compared has the same budget. A comparison's may grow, since all of it runs.
    had, has = (max(search.trials for search in each.searches) for each in (earlier, now))
    if earlier.kind == now.kind == "comparison" and had > has:
        found.append(f"--trials was {had} and is now {has}")
    return found


def _other_design(stored: Experiment, now: Manifest) -> list[str]:
    """The explored keys may change until the design has begun."""
    before, asked = (each.searches[0].explored for each in (stored.manifest, now))
    if before.keys() == asked.keys() or not any(t.in_design for t in stored.trials.values()):
        return []
    return [f"--explore was {','.join(before)} and is now {','.join(asked) or 'none'}"]


def _data_options(data: DataRecord) -> dict[str, Any]:
    return DataOptions.parse(data.options_as_prepared, "stored options").model_dump(mode="json")


def _obstacle(stored: Experiment, now: Manifest) -> str | None:
    """What has changed behind equal settings, so that new trials would not match the old ones."""
    earlier = stored.manifest
    if earlier.data.fingerprint != now.data.fingerprint:
        sources = [each["source"] for each in now.data.summary["sources"]][:3]
        had, has = (each.data.summary["events"] for each in (earlier, now))
        return (
            f"the content of {' or '.join([*sources, *now.data.options['items']])} has changed, or "
            f"this release reads it otherwise. The log had {had:,} events, and now has {has:,}"
        )
    is_edited = not set(earlier.code.values()) <= set(now.code.values())
    if is_edited and earlier.code_version == now.code_version:
        return "raysbr's code for models or their training was edited"
    asked = {search.id for search in now.searches}
    others = {t.version for t in stored.trials.values() if t.search in asked} - {now.code_version}
    if now.kind != "sweep" and others and not all(_is_done(stored, s) for s in now.searches):
        return f"raysbr {' and '.join(sorted(others))} began it, and no verdict mixes releases"
    return None


def _is_done(stored: Experiment, search: SearchPlan) -> bool:
    ended = sum(trial.status != "running" for trial in stored.search_trials(search.id))
    tested = {result.seed for result in seed_results(stored, search)}
    return ended >= search.trials and (
        tested >= set(search.test_seeds) or not stored.winner(search.id)
    )


def _continued_search(search: SearchPlan, begun: SearchPlan, stored: Experiment) -> SearchPlan:
    has_same_budget = (search.trials, search.hours) == (begun.trials, begun.hours)
    if (
        has_same_budget
        and search.most_members != begun.most_members
        and stored.ensembles(search.id)
    ):
        raise InputError(
            f"{stored.manifest.name!r} has chosen its ensemble under --ensemble "
            f"{begun.most_members}. Give that, or more --trials or --hours to choose another"
        )
    update: dict[str, Any] = {
        "screened_cases": begun.screened_cases,  # Its trials must stay comparable.
        "closed": begun.closed and has_same_budget,
        "starts": search.starts or begun.starts,
    }
    if search.explored.keys() == begun.explored.keys():
        update["explored"] = begun.explored  # Their order decides the design's rows.
    return search.model_copy(update=update)


def _is_extended(
    before: Study, study: Study, stored: Experiment, now: Manifest, shown: Collection[str]
) -> bool:
    """Whether its seeds, trials, variants or margin were changed by one who knew its verdicts."""
    is_changed = _design(before, stored.manifest) != _design(study, now)
    return before.extended or (is_changed and study.name in shown)


def _design(study: Study, manifest: Manifest) -> object:
    searches = {search.id: (search.trials, search.test_seeds) for search in manifest.searches}
    variants = filter(None, [study.base, *study.variants])
    return study.margin, {v.name: [searches[key] for key in v.searches] for v in variants}


def _differences(before: dict[str, Any], now: dict[str, Any], path: str = "") -> Iterator[str]:
    for key in dict.fromkeys([*before, *now]):
        old, new = before.get(key), now.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{path}{key}.")
        elif old != new:
            old, new = ("absent" if each is None else each for each in (old, new))
            yield f"{path}{key} was {old} and is now {new}"
