"""`doctor`."""

from typing import Annotated

from raysbr.cli import flags
from raysbr.cli.flags import Only, with_flags
from raysbr.cli.output import console, print_json
from raysbr.errors import RunError
from raysbr.execution.resources import Compute
from raysbr.planning.options import StoreOptions


@with_flags
def doctor(
    store: StoreOptions,
    cluster: Annotated[Compute, Only(["address"])],
    as_json: flags.Json = False,
) -> None:
    """Check the storage, the tracking store, and each node's versions and GPUs."""
    from raysbr.jobs.doctor import run_checks

    checks, screen = (
        run_checks(store.results, store.tracking_uri, cluster.address),
        console(stderr=as_json),
    )
    for check in checks:
        line = f"{'ok' if check['ok'] else 'FAILED':<8}{check['subject']}: {check['detail']}"
        screen.print(line, style="" if check["ok"] else "red", soft_wrap=True)
    failed = [check["subject"] for check in checks if not check["ok"]]
    if as_json:
        print_json({"ok": not failed, "checks": checks})
    if failed:
        raise RunError(f"these checks failed: {', '.join(failed)}")
