"""Tables as plain text cells, for the terminal and for every export."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from raysbr.redaction import printable
from raysbr.settings import value_text


class Number(str):
    """A cell that we formatted from numbers, as opposed to text that may be a user's."""


class RankedScore(Number):
    """A score that a paper's table sets in bold or underlines, with a mark for its verdict."""

    score: str
    place: int
    mark: str

    @classmethod
    def of(cls, score: str, place: int, mark: str) -> "RankedScore":
        cell = cls(score + mark)
        cell.score, cell.place, cell.mark = score, place, mark
        return cell


@dataclass
class Table:
    key: str
    title: str
    columns: list[str]
    rows: list[list[str]]
    caption: str = ""
    expendable: Sequence[str] = ()  # columns that a narrow terminal leaves out, first ones first
    wide: bool = False  # in a paper, it spans both columns

    def __post_init__(self) -> None:
        """Users' names may hold control codes, which must reach no terminal and no export."""
        self.title, self.caption = printable(self.title), printable(self.caption)
        self.columns = list(map(printable, self.columns))
        self.expendable = list(map(printable, self.expendable))
        self.rows = [
            [cell if isinstance(cell, Number) else printable(cell) for cell in row]
            for row in self.rows
        ]


def percent(value: float | None, sign: str = "") -> Number:
    return Number("" if value is None else f"{100 * value:{sign}.2f}")


def number(value: float | None, form: str = "d") -> Number:
    return Number("" if value is None else format(value, form))


def span(interval: Sequence[float] | None) -> Number:
    return Number(f"[{', '.join(percent(end, '+') for end in interval)}]" if interval else "")


def setting(value: Any) -> str:
    if value is None:
        return ""
    return value_text(value) if isinstance(value, bool | str) else Number(value_text(value))
