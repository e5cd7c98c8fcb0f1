"""From files, DataFrames or the simulated shop to a prepared, audited data set."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from raysbr.data.cache import cached
from raysbr.data.dataset import COUNTED_CLICKS, CaseRules, Dataset, Log, Period
from raysbr.data.options import PATH_KEYS, DataOptions
from raysbr.data.protocol.audit import audit
from raysbr.data.protocol.events import Events, number_runs, opens_run
from raysbr.data.protocol.filters import apply_filters, case_rules, drop_duplicates
from raysbr.data.protocol.item_join import with_items
from raysbr.data.protocol.leaks import handle_leaks, leak_refusal
from raysbr.data.protocol.ordering import arrange
from raysbr.data.protocol.split import split
from raysbr.data.reading.columns import as_label
from raysbr.data.reading.sources import Source, name_domains, read_sources
from raysbr.data.simulator import simulate, simulate_items
from raysbr.data.summary import DataSummary, Rules, SummaryDraft
from raysbr.errors import InputError

Frames = Mapping[str, Sequence[pd.DataFrame]]  # by the option whose files they stand for
SIMULATED_NOTE = "The data is a simulated shop, not real clicks. Give --data to use your own."


def prepare(
    options: DataOptions,
    cache: Path | None = None,
    frames: Sequence[pd.DataFrame] = (),
    other_frames: Frames | None = None,
) -> Dataset:
    """A data set that is fit to train on: it has cases in every period, and no unanswered leak."""
    dataset = inspect_data(options, cache, frames, other_frames)
    if dataset.summary["leaked_events"] and options.leaks == "refuse":
        raise InputError(leak_refusal(dataset.summary["leaked_events"]))
    if problem := _missing_cases(dataset.summary):
        raise InputError(problem)
    return dataset


def inspect_data(
    options: DataOptions,
    cache: Path | None = None,
    frames: Sequence[pd.DataFrame] = (),
    other_frames: Frames | None = None,
) -> Dataset:
    """As `prepare`, but a leak or an empty period is reported in the notes, not refused."""
    given = {"data": frames, **(other_frames or {})}
    sources = {key: _sources(getattr(options, key), given.get(key, ())) for key in PATH_KEYS}
    if sources["test_data"] and not sources["data"]:
        raise InputError("--test-data needs --data, the training side of the split")
    if sources["validation_data"] and not sources["test_data"]:
        raise InputError("--validation-data needs --test-data, the last side of the split")
    if cache is not None and options.data and not any(len(each) for each in given.values()):
        return cached(cache, options, lambda: _build(sources, options))
    return _build(sources, options)


def read_events(
    options: DataOptions, frames: Sequence[pd.DataFrame] = ()
) -> tuple[Events, SummaryDraft]:
    """A whole log's events in order, neither filtered nor split."""
    sources, draft = _sources(options.data, frames), SummaryDraft()
    if not sources:
        raise InputError("Give the log as --data")
    file_domains = name_domains(sources) if len(sources) == 2 else ()
    events = arrange(
        read_sources({Period.TRAIN: sources}, options, draft), file_domains, options, draft
    )
    return drop_duplicates(events, options, draft), draft


def remembered_reading(options: DataOptions, draft: SummaryDraft) -> dict[str, Any]:
    """The options under which a later log is read as this one was."""
    detected = options.detected.model_dump(exclude_defaults=True) if options.detected else {}
    reading = options.reading() | {"detected": draft.facts["detected"] | detected}
    if "event_types" not in draft.facts:  # A preset names types even where the log has none.
        reading.pop("event_types", None)
    return reading


def _sources(paths: tuple[str, ...], frames: Sequence[pd.DataFrame]) -> list[Source]:
    return [*paths, *([frames] if isinstance(frames, pd.DataFrame) else frames)]


def _build(sources: dict[str, list[Source]], options: DataOptions) -> Dataset:
    training, test = sources["data"], sources["test_data"]
    simulated, ready_made = not training, bool(test)
    draft = SummaryDraft(notes=[SIMULATED_NOTE] if simulated else [])
    file_domains = name_domains(training) if len(training) == 2 else ()
    sides = training or [simulate(options.shop)], sources["validation_data"], test
    table = read_sources(dict(zip(Period, sides, strict=True)), options, draft)
    if simulated:
        draft.facts["sources"][0] |= {"source": "the simulated shop", "format": "generated"}
    events = arrange(table, file_domains, options, draft)
    events = apply_filters(drop_duplicates(events, options, draft), options, ready_made, draft)
    events = split(events, options, ready_made, draft)
    events = handle_leaks(events, options, draft)
    log, rules = to_log(events, options, draft), case_rules(options, ready_made)
    del events
    tables = sources["items"] or (
        [simulate_items(options.shop)] if simulated and options.shop.items_table else []
    )
    log = with_items(log, tables, options, draft)
    summary: DataSummary = {
        "simulated": simulated,
        "fingerprint": fingerprint(log, rules),
        "has_time": log.time is not None,
        "ready_made": ready_made,
        "preset": options.preset,
        "rules": cast(Rules, asdict(rules)),
        "fixes_threshold": bool(options.min_item_count)
        or not rules.score_unknown
        or options.filter_scope == "log",
        "reading": remembered_reading(options, draft),
        **draft.facts,
        "dropped": draft.dropped,
        **audit(log, rules, options.windows),
        "notes": draft.notes,
    }
    if not any(summary["examples"].values()):
        raise InputError(f"The filters leave nothing. {_missing_cases(summary)}")
    summary["notes"] += _warnings(summary)
    return Dataset(log, summary)


