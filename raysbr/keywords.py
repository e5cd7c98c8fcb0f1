"""A Python call refuses an unknown keyword with the nearest name, or with its right place."""

import functools
import inspect
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from raysbr.data.options import DataOptions
from raysbr.errors import InputError
from raysbr.models.config import NeuralConfig
from raysbr.settings import suggestion

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def checks_keywords(call: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    known = inspect.signature(call).parameters

    @functools.wraps(call)
    def checked(*values: Arguments.args, **named: Arguments.kwargs) -> Returned:
        for key in named.keys() - known.keys():
            hint = suggestion(key, known)
            if "gpu" in key and "device" in known:
                hint = ". For a GPU, give device='cuda'"
            for group, kind in (("settings", NeuralConfig), ("data_options", DataOptions)):
                if group in known and key in kind.model_fields:
                    hint = f". Give {group}={{{key!r}: ...}}"
            raise InputError(f"{call.__name__} takes no {key!r}{hint}")
        return call(*values, **named)

    return checked
