"""A data set's summary in the terminal."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from raysbr.data.summary import DataSummary
from raysbr.redaction import printable
from raysbr.report.data_tables import summary_tables


def show_summary(summary: DataSummary, console: Console) -> None:
    for title, rows in summary_tables(summary):
        table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
        table.add_column(style="cyan", no_wrap=True)
        table.add_column(overflow="fold")
        for label, value in rows:
            table.add_row(_literal(label), _literal(value))
        console.print(Text(title, style="bold"), table, "")
    for note in summary["notes"]:
        console.print(_literal(note), style="yellow")


def _literal(text: str) -> Text:
    """Users' text is neither markup nor a terminal's control sequence."""
    return Text(printable(text).replace("\n", " "))
