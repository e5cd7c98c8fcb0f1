"""Brings what format 1 stored up to date as it is read. The files themselves stay as they are."""

import re

from raysbr.data.dataset import CaseRules, FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.record.schema import Given, Manifest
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


def migrate_manifest(stored: Json) -> Json:
    summary, options = stored["data"]["summary"], stored["data"]["options"]
    rules = CaseRules(**summary["rules"])
    summary |= {"fixes_threshold": True, "reading": DataOptions.model_validate(options).reading()}
    if "event_types" not in summary:  # A preset names types even where the log has none.
        summary["reading"].pop("event_types", None)
    options["literal_order"] = True
    if not rules.score_unknown:
        options["unknown_targets"] = "drop"
    elif options["min_length"] and options["filter_scope"] == "fitted":
        options["filters_held_out"] = True
    for search in stored["searches"]:
        search["validation_fold"] = FoldSpec.scoring(Period.VALIDATION, rules)
        search["test_fold"] = FoldSpec.scoring(Period.TEST, rules)
    for space in [*stored["spaces"].values(), *(each["space"] for each in stored["searches"])]:
        space["defaults"] = migrate_config(space["defaults"], rules.min_item_count)
    return stored | {"first_format": 1, "given": _given(stored)}


def migrate_trial(manifest: Manifest, stored: Json) -> Json:
    search = {each.id: each for each in manifest.all_searches}[stored["search"]]
    fold = search.test_fold if stored["refits"] else search.validation_fold
    return stored | {
        "fold": fold,
        "version": manifest.versions["raysbr"],
        "params": migrate_config(stored["params"], fold.rules.min_item_count),
    }


def _given(stored: Json) -> Given:
    """Format 1 has it only in the command, as typed in a shell or in Python."""
    command = stored["commands"][-1]
    values = {k: v for space in stored["spaces"].values() for k, v in space["defaults"].items()}
    keys = [a or b for a, b in re.findall(r"--set[ =]['\s]*(\w+)\s*=|'(\w+)':", command)]
    preset = re.search(r"(?:--preset[ =]|\bpreset=)'?([^\s']+)", command)
    return Given(
        preset=preset[1] if preset else None,
        settings={key: values[key] for key in keys if key in values},
        epochs=values.get("epochs") if re.search(r"--epochs\b|, epochs=", command) else None,
    )
