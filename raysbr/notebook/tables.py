"""A result that is a plain dictionary, and that a notebook shows as tables."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

from raysbr.report.table import Table

JsonObject = TypeVar("JsonObject", bound=Mapping[str, Any])


class _WithTables(dict[str, Any]):
    tables: Sequence[Table]

    def _repr_html_(self) -> str:
        from raysbr.report.page import tables_html

        return tables_html(self.tables, self["notes"])


def with_tables(result: JsonObject, tables: Sequence[Table]) -> JsonObject:
    displayed = _WithTables(result)
    displayed.tables = tables
    return cast(JsonObject, displayed)
