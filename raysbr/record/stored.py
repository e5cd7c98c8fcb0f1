"""Reads a stored JSON file, with a clear error if it is damaged or from a later release."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel

from raysbr.errors import DamagedError, InputError

Stored = TypeVar("Stored", bound=BaseModel)
Json = dict[str, Any]
Migration = Callable[[Json], Json]


def parse_stored(
    content: bytes, kind: type[Stored], where: str, migrations: Sequence[Migration] = ()
) -> Stored:
    """`migrations` take format 1 to 2, then 2 to 3. A file that states no format has format 1."""
    newest = kind.model_fields["format"].default if "format" in kind.model_fields else 1
    try:
        stored = json.loads(content)
        version = stored.get("format", 1)
        for migrate in migrations[max(version - 1, 0) :]:
            stored = migrate(stored) | {"format": newest}
        if version <= newest:
            return kind.model_validate(stored)
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
        raise DamagedError(f"{where} is damaged: {str(error).splitlines()[0]}") from None
    raise InputError(
        f"{where} has format {version}, and this raysbr reads up to {newest}. Upgrade raysbr"
    )
