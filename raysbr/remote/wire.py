"""Calls and answers between a client and the head, as lines of JSON over one SSH session."""

import json
import os
import sys
import tty
from collections.abc import Callable
from contextlib import closing
from typing import Any

from raysbr.errors import InputError, RunError
from raysbr.redaction import describe, redact
from raysbr.versions import __version__, source_digest

MARK = "raysbr answers: "  # Shells, Ray and users' models print lines of their own.
ON_HEAD = "raysbr.cli.on_head"


def serve(make_head: Callable[[], Any]) -> None:
    """Answers on the head, until the client goes. Its first line has variables to set."""
    if sys.stdin.isatty():
        tty.setraw(sys.stdin)  # Else the terminal would echo each call, and cut long ones.
    _send({"value": {"version": __version__, "source": source_digest()}})
    os.environ.update(json.loads(sys.stdin.readline()))
    try:
        head = make_head()
    except (InputError, RunError) as error:
        _send(_failure(error))
        return
    with closing(head):
        for line in sys.stdin:
            call, arguments = json.loads(line)
            try:
                _send({"value": getattr(head, call)(**arguments)})
            except Exception as error:
                _send(_failure(error))


def value_of(line: str) -> Any:
    """Raises the error that the head answered with, if it did."""
    answer = json.loads(line.removeprefix(MARK))
    if "error" in answer:
        raise (InputError if answer["is_input"] else RunError)(answer["error"])
    return answer["value"]


def _failure(error: Exception) -> dict[str, Any]:
    is_ours = isinstance(error, InputError | RunError)
    message = redact(str(error)) if is_ours else f"the head failed: {describe(error)}"
    return {"error": message, "is_input": isinstance(error, InputError)}


def _send(answer: dict[str, Any]) -> None:
    print(f"\n{MARK}{json.dumps(answer)}", flush=True)
