"""Opens a page in the user's browser as soon as its server listens: `python -m ... URL`."""

import os
import socket
import sys
import time
import webbrowser
from urllib.parse import urlsplit


def open_page(url: str) -> None:
    os.environ.pop("TERM", None)  # With it, a text browser could take over the terminal.
    webbrowser.open(url)


def open_when_served(url: str) -> None:
    """Gives up when the parent process, which is the server, has ended."""
    address, server = urlsplit(url), os.getppid()
    while os.getppid() == server:
        with socket.socket() as probe:
            if probe.connect_ex((address.hostname, address.port)) == 0:
                open_page(url)
                return
        time.sleep(0.5)


if __name__ == "__main__":
    open_when_served(sys.argv[1])
