"""Simulated clicks with no pattern, for timing a catalogue of any size."""

import numpy as np
import pyarrow as pa

from raysbr.data.dataset import CaseRules, FoldSpec, Log, Period
from raysbr.data.protocol.folds import Fold, make_fold

CLICKS_PER_DOMAIN = 5  # in a session


def generated_fold(items: int, events: int, scored: int = 2500, domains: int = 1) -> Fold:
    """Every item is fitted once, and the other clicks follow Zipf's law."""
    rng = np.random.default_rng(0)
    popular = (items ** rng.random(events - items + scored)).astype(np.int32) - 1
    item = np.concatenate([rng.permutation(np.r_[:items, popular[scored:]]), popular[:scored]])
    log = Log(
        sequence=np.arange(len(item), dtype=np.int32) // (CLICKS_PER_DOMAIN * domains),
        item=item.astype(np.int32),
        domain=(item % domains).astype(np.int8),
        period=(np.arange(len(item)) >= events).astype(np.int8),
        time=None,
        item_ids=pa.array(np.arange(items)).cast(pa.string()),
        domains=tuple("ab"[:domains]),
    )
    return make_fold(log, FoldSpec.scoring(Period.VALIDATION, CaseRules(1, 1, False)))
