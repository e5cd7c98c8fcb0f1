"""A data set's summary as titled rows of text, for the terminal and for reports."""

from raysbr.data.summary import DataSummary, ItemTableSummary

Rows = list[tuple[str, str]]
_LISTED_SOURCES = 4
_LEAK_OUTCOMES = {"refuse": "training is refused", "drop": "dropped", "keep": "kept"}


def summary_tables(summary: DataSummary) -> list[tuple[str, Rows]]:
    """The text is plain and may hold users' words, so escape it for any markup."""
    return [
        ("Read", _read(summary)),
        *(
            (f"Items of {each['domain']}".removesuffix(" of all"), _items(each))
            for each in summary.get("item_tables", [])
        ),
        ("Filters", _filters(summary)),
        ("Split", _split(summary)),
        ("Audit", _audit(summary)),
    ]


def _percent(share: float | None) -> str:
    return "not applicable" if share is None else f"{share:.1%}"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _total(counts: dict[str, int]) -> str:
    return f"{sum(counts.values()):,}" + (f" ({_counts(counts)})" if len(counts) > 1 else "")


def _read(summary: DataSummary) -> Rows:
    rows = []
    for source in summary["sources"][:_LISTED_SOURCES]:
        columns = ", ".join(f"{role} = {name}" for role, name in source["columns"].items())
        if source["ignored_columns"]:
            columns += f"; ignored: {', '.join(source['ignored_columns'])}"
        rows += [
            (source["use"].capitalize(), f"{source['source']} ({source['format']})"),
            ("  Columns", columns),
            ("  Time", source["time"] or "none, so the order of the rows is used"),
        ]
    if (more := len(summary["sources"]) - _LISTED_SOURCES) > 0:
        rows.append(("More files", f"{more:,}"))
    for figure, total in (("events", summary["events"]), ("items", summary["items"])):
        counts = {name: domain[figure] for name, domain in summary["domains"].items()}
        split = f" ({_counts(counts)})" if len(counts) > 1 else ""
        rows.append((figure.capitalize(), f"{total:,}{split}"))
    rows.append(("Sessions", f"{summary['sessions']:,}, by {summary['grouped_by']}"))
    if summary["users"] is not None:
        rows.append(("Users", f"{summary['users']:,}"))
    if "event_types" in summary:
        rows.append(("Event types", _counts(summary["event_types"])))
    if "target_event" in summary:
        rows.append(("Scored", f"only events of the type {summary['target_event']}"))
    return [*rows, ("Fingerprint", summary["fingerprint"])]


def _items(table: ItemTableSummary) -> Rows:
    rows = f"{table['items']:,}, of which {table['unclicked']:,} are never clicked"
    return [
        ("Rows", f"{rows}; they cover {_percent(table['event_share'])} of the events"),
        *(
            (name, f"{kind}, for {_percent(table['column_shares'][name])} of the events")
            for name, kind in table["columns"].items()
        ),
        *((name, "ignored") for name in table["ignored_columns"]),
    ]


def _filters(summary: DataSummary) -> Rows:
    rows = [("Preset", summary["preset"])] if summary["preset"] else []
    rows += [("Dropped", f"{d['events']:,} events: {d['filter']}") for d in summary["dropped"]]
    rules, vocabulary, unknown = summary["rules"], summary["vocabulary"], summary["unknown_share"]
    fate = "scored as misses" if rules["score_unknown"] else "dropped"
    if (least := rules.get("min_length", 1)) > 1:
        rows.append(("Fitted", f"only sequences with {least} or more fitted events"))
    length = summary["session_length"]
    or_listed = " or a row in the table" if "item_tables" in summary else ""
    return [
        *rows,
        (
            "Vocabulary",
            f"{_total(vocabulary['validation'])} items with {rules['min_item_count']} or more "
            f"training clicks{or_listed}; "
            f"{_total(vocabulary['test'])} at the refit",
        ),
        (
            "Outside it",
            f"{unknown['validation']:.1%} of validation and {unknown['test']:.1%} of test events, "
            f"{fate}",
        ),
        (
            "Session length",
            f"median {length['median']:g}, mean {length['mean']:.1f}, "
            f"95th percentile {length['p95']:.0f}, longest {length['max']:,}",
        ),
    ]


def _split(summary: DataSummary) -> Rows:
    test = "ready-made test set; validation " if summary["ready_made"] else ""
    is_given = any(source.get("use") == "validation" for source in summary["sources"])
    order = "time" if summary["has_time"] else "file"
    rows = [
        ("Cut", "as given" if is_given else f"{test}by {summary['split_by']}, in {order} order")
    ]
    for name, period in summary["periods"].items():
        text = (
            f"{_total(summary['examples_by_domain'][name])} cases, {period['events']:,} events, "
            f"{period['sessions']:,} sessions"
        )
        if period["start"] and period["end"]:
            start, end = (edge[:16].replace("T", " ") for edge in (period["start"], period["end"]))
            text += f", {start} to {end} UTC"
        rows.append((name.capitalize(), text))
    return [*rows, ("Refit", f"{summary['refit_examples']:,} cases of train plus validation")]


def _audit(summary: DataSummary) -> Rows:
    leaked, shared = summary["leaked_events"], summary["leaked_validation_events"]
    shared_outcome = "kept" if summary["leaks"] == "keep" else "dropped"
    duplicates, ties, repeats = summary["duplicate_rows"], summary["ties"], summary["repeat_share"]
    rows = [
        (
            "In train and test",
            f"{leaked:,} events" + bool(leaked) * f", {_LEAK_OUTCOMES[summary['leaks']]}",
        ),
        ("In train and validation", f"{shared:,} events" + bool(shared) * f", {shared_outcome}"),
        ("Test events in training time", _percent(summary["test_overlap_share"])),
        ("Duplicate rows", "not applicable" if duplicates is None else f"{duplicates:,}"),
        ("Repeated targets", ", ".join(f"{name} {_percent(s)}" for name, s in repeats.items())),
        ("Tied timestamps", _percent(ties["share"] if ties else None)),
    ]
    if "immediate_repeat_share" in summary:
        rows.insert(4, ("Immediate repeats", _percent(summary["immediate_repeat_share"])))
    if ties and ties["in_item_order"] is not None:
        outcome = "shuffled" if ties["shuffled"] else "file order kept"
        rows.append(
            ("Ties in item order", f"{ties['in_item_order']:.1%} (chance is 50%), {outcome}")
        )
    for name, floor in summary["successor_floor"].items():
        if floor:
            scores = f"Recall@20 {floor['recall_at_20']:.4f}, MRR@20 {floor['mrr_at_20']:.4f}"
            rows.append((f"Successor rule, {name}", scores))
    return rows
