"""How long a model takes to answer one request on a CPU, where it is served."""

import statistics
import time
from dataclasses import replace

import numpy as np

from raysbr.data.batches import Batcher
from raysbr.data.protocol.folds import Cases, Stream
from raysbr.lists.lister import Lister
from raysbr.models.base import Model
from raysbr.training.devices import with_threads

REQUESTS, LISTED = 9, 20


def measure_latency(model: Model, cases: Cases) -> float | None:
    """The median in milliseconds, over a few of these cases, in the slower domain."""
    medians = []
    with with_threads(1):
        for domain in model.scored_domains:
            if len(rows := np.flatnonzero(cases.domain == domain)):
                lister, spaced = Lister(model, domain), np.linspace(0, len(rows) - 1, REQUESTS)
                requests = [_request(cases, row) for row in rows[spaced.astype(np.intp)]]
                medians.append(statistics.median(_seconds(lister, each) for each in requests))
    return 1000 * max(medians) if medians else None


def _seconds(lister: Lister, request: Cases) -> float:
    """CPU time, so that other work on the machine does not count."""
    started = time.thread_time()
    batcher = Batcher(request, lister.model.config.max_length)
    for lists in lister.lists(request, batcher, np.arange(1)):
        lists.top(LISTED)
    return time.thread_time() - started


def _request(cases: Cases, row: int) -> Cases:
    """One case, without the events of the others."""

    def own(stream: Stream) -> Stream:
        span = slice(stream.start[row], stream.end[row])
        edges = np.array([0, span.stop - span.start], np.int32)
        times = None if stream.time is None else stream.time[span]
        kinds = None if stream.kind is None else stream.kind[span]
        return Stream(stream.item[span], times, edges[:1], edges[1:], edges, kinds)

    streams, with_unknown = (tuple(map(own, each)) for each in (cases.streams, cases.with_unknown))
    return replace(cases.take(np.array([row])), streams=streams, with_unknown=with_unknown)
