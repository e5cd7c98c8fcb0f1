"""The base of every typed setting, and errors that name the key at fault."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from raysbr.errors import InputError


class Settings(BaseModel):
    """Values that are frozen, and strict about unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str) -> Self:
        """Validate `values`. `where` opens the message of the InputError."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = "; ".join(cls._describe(problem) for problem in error.errors())
            raise InputError(f"{where}: {problems}") from None

    @classmethod
    def _describe(cls, problem: Mapping[str, Any]) -> str:
        key = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            owner: Any = cls
            for outer in problem["loc"][:-1]:
                owner = getattr(getattr(owner, "model_fields", {}).get(outer), "annotation", None)
            known = getattr(owner, "model_fields", ())
            return f"unknown key {key!r}{suggestion(str(problem['loc'][-1]), known)}"
        message = str(problem["msg"]).removeprefix("Value error, ")
        if problem["type"] in ("missing", "value_error"):
            return f"{key}: {message}" if key else message
        return f"{key}: {message}, not {problem['input']!r:.60}"


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""
