"""Asks a cluster's autoscaler whether it would make room for a trial.

All demand is placement groups. Ray ties those to the driver and adds up every driver's, whereas
`request_resources` is one value for the whole cluster, and outlives whoever set it.
"""

import threading
import time

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from raysbr.errors import RunError
from raysbr.execution.ray_internals import autoscaler_answers
from raysbr.execution.resources import Compute

POLL_SECONDS = 0.2
ANSWER_SECONDS = 90.0  # it looks at the demand every 5 seconds


def makes_room(compute: Compute, stop: threading.Event) -> bool:
    """Where it does, the nodes are already on their way."""
    group = placement_group([compute.bundle] * compute.workers)
    deadline = time.monotonic() + ANSWER_SECONDS
    try:
        for answer in autoscaler_answers(group.id.hex()):
            if ray.util.placement_group_table(group)["state"] == "CREATED":
                return True
            if answer is not None:
                return answer
            if stop.wait(POLL_SECONDS):
                break
            if time.monotonic() > deadline:
                raise RunError(
                    "the cluster's autoscaler gives no answer. `ray status`, and monitor.err in "
                    "the head's logs, say why"
                )
        return False
    finally:
        remove_placement_group(group)
