"""An experiment or a suite on a cluster, from the request to the result on this machine."""

import json
from contextlib import closing
from typing import Any

from raysbr.analysis.suite_result import SuiteResult
from raysbr.environment import as_given
from raysbr.errors import Stopped
from raysbr.experiments.result import Result
from raysbr.experiments.suites import Suite
from raysbr.metrics import View
from raysbr.planning.options import RunOptions
from raysbr.planning.request import Request
from raysbr.record.experiment import Experiment
from raysbr.record.folder import Folder
from raysbr.remote.connection import Connection
from raysbr.remote.fetching import fetch, with_local_paths
from raysbr.remote.following import Follower, RemoteJob
from raysbr.remote.submitting import Submission
from raysbr.report.table import Table


def detach(work: Request | Suite, follower: Follower) -> RemoteJob:
    """Starts the job, and leaves it running."""
    with closing(Connection(_options(work))) as head:
        return _submit(head, work, follower)


def run_experiment_there(request: Request, follower: Follower) -> Result:
    name, result = _run(request, follower)
    experiment = Experiment.open(Folder.at(request.options.results), name)
    experiment.view = View.parse(request.options.cutoffs, request.options.metric)
    return Result(experiment, result)


def run_suite_there(suite: Suite, follower: Follower) -> tuple[SuiteResult, list[Table]]:
    _, (result, tables) = _run(suite, follower)
    return result, [Table(**each) for each in tables]


def _run(work: Request | Suite, follower: Follower) -> tuple[str, Any]:
    out = _options(work).results
    with closing(Connection(_options(work))) as head:
        job = _submit(head, work, follower)
        try:
            job.follow(follower)
        except KeyboardInterrupt:
            raise Stopped(job.way_back) from None
        result = as_given(head.call("result", job=job.id))
        if "://" not in out:
            result = with_local_paths(result, head, fetch(head, job.name, out), out)
    return job.name, json.loads(result)


def _submit(head: Connection, work: Request | Suite, follower: Follower) -> RemoteJob:
    submission = Submission(head, _options(work).results, follower)
    return submission.of_suite(work) if isinstance(work, Suite) else submission.of_request(work)


def _options(work: Request | Suite) -> RunOptions:
    return work.run if isinstance(work, Suite) else work.options
