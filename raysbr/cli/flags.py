"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from raysbr.errors import InputError

if TYPE_CHECKING:
    from raysbr.experiments.options import RunOptions

Model = Annotated[
    str, typer.Argument(help="A name from `raysbr models`, or FILE.py:Class.", show_default=False)
]
Name = Annotated[str, typer.Argument(help="As `raysbr status` lists it.", show_default=False)]
Out = Annotated[
    str,
    typer.Option(metavar="DIR", envvar="RAYSBR_OUT", help="A folder or s3:// URI for results."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Seed = Annotated[
    int, typer.Option(min=0, max=2**31 - 1, help="The seed of training and of the search.")
]
Threads = Annotated[
    int, typer.Option(min=1, help="Threads. More help only wide models, on idle cores.")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"], typer.Option(help="Where to train. auto takes a GPU if it can.")
]
Epochs = Annotated[
    int | None,
    typer.Option(min=1, help="The most that a trial trains. Default: by the data's size."),
]
SpaceFlag = Annotated[
    Path | None, typer.Option("--space", metavar="FILE", help="Replaces the model's own space.")
]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="Settings from the space, as the defaults.")
]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Fix a setting. Repeatable.")
]
TrackingUri = Annotated[
    str | None,
    typer.Option(
        metavar="URI",
        envvar="MLFLOW_TRACKING_URI",
        help="MLflow's store. Default: SQLite under --out.",
    ),
]
Register = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Add the model to MLflow's registry, as a version."),
]
METRICS = "recall, mrr or ndcg, with _at_10 or _at_20."
Objective = Annotated[
    str | None,
    typer.Option(metavar="METRIC", help=f"What is maximised: {METRICS} Default: mrr_at_20."),
]
Cutoffs = Annotated[
    str | None, typer.Option(metavar="K,K...", help="Also show the test metrics at these cutoffs.")
]
Metric = Annotated[
    str | None,
    typer.Option(
        "--metric", metavar="METRIC", help="Give the verdicts on it, such as recall_at_50."
    ),
]


def _compute(text: str, **extra: Any) -> Any:
    return typer.Option(help=text, rich_help_panel="Compute", **extra)


def run_options(
    name: Annotated[
        str | None,
        typer.Option(help="The experiment's name. Default: from its model, data and settings."),
    ] = None,
    out: Out = "runs",
    seed: Seed = 0,
    objective: Objective = None,
    cutoffs: Cutoffs = None,
    metric: Metric = None,
    tracking_uri: TrackingUri = None,
    address: Annotated[
        str | None, _compute("Join a cluster: auto, or HOST:PORT.", envvar="RAY_ADDRESS")
    ] = None,
    workers: Annotated[int, _compute("Spread each trial over this many workers, with DDP.")] = 1,
    cpus_per_trial: Annotated[int, _compute("The CPUs and threads of each worker.")] = 1,
    gpus_per_trial: Annotated[
        float | None, _compute("GPUs of each worker; 0.25 puts four on one. Default: 1 if any.")
    ] = None,
    parallel: Annotated[int | None, _compute("Trials at once. Default: all that fit.")] = None,
) -> "RunOptions":
    values = dict(locals())
    from raysbr.experiments.options import RunOptions

    return RunOptions.from_flat(values)


def with_groups(
    **groups: Callable[..., Any],
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace each named parameter of a command with the flags of the function that builds it."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        flags = {name: inspect.signature(build).parameters for name, build in groups.items()}

        @functools.wraps(command)
        def run(**values: Any) -> None:
            built = {
                name: build(**{key: values.pop(key) for key in flags[name]})
                for name, build in groups.items()
            }
            command(**values, **built)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        every = own + [parameter for group in flags.values() for parameter in group.values()]
        signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in every])
        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return run

    return decorate


def assignments(written: Sequence[str] | None, flag: str = "--set") -> dict[str, str]:
    values = {}
    for assignment in written or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"{flag} takes key=value, not {assignment!r}")
        values[key.strip()] = value.strip()
    return values
