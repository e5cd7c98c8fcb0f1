"""Brings what format 1 stored up to date as it is read. The files themselves stay as they are."""

from raysbr.data.dataset import CaseRules, FoldSpec, Period
from raysbr.record.schema import Manifest
from raysbr.record.stored import Json


def migrate_manifest(stored: Json) -> Json:
    rules = CaseRules(**stored["data"]["summary"]["rules"])
    for search in stored["searches"]:
        search["validation_fold"] = FoldSpec.scoring(Period.VALIDATION, rules)
        search["test_fold"] = FoldSpec.scoring(Period.TEST, rules)
    return stored | {"first_format": 1}


def migrate_trial(manifest: Manifest, stored: Json) -> Json:
    search = {each.id: each for each in manifest.searches}[stored["search"]]
    return stored | {"fold": search.test_fold if stored["refits"] else search.validation_fold}
