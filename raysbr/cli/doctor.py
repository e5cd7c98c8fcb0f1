"""`doctor`."""

import json
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from raysbr.cli import flags
from raysbr.cli.flags import Only, with_flags
from raysbr.cli.output import console, print_json
from raysbr.errors import RunError
from raysbr.execution.resources import Compute
from raysbr.planning.options import StoreOrClusterOptions

if TYPE_CHECKING:
    from raysbr.jobs.doctor import Check


@with_flags
def doctor(
    store: StoreOrClusterOptions,
    cluster: Annotated[Compute, Only(["address"])],
    as_json: flags.Json = False,
) -> None:
    """Check the storage, the tracking store, and each node's versions and GPUs."""
    if store.cluster:
        checks = _checks_on_the_head(store)
    else:
        from raysbr.jobs.doctor import run_checks

        checks = run_checks(store.results, store.tracking_uri, cluster.address)
    screen = console(stderr=as_json)
    for check in checks:
        line = f"{'ok' if check['ok'] else 'FAILED':<8}{check['subject']}: {check['detail']}"
        screen.print(line, style="" if check["ok"] else "red", soft_wrap=True)
    failed = [check["subject"] for check in checks if not check["ok"]]
    if as_json:
        print_json({"ok": not failed, "checks": checks})
    if failed:
        raise RunError(f"these checks failed: {', '.join(failed)}")


def _checks_on_the_head(store: StoreOrClusterOptions) -> "list[Check]":
    from raysbr.remote.connection import Connection

    with closing(Connection(store)) as head:
        mismatch = head.mismatch()
        _, stdout, stderr = head.call("command", words=["doctor", "--json"], name=None)
    if not stdout:
        raise RunError(stderr.strip().removeprefix("error: "))
    detail = mismatch or "the cluster has this machine's code"
    return [
        {"subject": "raysbr", "ok": not mismatch, "detail": detail},
        *json.loads(stdout)["checks"],
    ]