def to_log(events: Events, options: DataOptions, draft: SummaryDraft) -> Log:
    target = options.target_event and as_label(options.target_event)
    # One type alone tells nothing, except to a model that was trained on several.
    has_kinds = len(events.kinds) > (0 if options.detected else 1)
    if target:
        if not events.kinds:
            raise InputError("--target-event needs a column of event types: give --event-column")
        if target not in events.kinds:
            raise InputError(
                f"No event that is kept has the type {target!r} (--target-event). "
                f"The types are {', '.join(events.kinds)}."
            )
        draft.facts["target_event"] = target
    used = np.bincount(events.item, minlength=len(events.item_ids)) > 0
    return Log(
        sequence=number_runs(opens_run(events.sequence)),
        item=number_runs(used)[events.item],
        domain=events.domain,
        period=events.period,
        time=events.time,
        item_ids=events.item_ids.filter(used),
        domains=events.domains,
        is_target=events.is_target,
        kind=events.kind if has_kinds else None,
        kinds=events.kinds if has_kinds else (),
        target_kind=target if has_kinds else None,
    )


def fingerprint(log: Log, rules: CaseRules) -> str:
    """A digest of the content and the rules.

    Paths, formats and the names of domains play no part.
    """
    stated = asdict(rules)
    if rules.min_length == 1:  # A stored sweep goes on only while its fingerprint stays the same.
        del stated["min_length"]
    digest = hashlib.sha256(repr((stated, len(log.item), log.time is None)).encode())
    id_lengths = pc.binary_length(log.item_ids).to_numpy()
    columns = log.sequence, log.item, log.domain, log.period, log.time
    for array in (*columns, id_lengths, log.is_target, log.kind):
        if array is not None:
            digest.update(np.ascontiguousarray(array).data)
    digest.update("".join(log.item_ids.to_pylist()).encode())
    if log.kinds:
        digest.update(repr((log.kinds, log.target_kind)).encode())
    for facts in log.items:
        digest.update(facts.digest() if facts else b"none")
    return digest.hexdigest()[:16]


def _warnings(summary: DataSummary) -> list[str]:
    warnings = []
    if (longest := summary["session_length"]["max"]) > COUNTED_CLICKS:
        warnings.append(
            f"The longest sequence has {longest:,} events. Counting models and item graphs count "
            f"only the latest {COUNTED_CLICKS:,} of a sequence."
        )
    if not summary["rules"]["score_unknown"]:
        warnings.append(
            "Held-out events outside the vocabulary are dropped (--unknown-targets drop), so "
            "scores are higher than a model will get on new clicks."
        )
    if (overlap := summary["test_overlap_share"] or 0) > 0.5:
        warnings.append(f"{overlap:.0%} of test events are older than the newest training event.")
    if summary["ready_made"] and (unknown := summary["unknown_share"]["test"]) > 0.9:
        warnings.append(
            f"{unknown:.0%} of test events have items that training lacks. "
            "Do both files write ids the same way?"
        )
    if problem := _missing_cases(summary):
        warnings.append(problem)
    return warnings


def _missing_cases(summary: DataSummary) -> str | None:
    rules = summary["rules"]
    for period, counts in summary["examples_by_domain"].items():
        for domain in (domain for domain, count in counts.items() if not count):
            events = summary["periods"][period]["events"]
            if not events:
                cause = "the split and the filters leave it no event"
            elif "target_event" in summary and period != "train":
                cause = (
                    f"no event of the type {summary['target_event']!r} (--target-event) follows "
                    f"{rules['min_prefix']} or more clicks in it. "
                    f"Lengthen it with --{period.split()[0]}-share"
                )
            elif (least := rules.get("min_length", 1)) > 1 and period == "train":
                cause = f"no sequence has {least} events in it (--min-length)"
            elif not summary["vocabulary"]["validation"][domain]:
                cause = f"no item is seen {rules['min_item_count']} times (--min-item-count)"
            else:
                cause = (
                    f"none of its {events:,} events follows {rules['min_prefix']} or more clicks "
                    f"(--min-prefix) on items seen {rules['min_item_count']} or more times in "
                    "training (--min-item-count)"
                )
            where = f" in the domain {domain!r}" if len(counts) > 1 else ""
            return f"The {period} period has no case{where}: {cause}."
    return None
