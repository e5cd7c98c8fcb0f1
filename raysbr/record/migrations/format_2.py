"""From format 2, which release 0.2.0 wrote, to format 3."""

import re

from raysbr.record.schema import UNLIMITED, Manifest, Role
from raysbr.record.stored import Json

# They kept the reading of 0.1.0. Such a sweep continues if its log prepares alike without them.
GONE_DATA_OPTIONS = ("literal_order", "filters_held_out")


def manifest(stored: Json) -> Json:
    data, first = stored["data"], stored["searches"][0]
    for key in GONE_DATA_OPTIONS:
        data["options"].pop(key, None)
    if not data["simulated"]:  # A model for two domains set up the shop, even beside a file.
        data["options"]["shop"] = {}
    if stored.get("first_format") == 1:  # Its rule was that release's default, and not a choice.
        data["options"].pop("unknown_targets", None)
    options = stored.get("given", {}) | {key: stored[key] for key in ("seed", "objective")}
    if stored["kind"] == "sweep":
        options |= {
            "trials": first["trials"] if first["trials"] < UNLIMITED else None,
            "hours": first.get("hours"),
            "ensemble": first.get("most_members", 1),
            "max_latency": first.get("max_latency_ms"),
            "from_sweep": stored.get("origin"),
        }
    if stored["kind"] == "ablation":
        options["tune"] = max(
            s["trials"] if s["space"]["search"] else 0 for s in stored["searches"]
        )
    # The searches that a later release began again are in no study, and keep their trials.
    searches = stored["searches"] + stored.get("superseded", [])
    return stored | {
        "options": options,
        "searches": list(map(_search, searches)),
        "baselines": list(map(_search, stored.get("baselines", []))),
        "studies": list(map(_study, stored.get("studies", []))),
    }


def _study(stored: Json) -> Json:
    if not (key := stored.get("curve")):
        return stored
    cells = [each | {"values": {key: each["value"]}} for each in stored["variants"]]
    return stored | {"cross": [key], "variants": cells}


def _search(stored: Json) -> Json:
    contenders = stored.get("contenders")
    return stored | {
        "models": contenders or {stored["model"]: {"space": stored["space"]}},
        "hours_cover_finals": bool(contenders),
    }


def trial(of: Manifest, stored: Json) -> Json:
    """Format 2 told a trial's role by the fields that it had, and its number by its id."""
    numbered = re.match(rf"{re.escape(stored['search'])}-(\d+)", stored["id"])
    if numbered is None:
        raise ValueError(f"{stored['id']} is no trial of {stored['search']}")
    role, parent = Role.SEARCH, stored["refits"]
    if stored.get("pool"):
        role, parent = Role.ENSEMBLE, numbered[0]
    elif parent and stored.get("kept_by"):
        role = Role.MEMBER
    elif parent:
        role = Role.TESTED if stored["fold"]["scored"] else Role.DELIVERED
    return stored | {
        "role": role,
        "parent": parent,
        "number": int(numbered[1]),
        "objective": of.objective,
        "keeps_model": bool(stored.get("kept_by")),
    }


def backup(stored: Json) -> Json:
    migrated = Manifest.model_validate(manifest(stored["manifest"]) | {"format": 3})
    trials = [trial(migrated, each) | {"format": 3} for each in stored["trials"]]
    return {"manifest": migrated, "trials": trials}
