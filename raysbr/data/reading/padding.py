"""Lists that were filled up to one length, whose filling is no item."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raysbr.data.reading.columns import without_float_suffix
from raysbr.data.reading.list_cells import lengths_of
from raysbr.errors import InputError

USUAL_PADDING = ("0", "-1", "pad", "<pad>", "[pad]")
FEWEST_SUSPECT_ROWS, SUSPECT_SHARE = 20, 0.1  # that chance does not explain


def is_padding(
    lists: pa.ChunkedArray, given: str | None, where: str
) -> tuple[NDArray[np.bool_], str | None]:
    """Marks the padding among the flattened lists, and names it. `given` is `--padding`.

    Padding is a run of one value at the same end of the lists. Elsewhere that value is an item.
    """
    lengths = lengths_of(lists)
    nothing = np.zeros(lengths.sum(), bool), None
    if (given or "").lower() == "none" or not lengths.sum():
        return nothing
    if given is None and np.ptp(lengths[lengths > 0]):
        return nothing
    ids = pc.utf8_trim_whitespace(without_float_suffix(pc.list_flatten(lists).cast(pa.string())))
    codes, values = pd.factorize(ids.fill_null("").to_pandas())
    lengths = lengths[lengths > 0]
    starts, found = lengths.cumsum() - lengths, []
    for outermost, step in ((starts, 1), (starts + lengths - 1, -1)):
        commonest = np.bincount(codes[outermost]).argmax()
        is_value = codes == (commonest if given is None else values.get_indexer([given])[0])
        is_run = _opening_runs(is_value[::step], lengths[::step])[::step]
        found.append((is_run, is_value, str(values[commonest]) if given is None else given))
    is_run, is_value, value = max(found, key=lambda each: each[0].sum())
    if given is not None:
        return (is_run, value) if is_run.any() else nothing

    runs = np.add.reduceat(is_run.astype(np.int64), starts)
    if not np.ptp(runs):  # Every session may well begin on the same page.
        return nothing
    looks_like_it = value.lower() in USUAL_PADDING and is_run.sum() == is_value.sum()
    if looks_like_it and runs.max() > 1:
        return is_run, value
    suspect = np.count_nonzero(runs > (0 if looks_like_it else 1))
    if suspect >= max(FEWEST_SUSPECT_ROWS, SUSPECT_SHARE * len(runs)):
        raise InputError(
            f"{where}: all lists have {lengths[0]} entries, and {suspect:,} of them seem to be "
            f"filled up with {value!r:.40}. Say --padding {value!r:.40} if it is no item there, "
            "or --padding none."
        )
    return nothing


def _opening_runs(is_value: NDArray[np.bool_], lengths: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Marks the entries that no other value precedes in their list."""
    others = np.r_[0, np.cumsum(~is_value)]
    return np.asarray(others[1:] == np.repeat(others[lengths.cumsum() - lengths], lengths))


def without(lists: pa.ChunkedArray, dropped: NDArray[np.bool_]) -> pa.ChunkedArray:
    """The lists less the entries that `dropped` marks in their flattened form."""
    if not dropped.any():
        return lists
    ends = np.r_[0, np.cumsum(~dropped)][np.r_[0, lengths_of(lists).cumsum()]]
    kept = pc.list_flatten(lists).filter(~dropped).combine_chunks()
    return pa.chunked_array([pa.ListArray.from_arrays(pa.array(ends, pa.int32()), kept)])
