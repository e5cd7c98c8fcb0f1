"""`logs` and `fetch`, and how other commands reach the cluster that `--cluster` names."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from raysbr.cli import flags
from raysbr.cli.flags import with_flags
from raysbr.cli.output import console, print_json, print_notes, print_steps
from raysbr.errors import InputError
from raysbr.planning.options import ClusterOptions
from raysbr.redaction import printable

if TYPE_CHECKING:
    from raysbr.remote.connection import Connection


@contextmanager
def connected(
    where: ClusterOptions, tunnel: tuple[int, int] | None = None
) -> "Iterator[Connection]":
    """Other code on the head is only noted, since its cure would stop the sweeps that run."""
    from raysbr.remote.connection import Connection

    if not where.cluster:
        raise InputError("give the file of `ray up` as --cluster, or in RAYSBR_CLUSTER")
    with closing(Connection(where, tunnel)) as head:
        if mismatch := head.mismatch():
            print_notes(console(stderr=True), [f"{mismatch}."])
        yield head


def relay(head: "Connection", words: list[str], name: str | None) -> None:
    """Runs a command on the head, and ends as it did."""
    code, stdout, stderr = head.call(
        "command", words=[*words, *(["--", name] if name else [])], name=name
    )
    print(printable(stderr), end="", file=sys.stderr)
    print(printable(stdout), end="")
    raise typer.Exit(code)


@with_flags
def logs(
    name: flags.Name,
    where: ClusterOptions,
    follow: Annotated[bool, typer.Option("--follow", help="Go on until the job ends.")] = False,
) -> None:
    """Show what a sweep's latest job on the cluster has printed."""
    from raysbr.cli.following import ShownJob
    from raysbr.environment import as_given
    from raysbr.remote.following import RemoteJob

    with connected(where) as head:
        job = RemoteJob(head, name, head.call("newest_job", name=name))
        if follow:
            with closing(ShownJob(console())) as shown:
                job.follow(shown)
        else:
            output = head.call("poll", job=job.id, name=name, offset=0)["output"]
            print(printable(as_given(output)), end="")


@with_flags
def fetch(name: flags.Name, where: ClusterOptions, as_json: flags.Json = False) -> None:
    """Copy a sweep's folder from the cluster, with its report and its model."""
    from raysbr.record.folder import Folder
    from raysbr.remote.fetching import fetch
    from raysbr.report.page import REPORT

    with connected(where) as head:
        names = fetch(head, name, where.results)
    home = Folder.at(where.results)
    folders, reports = [str(home / each) for each in names], home / name / "report"
    report = str(reports / REPORT) if reports.has(REPORT) else None
    steps = [*(("Folder", each) for each in folders), ("Report", report)]
    print_steps(console(stderr=as_json), steps)
    if as_json:
        print_json({"name": name, "folders": folders, "report": report})
