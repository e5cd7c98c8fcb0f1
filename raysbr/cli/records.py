"""Commands on stored experiments: `status`, `stop`, `report`, `sync` and `ui`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from raysbr.cli import flags
from raysbr.cli.flags import with_flags
from raysbr.cli.output import console, link_steps, print_json, print_notes, print_steps, print_table
from raysbr.errors import InputError, RunError
from raysbr.planning.options import OutOptions, StoreOptions, ViewOptions

if TYPE_CHECKING:
    from raysbr.analysis.result_types import ExperimentResult
    from raysbr.record.experiment import Experiment
    from raysbr.record.schema import Manifest
    from raysbr.tracking.store import Store

OptionalName = Annotated[str | None, typer.Argument(help="As `raysbr status` lists it.")]


@with_flags
def status(where: OutOptions, name: OptionalName = None, as_json: flags.Json = False) -> None:
    """Show each sweep's state, progress and best trial."""
    from raysbr.record.experiment import Experiment, experiment_names
    from raysbr.record.folder import Folder
    from raysbr.report.result_tables import leaderboard
    from raysbr.report.table import Table, number, percent

    folder, screen, listed = Folder.at(where.results), console(stderr=as_json), []
    for each in [name] if name else experiment_names(folder):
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
    if name:
        print_table(screen, leaderboard(experiment))
    if as_json:
        print_json({"sweeps": listed})


def _status(experiment: "Experiment") -> dict[str, Any]:
    from raysbr.record.experiment import best_of
    from raysbr.record.lock import live_driver
    from raysbr.record.schema import UNLIMITED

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
    return {
        "name": manifest.name,
        "kind": manifest.kind,
        "state": "running" if live_driver(experiment.folder) else state,
        "ended": sum(trial.status != "running" for trial in tried),
        "failed": sum(trial.status == "failed" for trial in tried),
        "budget": max(budget, len(tried)) if budget < UNLIMITED else None,
        "objective": manifest.objective,
        "best_trial": best and best.id,
        "best_value": best and max(best.curve(manifest.objective)),
        "simulated": manifest.data.simulated,
        "damaged": list(experiment.lost.values()),
    }


@with_flags
def stop(name: flags.Name, where: OutOptions) -> None:
    """Stop a running sweep cleanly. Its own command continues it."""
    from raysbr.record.experiment import STOP, Experiment
    from raysbr.record.folder import Folder
    from raysbr.record.lock import live_driver

    folder = Experiment.open(Folder.at(where.results), name).folder
    if live_driver(folder):
        folder.write(STOP, "")
        console().print(f"{name} stops within a few seconds.")
    else:
        console().print(f"{name} is not running.")


def _publish(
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
    result, screen = _publish(name, where, view), console(stderr=as_json)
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
    result = _publish(name, where, ViewOptions())
    if not result["synced"]:
        raise RunError(result["notes"][-1])
    console(stderr=as_json).print(f"{result['tracking_uri']} has all {result['trials']} trials.")
    if as_json:
        print_json(result)


@with_flags
def ui(
    where: StoreOptions,
    name: OptionalName = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on loopback.")] = 5000,
) -> None:
    """Serve MLflow's UI on loopback and, given a name, open the view of its trials."""
    from raysbr.record.experiment import Experiment
    from raysbr.record.folder import Folder
    from raysbr.tracking.browser import open_page
    from raysbr.tracking.store import UI_PORT, Store

    out = where.results
    manifest = Experiment.open(Folder.at(out), name).manifest if name else None
    store = Store.choose(where.tracking_uri or (manifest.tracking_uri if manifest else None), out)
    if store.is_server and port != UI_PORT:
        raise InputError(f"{store} is a server already, so --port does not apply")
    screen, address = console(), store.ui_address(port)
    links = _view_links(store, manifest, where, address) if manifest else {}
    if store.is_server:
        screen.print(f"MLflow's UI is at {store}", soft_wrap=True)
    else:
        screen.print(f"Serving {store} at {address}. Ctrl-C ends it.", soft_wrap=True)
    print_steps(screen, link_steps(links))
    if not store.is_server:
        store.serve_ui(port, links.get("trials"))
    elif links:
        open_page(links["trials"])


def _view_links(
    store: "Store", manifest: "Manifest", where: StoreOptions, address: str
) -> dict[str, str]:
    """The links to an experiment's views. A store that lacks them is brought up to date first."""
    from raysbr.tracking.views import view_links

    name = manifest.tracked_as
    if not store.experiment_with_views(name):
        with suppress(InputError):  # Its driver is running, and writes them itself.
            _publish(manifest.name, where, ViewOptions())
    experiment_id = store.experiment_with_views(name)
    return view_links(manifest, address, experiment_id) if experiment_id else {}
