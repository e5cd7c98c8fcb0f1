"""What all plots share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from raysbr.redaction import printable

BLUE, ORANGE, GREY, GREEN, RED = "#0072b2", "#e69f00", "#8a8f98", "#009e73", "#c8431f"


@dataclass(frozen=True)
class Plot:
    key: str
    title: str
    caption: str
    figure: Figure

    def svg(self, stamp: str) -> bytes:
        """The stamp travels with the file, as for simulated data."""
        if stamp:
            self.figure.suptitle(stamp, x=0.99, ha="right", fontsize=8, color=GREY)
        output = io.StringIO()
        self.figure.savefig(output, format="svg", metadata={"Date": None})
        return printable(output.getvalue()).encode()  # XML allows no control codes.


@contextmanager
def style() -> Iterator[None]:
    settings = {
        "text.parse_math": False,  # a $ in a user's name stays a $
        "axes.spines.top": False,
        "axes.spines.right": False,
        "font.size": 9,
        "legend.frameon": False,
        "svg.hashsalt": "raysbr",
    }
    # The warnings are about glyphs that the font lacks.
    with matplotlib.rc_context(settings), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        yield


def new_axes(
    x: str = "", y: str = "", size: tuple[float, float] = (5.2, 3.2)
) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.add_subplot(xlabel=x, ylabel=y)
