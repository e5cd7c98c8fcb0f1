"""Joins the item tables to a log, and says how well they meet."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from raysbr.data.dataset import Log
from raysbr.data.item_facts import AVAILABLE
from raysbr.data.options import DataOptions
from raysbr.data.reading.item_tables import read_item_tables
from raysbr.data.reading.sources import Source
from raysbr.data.summary import SummaryDraft
from raysbr.errors import InputError


def with_items(
    log: Log, sources: Sequence[Source], options: DataOptions, draft: SummaryDraft
) -> Log:
    if not sources:
        if options.item_kinds:
            raise InputError("--item-kind needs --items")
        return log
    tables = read_item_tables(sources, log.domains, options)
    draft.facts["item_tables"] = []
    for domain, (facts, ignored) in enumerate(tables):
        where = f" of {log.domains[domain]}" if len(tables) > 1 else ""
        if facts is None:
            draft.notes.append(f"The item table has no row for the items{where}.")
            continue
        clicks = np.bincount(log.item[log.domain == domain], minlength=len(log.item_ids))
        code = pc.index_in(facts.ids, log.item_ids).fill_null(-1).to_numpy()
        share = np.where(code >= 0, clicks[code], 0) / max(clicks.sum(), 1)
        if not share.any():
            raise InputError(
                f"No id in the item table is among the log's items{where}. The table has ids such "
                f"as {facts.ids[0].as_py()!r:.40}, "
                f"and the log {log.item_ids[int(clicks.argmax())].as_py()!r:.40}."
            )
        if AVAILABLE not in facts.table.column_names:
            note = "The item table has no available_from, so it is taken as known from the start."
            if note not in draft.notes:
                draft.notes.append(note)
        elif log.time is None:
            raise InputError("The item table has available_from, which needs a log with times")
        filled = {
            name: facts.column(name).is_valid().to_numpy(zero_copy_only=False)
            for name in facts.kinds
        }
        draft.facts["item_tables"].append(
            {
                "domain": log.domains[domain],
                "items": len(share),
                "unclicked": int((share == 0).sum()),
                "event_share": float(share.sum()),
                "columns": dict(facts.kinds),
                "column_shares": {name: float(share @ each) for name, each in filled.items()},
                "ignored_columns": ignored,
            }
        )
    return replace(log, items=tuple(facts for facts, _ in tables))
