"""The settings that matter only with some data, such as an item table or event types."""

from collections.abc import Mapping
from typing import Any

from raysbr.data.dataset import Dataset
from raysbr.errors import InputError
from raysbr.settings import suggestion
from raysbr.spaces.space import Dimension, StudyDeclaration

SEARCHED = {
    "features": Dimension(choices=[True, False]),
    "other_events": Dimension(choices=[0.0, 0.1, 0.25, 0.5, 1.0]),
    "new_repeats": Dimension(choices=[0.0, 0.03, 0.1, 0.3]),
}
FEWEST_UNKNOWN, FEWEST_REPEATS = 0.02, 0.05  # shares of validation, for a search of new_repeats


def searched_keys(dataset: Dataset) -> dict[str, Dimension]:
    """Those that a neural model's own space gains on this data."""
    left_out, summary = idle_keys(dataset), dataset.summary
    if (
        not dataset.rules.score_unknown
        or summary["unknown_share"]["validation"] < FEWEST_UNKNOWN
        or (summary["repeat_share"]["validation"] or 0) < FEWEST_REPEATS
    ):
        left_out.add("new_repeats")
    return {key: each for key, each in SEARCHED.items() if key not in left_out}


def idle_keys(dataset: Dataset) -> set[str]:
    log = dataset.log
    needs = {"event_types": log.kinds, "other_events": log.target_kind}
    has = dict.fromkeys(("features", "without_columns", "shuffled_features"), bool(log.items))
    return {key for key, present in (needs | has).items() if not present}


def studies_of(dataset: Dataset) -> dict[str, StudyDeclaration]:
    """The studies that any neural model has on this data."""
    studies, columns = {}, dataset.item_columns
    if columns:
        studies["features"] = StudyDeclaration(variants={"no features": {"features": False}})
        studies["shuffled-features"] = StudyDeclaration(
            variants={"shuffled": {"shuffled_features": True}}, on_request=True
        )
    if len(columns) > 1:
        variants: dict[str, Any] = {
            f"no {name}": {"without_columns": name} for name in columns if "," not in name
        }
        studies["columns"] = StudyDeclaration(variants=variants, on_request=True)
    if dataset.log.kinds:
        studies["event-types"] = StudyDeclaration(variants={"no types": {"event_types": False}})
    return studies


def check_columns(values: Mapping[str, Any], dataset: Dataset) -> None:
    columns = dataset.item_columns
    for name in filter(None, map(str.strip, str(values.get("without_columns", "")).split(","))):
        if columns and name not in columns:
            raise InputError(
                f"without_columns: the item table has no column {name!r}{suggestion(name, columns)}"
            )
