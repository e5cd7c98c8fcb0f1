"""Printing. With `--json`, standard output holds one JSON object and nothing else."""

import json
import shlex
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from raysbr.redaction import printable, redact_value

if TYPE_CHECKING:
    from raysbr.planning.options import File
    from raysbr.report.table import Table

PIPED_WIDTH, SUMMARY_WIDTH = 200, 100
NARROWEST = 6  # a column of text, which folds


class _PlainConsole(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


def console(stderr: bool = False) -> Console:
    """Users' text is never read as markup, or as a terminal's control codes."""
    plain: dict[str, Any] = {"stderr": stderr, "markup": False, "highlight": False, "emoji": False}
    terminal = _PlainConsole(**plain)
    return terminal if terminal.is_terminal else _PlainConsole(**plain, width=PIPED_WIDTH)


def summary_console(stderr: bool) -> Console:
    screen = console(stderr)
    screen.width = min(screen.width, SUMMARY_WIDTH)
    return screen


def print_steps(screen: Console, steps: Iterable[tuple[str, object]]) -> None:
    """Links, paths and commands stay on one line, so that they can be copied."""
    for label, text in steps:
        if text:
            screen.print(f"{label + ':':<9}{text}", soft_wrap=True)


def link_steps(links: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name.capitalize(), link) for name, link in links.items()]


def print_json(value: Mapping[str, Any]) -> None:
    print(json.dumps(value, allow_nan=False))


def print_notes(screen: Console, notes: Iterable[str], wrap: bool = False) -> None:
    for note in notes:
        screen.print(f"Note: {note}", style="yellow", soft_wrap=not wrap)


def print_table(screen: Console, table: "Table") -> None:
    from raysbr.report.exports import is_numeric

    cells = {index: [row[index] for row in table.rows] for index in range(len(table.columns))}
    widths = {
        i: max(map(len, [table.columns[i], *each])) + 2 for i, each in cells.items() if any(each)
    }
    for column in table.expendable:
        if sum(widths.values()) > screen.width:
            widths.pop(table.columns.index(column), None)
    shown = RichTable(
        title=table.title,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
        show_edge=False,
    )
    for index in widths:
        numeric = is_numeric(table, index)
        side: Any = "right" if numeric else "left"
        shown.add_column(table.columns[index], justify=side, no_wrap=numeric, overflow="fold")
    for row in table.rows:
        shown.add_row(*(row[index] for index in widths))
    screen.print()
    # A number is never cut, even if its row then runs over.
    least = sum(width if is_numeric(table, index) else NARROWEST for index, width in widths.items())
    if least > screen.width:
        shown.width = sum(widths.values())
    screen.print(shown, crop=False)
    if "Note" in table.columns and (place := table.columns.index("Note")) not in widths:
        for row in table.rows:
            if row[place]:
                screen.print(f"{': '.join(row[:2])}: {row[place]}.")
    if table.caption:
        screen.print(table.caption, style="dim")


def command_line(*words: str, out: str = "runs", cluster: "File | None" = None) -> str:
    places = ["--out", redact_value(out)] if out != "runs" else []
    places += ["--cluster", str(cluster)] if cluster else []
    return shlex.join(["raysbr", *words, *places])
