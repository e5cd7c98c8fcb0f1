"""Settings that every experiment has."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field, field_validator

from raysbr.errors import InputError
from raysbr.execution.resources import Compute
from raysbr.metrics import DEFAULT_OBJECTIVE, OBJECTIVES, View
from raysbr.settings import Settings


class RunOptions(Settings):
    name: str | None = None
    out: str = "runs"
    seed: int = Field(default=0, ge=0, lt=2**31)
    objective: str = DEFAULT_OBJECTIVE
    tracking_uri: str | None = None
    compute: Compute = Compute()
    view: View = View()

    @classmethod
    def from_flat(cls, values: Mapping[str, Any]) -> "RunOptions":
        values = dict(values)
        values["view"] = View.parse(values.pop("cutoffs", None), values.pop("metric", None))
        compute = {key: value for key, value in values.items() if key in Compute.model_fields}
        others = {
            key: value for key, value in values.items() if key not in compute and value is not None
        }
        return cls.parse(others | {"compute": Compute.parse(compute, "options")}, "options")

    @field_validator("objective")
    @classmethod
    def _known_metric(cls, objective: str) -> str:
        if objective not in OBJECTIVES:
            raise ValueError(f"{objective!r} is not one of {', '.join(OBJECTIVES)}")
        return objective


def check_registered_name(name: str | None) -> None:
    """Before any training, since MLflow would refuse it only at the end."""
    if name is not None and not re.fullmatch(r"[^/:@\x00-\x1f]{1,200}", name.strip() and name):
        raise InputError(f"--register {name!r}: give up to 200 characters, without /, : or @")
