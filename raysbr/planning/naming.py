"""An experiment's default name, and the command that starts a new experiment from it."""

import re
import shlex
from pathlib import PurePath

from raysbr.data.dataset import Dataset
from raysbr.data.options import DataOptions
from raysbr.models.identity import code_digest
from raysbr.models.registry import short_name
from raysbr.planning.options import AblationOptions, ComparisonOptions, SweepOptions
from raysbr.planning.plan import Plan, digest
from raysbr.planning.request import Request
from raysbr.record.schema import AUTO, model_of
from raysbr.redaction import redact_value

VERBS = {SweepOptions: "sweep", AblationOptions: "ablate", ComparisonOptions: "compare"}


def default_name(request: Request, plan: Plan, dataset: Dataset) -> str:
    """The same command gives the same name, and any other experiment another."""
    options = request.options
    models = "-".join(short_name(model_of(key)) for key in list(plan.spaces)[:3])
    models = AUTO if plan.searches[0].has_several_models else models
    verb = "" if plan.kind == "sweep" else f"{_verb(request)}-"
    spaces = {model: space.model_dump() for model, space in plan.spaces.items()}
    chosen = options.model_dump(mode="json", include=set(options.keys_marked("identity")))
    if isinstance(options, SweepOptions):
        chosen["from"] = options.from_sweep
        chosen["explore"] = sorted(plan.searches[0].explored)
        if not isinstance(options.sampler, str | None):  # A named one is in the spaces.
            chosen["sampler"] = type(options.sampler).__name__
    identity = digest([dataset.fingerprint, spaces, code_digest(), chosen])
    source = data_name(dataset, request.data)[:24]
    return re.sub(r"[^\w]+", "-", f"{verb}{models}-{source}-{identity}")


def data_name(dataset: Dataset, data: DataOptions) -> str:
    source = PurePath(data.data[0]).name.split(".")[0] if data.data else "frame"
    if source in ("train", "events", ""):
        source = PurePath(data.data[0]).parent.name
    return "simulated" if dataset.simulated else source


def way_to_start_anew(request: Request, name: str) -> str:
    """A sentence for one whose experiment `name` cannot be continued."""
    if request.part:
        return "Run the suite again under another --name"
    words = ["raysbr", _verb(request), *(entry.written for entry in request.models)]
    left_out = ["name", "from_sweep"]
    if request.options.cluster:
        left_out += ["out", "address"]  # They are the head's.
    if not isinstance(request.options, ComparisonOptions):
        words += ["--from", name]
    if isinstance(request.options, AblationOptions):
        left_out.append("preset")  # The stored base has it.
    words += [*request.data.as_flags(), *request.options.as_flags(left_out), "--name", f"{name}-2"]
    return f"This starts a new one from it: {shlex.join(map(redact_value, words))}"


def _verb(request: Request) -> str:
    return next(verb for kind, verb in VERBS.items() if isinstance(request.options, kind))
