"""Arrow's columns in the few types that the readers know, and any frame as one of pandas."""

import uuid
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysbr.errors import InputError


@runtime_checkable
class ArrowStream(Protocol):
    """A table of pyarrow, Polars, DuckDB or any other library that offers Arrow's interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def as_frame(table: pd.DataFrame | ArrowStream) -> pd.DataFrame:
    """The columns stay Arrow's, so that whole numbers with gaps lose no digit."""
    if isinstance(table, pd.DataFrame):
        return table
    try:
        whole = pa.RecordBatchReader.from_stream(table).read_all()
    except pa.ArrowException as error:
        raise InputError(f"the {type(table).__name__} cannot be read as a table: {error}") from None
    pairs = zip(whole.column_names, whole.columns, strict=True)
    found = [leaf for pair in pairs for leaf in leaves(*pair)]
    plain = pa.table([column for _, column in found], [name for name, _ in found])
    return plain.to_pandas(types_mapper=pd.ArrowDtype)


def leaves(name: str, column: pa.Array | pa.ChunkedArray) -> list[tuple[str, pa.ChunkedArray]]:
    """A struct is a column for each field, and a list of structs a list for each."""
    column = column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])
    if pa.types.is_struct(column.type):
        fields = zip(column.type, column.flatten(), strict=True)
        return [leaf for field, each in fields for leaf in leaves(f"{name}.{field.name}", each)]
    if not _is_list(column.type) or _is_plain(column.type.value_type):
        return [(name, _plain(column))]
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    ends = pa.array(np.r_[0, lengths.cumsum()], pa.int32())
    missing = column.is_null().combine_chunks()
    return [
        (
            inner,
            pa.chunked_array([pa.ListArray.from_arrays(ends, each.combine_chunks(), mask=missing)]),
        )
        for inner, each in leaves(name, pc.list_flatten(column))
    ]


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType) and not pa.types.is_map(kind)


def _is_plain(kind: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(kind) or kind in (pa.string(), pa.large_string()))


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_string_view(column.type):
        return column.cast(pa.string())
    if pa.types.is_dictionary(column.type) and pa.types.is_string_view(column.type.value_type):
        chunks = [each.dictionary.cast(pa.string()).take(each.indices) for each in column.chunks]
        return pa.chunked_array(chunks, pa.string())
    if column.type == pa.uuid():
        coded = column.cast(pa.binary(16)).combine_chunks().dictionary_encode()
        spelled = [str(uuid.UUID(bytes=each)) for each in coded.dictionary.to_pylist()]
        return pa.chunked_array([pa.array(spelled, pa.string()).take(coded.indices)])
    return column
