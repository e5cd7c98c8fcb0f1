"""The flags that every command which reads data shares."""

from typing import Annotated, Any, get_args

import typer

from raysbr.cli.flags import assignments
from raysbr.data.options import PRESETS, DataOptions, Format
from raysbr.data.shop import Shop
from raysbr.errors import InputError


def _panel(title: str) -> Any:
    def option(name: str, metavar: str | None, text: str) -> Any:
        return typer.Option(
            name, metavar=metavar, help=text, rich_help_panel=title, show_default=False
        )

    return option


_data, _reading = _panel("Data"), _panel("Data: reading")
_shaping, _split = _panel("Data: shaping"), _panel("Data: split")


def _column(role: str, meaning: str) -> Any:
    return _reading(f"--{role}-column", "NAME", f"The column of {meaning}.")


def data_options(
    data: Annotated[
        list[str] | None,
        _data(
            "--data",
            "PATH",
            "A file, folder, glob or s3:// URI. Twice for two domains. Default: a simulated shop.",
        ),
    ] = None,
    test_data: Annotated[
        list[str] | None, _data("--test-data", "PATH", "The test side of a ready-made split.")
    ] = None,
    validation_data: Annotated[
        list[str] | None,
        _data("--validation-data", "PATH", "The validation side of a ready-made split."),
    ] = None,
    items: Annotated[
        list[str] | None,
        _data("--items", "FILE", "A table of titles, categories or other features of the items."),
    ] = None,
    item_kinds: Annotated[
        list[str] | None,
        _reading(
            "--item-kind",
            "COLUMN=KIND",
            "An item column is text, category, list, number, vector or ignore.",
        ),
    ] = None,
    target_event: Annotated[
        str | None, _data("--target-event", "NAME", "Score only events of this type.")
    ] = None,
    data_preset: Annotated[
        str | None, _data("--data-preset", "NAME", f"A paper's preparation: {', '.join(PRESETS)}.")
    ] = None,
    min_prefix: Annotated[
        int | None, _data("--min-prefix", "N", "Clicks that a case's input needs. Default: 1.")
    ] = None,
    unknown_targets: Annotated[
        str | None,
        _data(
            "--unknown-targets",
            "miss|drop",
            "A held-out item outside the vocabulary. Default: miss.",
        ),
    ] = None,
    drop_leaks: Annotated[
        bool, _data("--drop-leaks", None, "Remove test events that training also holds.")
    ] = False,
    keep_leaks: Annotated[
        bool, _data("--keep-leaks", None, "Score leaked events anyway, and record that.")
    ] = False,
    shop: Annotated[
        list[str] | None,
        _data("--shop", "KEY=VALUE", "A setting of the simulated shop. Repeatable."),
    ] = None,
    file_format: Annotated[
        str | None,
        _reading(
            "--format", "NAME", f"Only where a file cannot say: {', '.join(get_args(Format))}."
        ),
    ] = None,
    encoding: Annotated[
        str | None,
        _reading("--encoding", "NAME", "The text's encoding, such as cp1252. Default: UTF-8."),
    ] = None,
    session_column: Annotated[str | None, _column("session", "session ids")] = None,
    user_column: Annotated[str | None, _column("user", "user ids")] = None,
    item_column: Annotated[str | None, _column("item", "item ids")] = None,
    time_column: Annotated[str | None, _column("time", "times, or 'none'")] = None,
    order_column: Annotated[str | None, _column("order", "click numbers, for equal times")] = None,
    domain_column: Annotated[str | None, _column("domain", "domains, or 'none'")] = None,
    event_column: Annotated[str | None, _column("event", "event types")] = None,
    prefix_column: Annotated[str | None, _column("prefix", "each case's earlier items")] = None,
    rating_column: Annotated[str | None, _column("rating", "ratings, for --min-rating")] = None,
    time_format: Annotated[
        str | None,
        _reading("--time-format", "FORMAT", "s, ms, us, ns, excel, or a pattern such as %d/%m/%Y."),
    ] = None,
    trust_times: Annotated[
        bool, _reading("--trust-times", None, "Keep times that lie far from the rest of the log.")
    ] = False,
    skip_incomplete: Annotated[
        bool, _reading("--skip-incomplete", None, "Leave out rows with an empty id or time.")
    ] = False,
    group_by: Annotated[
        str | None, _shaping("--group-by", "session|user", "What makes one sequence.")
    ] = None,
    session_gap: Annotated[
        float | None,
        _shaping("--session-gap", "MINUTES", "Start a new session after a longer pause."),
    ] = None,
    event_types: Annotated[
        list[str] | None,
        _shaping("--event-type", "NAME", "Keep this type. Repeatable. Default: all."),
    ] = None,
    domains: Annotated[
        list[str] | None,
        _shaping("--domain", "NAME", "Keep this value of the domain column. Up to two."),
    ] = None,
    drop_duplicates: Annotated[
        bool, _shaping("--drop-duplicates", None, "Keep one of each session, item and time.")
    ] = False,
    collapse_repeats: Annotated[
        bool, _shaping("--collapse-repeats", None, "Keep the first of clicks repeated at once.")
    ] = False,
    min_rating: Annotated[
        float | None, _shaping("--min-rating", "X", "Keep events rated X or higher.")
    ] = None,
    min_item_count: Annotated[
        int | None, _shaping("--min-item-count", "N", "Fixes the clicks that an item needs.")
    ] = None,
    min_length: Annotated[
        int | None,
        _shaping("--min-length", "N", "Events that a fitted sequence needs."),
    ] = None,
    filter_scope: Annotated[
        str | None,
        _shaping(
            "--filter-scope", "fitted|log", "Where items are counted. Default: the fitted period."
        ),
    ] = None,
    validation_share: Annotated[
        float | None,
        _split(
            "--validation-share",
            "SHARE",
            "The share to validate on. Default: 0.1, or 0.15 of users' histories.",
        ),
    ] = None,
    validation_days: Annotated[
        float | None,
        _split("--validation-days", "DAYS", "Validate on the last days before the test."),
    ] = None,
    validation_from: Annotated[
        str | None, _split("--validation-from", "DATE", "Validate from this ISO date or time.")
    ] = None,
    test_share: Annotated[
        float | None, _split("--test-share", "SHARE", "The share to test on. Default: 0.1.")
    ] = None,
    test_days: Annotated[
        float | None, _split("--test-days", "DAYS", "Test on the last days.")
    ] = None,
    test_from: Annotated[
        str | None, _split("--test-from", "DATE", "Test from this ISO date or time.")
    ] = None,
    windows: Annotated[
        int | None, _split("--windows", "N", "Test on N periods of that size, one after another.")
    ] = None,
    train_fraction: Annotated[
        str | None,
        _split(
            "--train-fraction", "FRACTION", "Keep the newest training cases, such as 1/64 or 0.25."
        ),
    ] = None,
) -> DataOptions:
    # A flag that was not given must stay out, so that a preset or a stored sweep can fill it.
    values = {k: v for k, v in locals().items() if v not in (None, []) and v is not False}
    if drop_leaks and keep_leaks:
        raise InputError("Give --drop-leaks or --keep-leaks, not both")
    if values.pop("drop_leaks", False) | values.pop("keep_leaks", False):
        values["leaks"] = "drop" if drop_leaks else "keep"
    renamed = {"data_preset": "preset", "file_format": "format"}
    values = {renamed.get(key, key): value for key, value in values.items()}
    if item_kinds:
        values["item_kinds"] = assignments(item_kinds, "--item-kind")
    if shop:
        if data:
            raise InputError("--shop sets up the simulated shop, which --data replaces")
        values["shop"] = Shop.parse(assignments(shop, "--shop"), "--shop")
    return DataOptions.parse(values, "Data options")
