"""A saved model on a whole log: the next items for each session, or its scores on the log."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from raysbr.data.dataset import MICROSECONDS, CaseRules, FoldSpec, Log, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import read_whole_log
from raysbr.data.protocol.folds import fold_with_vocabulary
from raysbr.data.reading.sources import Source, read_sources
from raysbr.data.summary import SummaryDraft
from raysbr.errors import InputError
from raysbr.metrics import Metrics
from raysbr.serving.recommender import Query, Recommender
from raysbr.training.evaluation import evaluate


class LogScore(TypedDict):
    test: Metrics
    notes: list[str]
    simulated: bool


def session_queries(
    recommender: Recommender, source: Source, options: DataOptions, domain: str | None = None
) -> dict[str, Query]:
    """One query for each session, for the named domain or else that of its last click."""
    columns = read_sources([source], [], options, SummaryDraft())
    events = pd.DataFrame({role: column.to_pandas() for role, column in columns.items()})
    two_domains = len(recommender.domains) == 2 and "domain" in events
    key = options.group_by or ("session" if "session" in events else "user")
    if key not in events:
        raise InputError(f"the sessions have no {key} column")
    if two_domains:
        indexes = {name: recommender.domain_index(name) for name in events["domain"].unique()}
        events["domain"] = events["domain"].map(indexes)
    events = events.sort_values(
        [role for role in ("time", "order") if role in events], kind="stable"
    )
    queries = {}
    for session, clicks in events.groupby(key):
        own, other, name = clicks, clicks[:0], domain
        if two_domains:
            index = recommender.domain_index(domain) if domain else clicks["domain"].iloc[-1]
            own, name = clicks[clicks["domain"] == index], recommender.domains[index]
            other = clicks[clicks["domain"] != index]
        given: dict[str, Any] = {"domain": name}
        for prefix, side in (("", own), ("other_", other)):
            given[f"{prefix}items"] = side["item"].tolist()
            if "time" in side:
                given[f"{prefix}times"] = (side["time"] / MICROSECONDS).tolist()
        queries[session] = Query.parse(given, f"session {session}")
    return queries


def score_log(
    recommender: Recommender, options: DataOptions, frames: Sequence[pd.DataFrame] = ()
) -> LogScore:
    """Every prefix is a case, and an unknown target is a miss."""
    log, notes = read_whole_log(options, frames)
    log, until = _in_model_domains(log, recommender), recommender.saved.fitted_until
    newer = np.ones(len(log.item), bool)
    if log.time is None or until is None:
        notes.append("Without times on both sides, events that the model has seen cannot be found.")
    elif not (newer := log.time > until).all():
        notes.append(f"{(~newer).sum():,} events are no newer than the model. They are input only.")
    log = replace(log, period=np.where(newer, Period.TEST, Period.TRAIN).astype(np.int8))
    rules = CaseRules(min_item_count=1, min_prefix=options.min_prefix, score_unknown=True)
    fold = fold_with_vocabulary(
        log, recommender.model.catalogues, FoldSpec.scoring(Period.TEST, rules)
    )
    for domain in recommender.model.scored_domains:
        if not (fold.scored.domain == domain).any():
            where = f" in {log.domains[domain]}" if len(log.domains) > 1 else ""
            raise InputError(f"the log has no case{where} that is newer than the model's data")
    metrics = evaluate(recommender.model, fold).metrics
    return {"test": metrics, "notes": notes, "simulated": recommender.saved.simulated}


def _in_model_domains(log: Log, recommender: Recommender) -> Log:
    if len(log.domains) != len(recommender.domains):
        raise InputError(
            f"the log has {len(log.domains)} domain(s), and the model {len(recommender.domains)}"
        )
    if len(log.domains) == 1:
        return log
    index = np.array([recommender.domain_index(name) for name in log.domains], np.int8)
    return replace(log, domain=index[log.domain], domains=tuple(recommender.domains))
