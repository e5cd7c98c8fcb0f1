"""A saved model on a whole log, which is read as the model's own log was."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raysbr.data.dataset import MICROSECONDS, CaseRules, FoldSpec, Log, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import read_events
from raysbr.data.protocol.events import NOBODY, Events, opens_run
from raysbr.data.protocol.folds import fold_with_vocabulary
from raysbr.errors import InputError
from raysbr.metrics import Metrics
from raysbr.options.declaration import declared
from raysbr.serving.queries import Query
from raysbr.serving.recommender import Recommender
from raysbr.training.evaluation import evaluate


@dataclass(frozen=True)
class ScoredLog:
    """The arrays have one entry for each case, in the log's order of domains."""

    metrics: Metrics
    rank: NDArray[np.int32]
    group: NDArray[np.int32]
    domain: NDArray[np.int8]


@contextmanager
def as_remembered(
    recommender: Recommender, given: DataOptions, fresh: bool
) -> Iterator[DataOptions]:
    """The model's reading, changed by the given flags. An error inside says what was remembered."""
    stored = {"detected": {}} if fresh else recommender.reading
    remembered = set(given.keys_marked("reading")) - given.model_fields_set
    applied = [given.flag_of(key) for key in stored if key in remembered]
    try:
        yield given.over(stored)
    except InputError as error:
        if not applied:
            raise
        raise InputError(
            f"{str(error).rstrip('.')}. The file was read as the model's log was, with its "
            f"{', '.join(applied)}. Give other values, or --fresh-reading"
        ) from None


def refuse_cuts(given: DataOptions, verb: str, also: tuple[str, ...] = ()) -> None:
    stated = given.model_dump(exclude_defaults=True)
    for key in ["preset"] if given.preset else sorted(stated):
        if key not in (*given.keys_marked("reading"), "data", "unknown_targets", *also):
            name = declared(DataOptions)[key].words(stated[key])[0]
            raise InputError(f"The whole log is {verb}, so {name} does not apply")


def session_queries(
    recommender: Recommender, given: DataOptions, domain: str | None = None, fresh: bool = False
) -> tuple[list[tuple[dict[str, Any], Query]], list[str]]:
    """Each session's ids and query, and notes. The domain is the named one, or its last click's."""
    with as_remembered(recommender, given, fresh) as options:
        if len(recommender.domains) == 1 and not options.domains:
            options = options.model_copy(update={"domain_column": "none"})
        events, draft = read_events(options)
    has_domains = len(recommender.domains) == 2 and "domain" in draft.facts["sources"][0]["columns"]
    index = np.array([recommender.domain_index(n) if has_domains else 0 for n in events.domains])
    item_ids, side = np.array(events.item_ids.to_pylist(), object), index[events.domain]
    kinds = np.array([*events.kinds, ""], object)
    names_user = draft.facts["detected"].get("sessions_within_users", False)
    starts, queries = np.flatnonzero(opens_run(events.sequence)), []
    for rows in np.split(np.arange(len(events)), starts[1:]):
        own, name = np.ones(len(rows), bool), domain
        if has_domains:
            target = recommender.domain_index(domain) if domain else side[rows[-1]]
            own, name = side[rows] == target, recommender.domains[target]
        given_values: dict[str, Any] = {"domain": name}
        for prefix, clicks in (("", rows[own]), ("other_", rows[~own])):
            given_values[f"{prefix}items"] = item_ids[events.item[clicks]].tolist()
            if events.kind is not None:
                given_values[f"{prefix}types"] = kinds[events.kind[clicks]].tolist()
            if events.time is not None:
                given_values[f"{prefix}times"] = (events.time[clicks] / MICROSECONDS).tolist()
        label = _label(events, rows[-1], names_user)
        queries.append((label, Query.parse(given_values, f"session {label['session']}")))
    return queries, draft.notes


def _label(events: Events, row: int, names_user: bool) -> dict[str, Any]:
    label = {"session": events.key_ids[events.key[row]].as_py()}
    if names_user and events.user is not None and events.user_ids is not None:
        user = events.user[row]
        label["user"] = None if user == NOBODY else events.user_ids[user].as_py()
    return label


def score_newer(
    recommender: Recommender, log: Log, newer: NDArray[np.bool_], options: DataOptions
) -> ScoredLog:
    """Every prefix that ends before one of the `newer` events is a case."""
    ours = in_model_domains(log, recommender)
    ours = replace(ours, period=np.where(newer, Period.TEST, Period.TRAIN).astype(np.int8))
    rules = CaseRules(1, options.min_prefix, score_unknown=options.unknown_targets != "drop")
    spec = FoldSpec.scoring(Period.TEST, rules)
    fold = fold_with_vocabulary(ours, recommender.model.catalogues, spec)
    for domain in recommender.model.scored_domains:
        if not (fold.scored.domain == domain).any():
            where = f" in {ours.domains[domain]}" if len(ours.domains) > 1 else ""
            raise InputError(
                f"the log has no case{where} that is newer than the model's data. The model was "
                f"{recommender.saved.describe()}. For a sweep's own log, give --tested"
            )
    evaluation, cases = evaluate(recommender.model, fold), fold.scored
    is_swapped = len(log.domains) == 2 and recommender.domain_index(log.domains[0]) == 1
    domain_in_log = cases.domain ^ np.int8(is_swapped)
    order = np.argsort(domain_in_log, kind="stable")
    return ScoredLog(
        evaluation.metrics, evaluation.rank[order], cases.group[order], domain_in_log[order]
    )


def in_model_domains(log: Log, recommender: Recommender) -> Log:
    if len(log.domains) != len(recommender.domains):
        raise InputError(
            f"the log has {len(log.domains)} domain(s), and the model {len(recommender.domains)}"
        )
    if len(log.domains) == 1:
        return log
    index = np.array([recommender.domain_index(name) for name in log.domains], np.int8)
    items = tuple(log.items[each] for each in np.argsort(index)) if log.items else ()
    return replace(log, domain=index[log.domain], domains=tuple(recommender.domains), items=items)
