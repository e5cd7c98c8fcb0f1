"""From format 1, which release 0.1.0 wrote, to format 2."""

import re
from collections.abc import Mapping
from dataclasses import asdict

from raysbr.data.dataset import CaseRules, FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.record.migrations.moved_modules import with_todays_imports
from raysbr.record.schema import Manifest
from raysbr.record.stored import Json

# What a neural model did before it had these keys.
NEURAL_IN_FORMAT_1 = {
    "width_scaling": False,
    "input_skip": False,
    "unit_fusion": False,
    "bonus_rate": 1.0,
    "patience": 0,
}


def migrate_config(stored: Json, min_item_count: int) -> Json:
    """A stored config lists every key, so its keys tell its kind without loading any model."""
    is_neural = {"repeat_bonus", "negatives", "decay_every"} <= stored.keys()
    added = {"min_item_count": min_item_count, "fallback": "popular"}
    return added | (NEURAL_IN_FORMAT_1 if is_neural else {}) | stored


def migrate_tensors(stored: Json, config: Json) -> Json:
    """Format 1 had names of its own for the two parts of a `blend`."""
    if not config.get("blend") or any("mixed.0." in key for key in stored):
        return stored

    def renamed(key: str) -> str:
        if "neural." in key:
            return key.replace("neural.", "mixed.0.", 1)
        return re.sub(r"(registered\.\d\.(bounds|item|position|age))$", r"mixed.1.\1", key)

    return {renamed(key): tensor for key, tensor in stored.items()}


def manifest(stored: Json) -> Json:
    summary, options = stored["data"]["summary"], stored["data"]["options"]
    rules = CaseRules(**summary["rules"])
    reading = DataOptions.model_validate(options | {"shop": {}}).reading()
    summary |= {"fixes_threshold": True, "reading": reading}
    if "event_types" not in summary:  # A preset names types even where the log has none.
        summary["reading"].pop("event_types", None)
    for search in stored["searches"]:
        search["validation_fold"] = FoldSpec.scoring(Period.VALIDATION, rules)
        search["test_fold"] = FoldSpec.scoring(Period.TEST, rules)
    for space in [*stored["spaces"].values(), *(each["space"] for each in stored["searches"])]:
        space["defaults"] = migrate_config(space["defaults"], rules.min_item_count)
    return stored


def trial(of: Manifest, stored: Json) -> Json:
    search = {each.id: each for each in of.all_searches}[stored["search"]]
    fold = search.test_fold if stored["refits"] else search.validation_fold
    return stored | {
        "fold": asdict(fold),
        "version": of.versions["raysbr"],
        "params": migrate_config(stored["params"], fold.rules.min_item_count),
    }


def saved_model(stored: Json) -> Json:
    plugin, least_clicks = stored.get("plugin"), min(min(d["clicks"]) for d in stored["domains"])
    return stored | {
        "config": migrate_config(stored["config"], least_clicks),
        "has_time": stored["fitted_until"] is not None,
        "plugin": plugin and plugin | {"files": plugin_files(plugin["files"])},
    }


def plugin_files(files: Mapping[str, str]) -> dict[str, str]:
    return {name: with_todays_imports(source) for name, source in files.items()}
