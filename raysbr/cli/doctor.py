"""`doctor`."""

from typing import Annotated

import typer

from raysbr.cli import flags
from raysbr.cli.output import console, print_json
from raysbr.errors import RunError


def doctor(
    out: flags.Out = "runs",
    tracking_uri: flags.TrackingUri = None,
    address: Annotated[
        str | None,
        typer.Option(envvar="RAY_ADDRESS", help="Check a cluster's nodes: auto, or HOST:PORT."),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Check the storage, the tracking store, and each node's versions and GPUs."""
    from raysbr.experiments.checkup import check_up

    checks, screen = check_up(out, tracking_uri, address), console(stderr=as_json)
    for check in checks:
        line = f"{'ok' if check['ok'] else 'FAILED':<8}{check['subject']}: {check['detail']}"
        screen.print(line, style="" if check["ok"] else "red", soft_wrap=True)
    failed = [check["subject"] for check in checks if not check["ok"]]
    if as_json:
        print_json({"ok": not failed, "checks": checks})
    if failed:
        raise RunError(f"these checks failed: {', '.join(failed)}")
