"""What a command takes over from a stored experiment: by `--from`, or by continuing it."""

from raysbr.data.dataset import Dataset
from raysbr.data.options import DataOptions
from raysbr.data.prepare import inspect_data
from raysbr.data.reading.roles import USUAL_NAMES
from raysbr.data.summary import DataSummary
from raysbr.errors import InputError
from raysbr.record.folder import local_folder
from raysbr.record.schema import Manifest

_RULE_KEYS = ("unknown_targets", "filters_held_out", "literal_order")


def inherited_data(given: DataOptions, origin: Manifest, has_frames: bool, out: str) -> DataOptions:
    """The origin's data and reading, except for the flags that are given."""
    options = dict(origin.data.options)
    if has_frames:
        options["data"] = ()
    elif not given.data:
        _check_unchanged(origin, out)
    if origin.first_format == 1:  # Its rule was that release's default, and not a choice.
        options = {key: value for key, value in options.items() if key not in _RULE_KEYS}
    return given.over(options)


def overlap_notes(origin: Manifest, dataset: Dataset) -> list[str]:
    """On a test period that reaches back into the validation which chose the origin's trials."""
    if not _tests_on_validation_of(origin.data.summary, dataset.summary):
        return []
    cause = f"{origin.name} chose its settings on events that are now test events"
    if dataset.windows > 1:
        raise InputError(f"--from: {cause}. Run it with the same --windows, and start from that")
    return [f"{cause}, so the test scores flatter those settings."]


def _tests_on_validation_of(earlier: DataSummary, now: DataSummary) -> bool:
    sizes = [[source["events"] for source in each["sources"]] for each in (earlier, now)]
    before, after = earlier["periods"], now["periods"]
    if earlier["has_time"] and now["has_time"]:
        # A later export of a log has more events, and the same first one.
        is_same_log = sizes[0] == sizes[1] or before["train"]["start"] == after["train"]["start"]
        return is_same_log and str(before["validation"]["end"]) > str(after["validation"]["end"])
    tested = [
        sum(period["sessions"] for name, period in each.items() if name.startswith("test"))
        for each in (before, after)
    ]
    return sizes[0] == sizes[1] and tested[1] > tested[0]


def under_stored_rule(given: DataOptions, stored: Manifest) -> DataOptions:
    """An experiment continues under the rules for reading and for cases that it began with."""
    rule = {key: stored.data.options[key] for key in _RULE_KEYS if stored.data.options.get(key)}
    if stored.first_format == 1:  # More names are known now, so a column may have gained a role.
        used = {role for source in stored.data.summary["sources"] for role in source["columns"]}
        rule |= {f"{role}_column": "none" for role in USUAL_NAMES.keys() - used}
    return given.over(rule) if rule else given


def _check_unchanged(origin: Manifest, out: str) -> None:
    options = under_stored_rule(DataOptions().over(origin.data.options), origin)
    where = f"--from {origin.name}"
    if origin.data.simulated:
        return
    if any(source["format"] == "DataFrame" for source in origin.data.summary["sources"]):
        raise InputError(f"{where}: it ran on a DataFrame, so give the data again")
    try:
        found = inspect_data(options, local_folder(out) / "cache").fingerprint
    except InputError as error:
        raise InputError(f"{where}: its data cannot be read ({error}). Give --data") from None
    if found != origin.data.fingerprint:
        files = " and ".join(options.data + options.test_data)
        raise InputError(
            f"{where}: {files} no longer holds the events that it ran on. "
            "To use the data as it is now, give it as --data"
        )
