"""Rows of items that were shown and not clicked, which are no events."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysbr.data.options import DataOptions
from raysbr.data.reading.columns import Columns, is_empty, matches
from raysbr.data.reading.roles import plain
from raysbr.errors import InputError

_WHOLE = r"([.,]0*)?(e[+-]?0+)?"  # as spreadsheets and floats may spell a whole number
NO, YES = rf"(?i)^((0|-1){_WHOLE}|false|no|f|n)$", rf"(?i)^(1{_WHOLE}|true|yes|t|y)$"
COUNT = rf"(?i)^[1-9]\d*{_WHOLE}$"


def only_clicks(columns: Columns, options: DataOptions) -> Columns:
    """The rows that were clicked, with a note on the others."""
    if "clicked" not in columns.values:
        return columns
    text, name = pc.cast(columns.values["clicked"], pa.string()), columns.names["clicked"]
    no, yes, empty = matches(text, NO), matches(text, YES), is_empty(text)
    if options.clicked_column is None:
        if plain(name) == "label":  # It may as well be a category, or mark a purchase.
            if no.any() and (no | yes | empty).all():
                raise InputError(
                    f"{columns.source}: {name} is {text[int(no.argmax())]} in {no.sum():,} of "
                    f"{len(no):,} rows. If those items were shown and not clicked, say "
                    f"--clicked-column {name!r}. If every row is a click, say "
                    "--clicked-column none."
                )
            return columns.without("clicked")
        if not (no | yes).any():  # Its name has another meaning, such as the clicked button.
            return columns.without("clicked")
    yes |= matches(text, COUNT)
    problem = "does not say whether the item was clicked. --clicked-column none ignores the column."
    columns.refuse("clicked", ~(no | yes | (empty & options.skip_incomplete)), problem)
    if not yes.any():
        raise InputError(f"{columns.source}: by {name}, no row is a click")
    if not no.any():
        return columns
    note = (
        f"{np.count_nonzero(no):,} rows of {columns.source} are left out, since by {name} they "
        "were shown and not clicked."
    )
    return replace(columns.keep(~no), notes=(*columns.notes, note))
