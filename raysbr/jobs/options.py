"""The options of the commands that work in one process. Importing it loads nothing heavy."""

from typing import Annotated, Literal

from raysbr.options.declaration import Option, Options
from raysbr.planning.options import (
    METRICS_HELP,
    Objective,
    OutOptions,
    RegistryOptions,
    SpaceOptions,
    StoreOptions,
    TrainingOptions,
)

Device = Annotated[
    Literal["auto", "cpu", "cuda"], Option("Where to train. auto takes a GPU if it can.")
]


class ProcessOptions(Options):
    threads: Annotated[
        int, Option("Threads. More help only wide models, on idle cores.", range=(1, 4096))
    ] = 1
    device: Device = "auto"


class TrainOptions(OutOptions, ProcessOptions, SpaceOptions, TrainingOptions):
    final: Annotated[bool, Option("Fit train plus validation, and score the test set.")] = False


class LaterLogOptions(Options):
    fresh_reading: Annotated[bool, Option("Forget how the model's own log was read.")] = False


class TrustOptions(OutOptions):
    trust_code: Annotated[bool, Option("Run the Python code stored with a user's own model.")] = (
        False
    )


class LoadOptions(TrustOptions):
    tested: Annotated[bool, Option("The model that was scored on the test set.")] = False


class EvaluateOptions(LaterLogOptions):
    objective: Annotated[
        Objective | None, Option(f"The verdicts' metric, {METRICS_HELP}.", "METRIC")
    ] = None


class RefitOptions(StoreOptions, TrustOptions, ProcessOptions, LaterLogOptions, RegistryOptions):
    name: Annotated[str, Option("The new model's name.", "NAME")]
    allow_less_data: Annotated[
        bool, Option("Fit a log that is far smaller than the source's, or older.")
    ] = False
