"""A result that is a plain dictionary, and that a notebook shows as tables."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

from raysbr.analysis.cells import Table

JsonObject = TypeVar("JsonObject", bound=Mapping[str, Any])


class _Shown(dict[str, Any]):
    tables: Sequence[Table]

    def _repr_html_(self) -> str:
        from raysbr.analysis.report import tables_html

        return tables_html(self.tables, self["notes"])


def shown(result: JsonObject, tables: Sequence[Table]) -> JsonObject:
    displayed = _Shown(result)
    displayed.tables = tables
    return cast(JsonObject, displayed)
