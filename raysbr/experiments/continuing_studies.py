"""What keeps verdicts honest when an ablation or a comparison is continued."""

import json
import re
from contextlib import suppress

from raysbr.analysis.tested import tested_runs
from raysbr.record.experiment import RESULT, Experiment
from raysbr.record.schema import Manifest, SearchPlan, Study
from raysbr.versions import __version__


def with_id_suffix(manifest: Manifest, suffix: str) -> Manifest:
    manifest = manifest.model_copy(deep=True)
    for search in manifest.searches:
        search.id += suffix
    for study in manifest.studies:
        for variant in filter(None, [study.base, *study.variants]):
            variant.searches = [search + suffix for search in variant.searches]
    return manifest


def of_one_release(stored: Experiment, now: Manifest) -> Manifest:
    """The stored manifest. If this release must add to another's work, it begins that again."""
    earlier = stored.manifest
    asked = with_id_suffix(now, earlier.id_suffix).searches
    ids = {search.id for search in asked}
    versions = {trial.version for trial in stored.trials.values() if trial.search in ids}
    if versions <= {__version__} or all(_is_done(stored, search) for search in asked):
        return earlier
    # Studies that this command does not name keep their searches, and so their verdicts.
    others = [study for study in earlier.studies if study.name not in {s.name for s in now.studies}]
    kept = {s for study in others for v in [study.base, *study.variants] if v for s in v.searches}
    note = (
        f"raysbr {' and '.join(sorted(versions))} began it. No verdict mixes releases, so "
        f"{__version__} trains what is compared again. The earlier trials stay in the folder."
    )
    update = {
        "searches": [search for search in earlier.searches if search.id in kept],
        "superseded": earlier.superseded + [s for s in earlier.searches if s.id not in kept],
        "id_suffix": "-v" + re.sub(r"\W", "_", __version__),
        "notes": [*earlier.notes, note],
    }
    return earlier.model_copy(update=update)


def _is_done(stored: Experiment, search: SearchPlan) -> bool:
    ended = sum(trial.status != "running" for trial in stored.search_trials(search.id))
    tested = {run.seed for run in tested_runs(stored, search)}
    return ended >= search.trials and (
        tested >= set(search.test_seeds) or not stored.winner(search.id)
    )


def is_extended(stored: Experiment, study: Study, now: Manifest) -> bool:
    """Whether its seeds, trials, variants or margin were changed by one who knew its verdicts."""
    earlier = next((each for each in stored.manifest.studies if each.name == study.name), None)
    if earlier is None or study.curve:
        return False
    changed = _design(earlier, stored.manifest) != _design(study, now)
    return earlier.extended or (changed and _was_shown(stored, study.name))


def _design(study: Study, manifest: Manifest) -> object:
    searches = {search.id: (search.trials, search.test_seeds) for search in manifest.searches}
    variants = filter(None, [study.base, *study.variants])
    return study.margin, {v.name: [searches[key] for key in v.searches] for v in variants}


def _was_shown(stored: Experiment, name: str) -> bool:
    with suppress(ValueError, LookupError, TypeError):
        rows = json.loads(stored.folder.read(RESULT) or b"")["rows"]
        return any(row["study"] == name and row["delta"] is not None for row in rows)
    return stored.manifest.finished
