"""`ui`: serves MLflow's UI, and opens an experiment's view in it."""

import os
import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from raysbr.cli.cluster import connected
from raysbr.cli.flags import with_flags
from raysbr.cli.output import console, link_steps, print_steps
from raysbr.cli.records import OptionalName, publish_stored
from raysbr.errors import InputError, RunError
from raysbr.planning.options import StoreOptions, StoreOrClusterOptions, ViewOptions

if TYPE_CHECKING:
    from raysbr.record.schema import Manifest
    from raysbr.tracking.store import Store

TUNNEL_CHECK_SECONDS = 10.0


@with_flags
def ui(
    where: StoreOrClusterOptions,
    name: OptionalName = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on loopback.")] = 5000,
) -> None:
    """Serve MLflow's UI on loopback and, given a name, open the view of its trials."""
    from raysbr.tracking.browser import open_page
    from raysbr.tracking.store import UI_PORT, Store

    if where.cluster:
        _tunnel(where, name, port)
        return
    parts = _manifests(name, where.results) if name else []
    stored_uri = parts[0].tracking_uri if parts else None
    store = Store.choose(where.tracking_uri or stored_uri, where.results)
    if store.is_server and port != UI_PORT:
        raise InputError(f"{store} is a server already, so --port does not apply")
    screen, address = console(), store.ui_address(port)
    links = _links(store, parts, where, address) if parts else {}
    if store.is_server:
        screen.print(f"MLflow's UI is at {store}", soft_wrap=True)
    else:
        screen.print(f"Serving {store} at {address}. Ctrl-C ends it.", soft_wrap=True)
    print_steps(screen, link_steps(links))
    if not store.is_server:
        store.serve_ui(port, links.get("trials"))
    elif links:
        open_page(links["trials"])


def _tunnel(where: StoreOrClusterOptions, name: str | None, port: int) -> None:
    """The head serves the UI on its own loopback."""
    from raysbr.tracking.browser import open_page
    from raysbr.tracking.store import UI_PORT

    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(
            f"port {port}: {os.strerror(error.errno or 0)}. Give another --port"
        ) from None
    with connected(where, tunnel=(port, UI_PORT)) as head:
        views, screen = head.call("views", name=name, port=port), console()
        ending = "" if views["is_server"] else " Ctrl-C closes the tunnel."
        screen.print(f"MLflow's UI is at {views['address']}.{ending}", soft_wrap=True)
        print_steps(screen, link_steps(views["links"]))
        if views["links"]:
            open_page(views["links"]["trials"])
        while not views["is_server"]:
            time.sleep(TUNNEL_CHECK_SECONDS)
            head.call("places")


def _manifests(name: str, out: str) -> "list[Manifest]":
    """The experiment's, or those of a suite's parts."""
    from raysbr.record.experiment import Experiment, parts_of
    from raysbr.record.folder import Folder

    folder = Folder.at(out)
    return [Experiment.open(folder, each).manifest for each in parts_of(folder, name) or [name]]


def _links(
    store: "Store", parts: "list[Manifest]", where: StoreOptions, address: str
) -> dict[str, str]:
    """Our own store is brought up to date if it lacks the views. Nobody else's is written to."""
    from raysbr.tracking.views import view_links

    name = parts[0].tracked_as
    if store.is_ours and not store.experiment_with_views(name):
        for part in parts:
            # Its driver may be running, and then writes them itself.
            with suppress(InputError, RunError):
                publish_stored(part.name, where, ViewOptions())
    if (experiment_id := store.experiment_with_views(name)) is None:
        return {}
    links = [view_links(part, address, experiment_id) for part in parts]
    return {key: link for each in links for key, link in each.items()}
