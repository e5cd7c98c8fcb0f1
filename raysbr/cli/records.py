"""Commands on stored experiments: `status`, `stop`, `report` and `sync`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raysbr.cli import flags
from raysbr.cli.cluster import connected, relay
from raysbr.cli.flags import with_flags
from raysbr.cli.output import console, print_json, print_notes, print_table
from raysbr.errors import InputError, RunError
from raysbr.planning.options import ClusterOptions, StoreOptions, ViewOptions

if TYPE_CHECKING:
    from raysbr.analysis.result_types import ExperimentResult
    from raysbr.record.experiment import Experiment

OptionalName = Annotated[str | None, typer.Argument(help="As `raysbr status` lists it.")]


@with_flags
def status(
    where: ClusterOptions,
    name: OptionalName = None,
    watches: Annotated[
        bool, typer.Option("--watch", help="First follow the running trials, until they end.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Show each sweep's state, progress and best trial."""
    from raysbr.cli.following import watch

    if where.cluster:
        with connected(where) as head:
            if watches:
                watch(console(stderr=as_json), partial(head.call, "activity", name=name))
            relay(head, ["status", *(["--json"] if as_json else [])], name)
    from raysbr.experiments.watching import activity_lines
    from raysbr.record.experiment import Experiment, experiment_names, parts_of
    from raysbr.record.folder import Folder
    from raysbr.report.result_tables import leaderboard
    from raysbr.report.table import Table, number, percent

    folder, screen, listed = Folder.at(where.results), console(stderr=as_json), []
    if watches:
        watch(screen, partial(activity_lines, folder, name))
    for each in (parts_of(folder, name) or [name]) if name else experiment_names(folder):
        try:
            experiment = Experiment.open(folder, each)
        except InputError as error:
            if name:
                raise
            print_notes(screen, [str(error)])
            continue
        listed.append(_status(experiment))
        print_notes(screen, [*experiment.lost.values(), *experiment.restored])
    rows = [
        [
            each["name"],
            each["state"],
            f"{each['ended']}/{each['budget'] or 'hours'}",
            each["best_trial"] or "",
            percent(each["best_value"]),
            each["objective"],
            number(each["failed"]),
            "simulated" if each["simulated"] else "",
        ]
        for each in listed
    ]
    columns = ["Name", "State", "Trials", "Best trial", "Validation", "Of", "Failed", "Data"]
    if rows:
        print_table(screen, Table("status", str(folder), columns, rows))
    else:
        screen.print(f"{folder} holds no sweeps.")
    if len(listed) == 1 and name:
        print_table(screen, leaderboard(experiment))
    if lines := activity_lines(folder, name):
        screen.print("\n".join(["", *lines]), soft_wrap=True)
    if as_json:
        print_json({"sweeps": listed})


def _status(experiment: "Experiment") -> dict[str, Any]:
    from raysbr.experiments.watching import state_of
    from raysbr.record.experiment import best_of, read_heartbeat
    from raysbr.record.lock import live_driver
    from raysbr.record.schema import UNLIMITED, Spent

    manifest, tried = experiment.manifest, experiment.search_trials()
    searches = {search.id for search in manifest.searches}
    best = best_of(
        (t for t in experiment.trials.values() if t.search in searches), manifest.objective
    )
    budget = sum(search.trials for search in manifest.searches)
    state = "finished" if manifest.finished else "stopped"
    if experiment.lost:
        state = "damaged"
    elif tried and all(trial.status == "failed" for trial in tried):
        state = "failed"
    driver, beat = live_driver(experiment.folder), read_heartbeat(experiment.folder)
    return {
        "name": manifest.name,
        "kind": manifest.kind,
        "state": state_of(driver) if driver else state,
        "ended": sum(trial.status != "running" for trial in tried),
        "failed": sum(trial.status == "failed" for trial in tried),
        "budget": max(budget, len(tried)) if budget < UNLIMITED else None,
        "objective": manifest.objective,
        "best_trial": best and best.id,
        "best_value": best and max(best.curve(manifest.objective)),
        "simulated": manifest.data.simulated,
        "damaged": list(experiment.lost.values()),
        "activity": driver.activity.model_dump() if driver and driver.activity else None,
        **(beat.spent if beat else Spent()).model_dump(),
    }


@with_flags
def stop(name: flags.Name, where: ClusterOptions) -> None:
    """Stop a running sweep cleanly. Its own command continues it."""
    if where.cluster:
        with connected(where) as head:
            relay(head, ["stop"], name)
    from raysbr.record.experiment import STOP, Experiment, parts_of
    from raysbr.record.folder import Folder
    from raysbr.record.lock import live_driver

    out = Folder.at(where.results)
    folders = [out / each for each in parts_of(out, name)] or [Experiment.open(out, name).folder]
    if running := next(filter(live_driver, folders), None):
        running.write(STOP, "")
        console().print(f"{name} stops within a few seconds.")
    else:
        console().print(f"{name} is not running.")


def publish_stored(
    name: str,
    where: StoreOptions,
    view: ViewOptions,
) -> "ExperimentResult":
    from raysbr.experiments.publishing import publish
    from raysbr.metrics import View
    from raysbr.record.experiment import Experiment
    from raysbr.record.folder import Folder
    from raysbr.record.lock import DriverLock
    from raysbr.tracking.mirror import Mirror
    from raysbr.tracking.store import Store

    out, tracking_uri = where.results, where.tracking_uri
    with DriverLock(Experiment.open(Folder.at(out), name).folder, trains=False):
        experiment = Experiment.open(Folder.at(out), name)
        experiment.view = View.parse(view.cutoffs, view.metric)
        store = Store.choose(tracking_uri or experiment.manifest.tracking_uri, out)
        return publish(experiment, Mirror(store, experiment))


@with_flags
def report(
    name: flags.Name,
    view: ViewOptions,
    where: StoreOptions,
    as_json: flags.Json = False,
) -> None:
    """Write the HTML report, with its tables and figures, and attach it in MLflow."""
    result, screen = publish_stored(name, where, view), console(stderr=as_json)
    print_notes(screen, result["notes"])
    screen.print(result["report"], soft_wrap=True)
    if as_json:
        print_json(result)


@with_flags
def sync(
    name: flags.Name,
    where: StoreOptions,
    as_json: flags.Json = False,
) -> None:
    """Complete or rebuild a sweep's MLflow runs from its folder."""
    result = publish_stored(name, where, ViewOptions())
    if not result["synced"]:
        raise RunError(result["notes"][-1])
    console(stderr=as_json).print(f"{result['tracking_uri']} has all {result['trials']} trials.")
    if as_json:
        print_json(result)
