"""The options of sweeps, ablations, comparisons and suites. Importing it loads nothing heavy."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field

from raysbr.environment import lasting
from raysbr.execution.resources import Compute
from raysbr.limits import DEFAULT_OBJECTIVE, MILLION, MOST_SEEDS
from raysbr.options.declaration import Option, Options
from raysbr.settings import listed_keys

File: TypeAlias = str | PathLike[str]
SpaceGiven: TypeAlias = File | Mapping[str, Any]  # a YAML file, or what one would hold
KeysGiven: TypeAlias = Annotated[Sequence[str] | str, BeforeValidator(listed_keys)]
DEFAULT_TRIALS, AUTO_MEMBERS, MOST_MEMBERS = 20, 5, 10
METRICS_HELP = "such as recall_at_10, mrr_at_20 or ndcg_at_20"


def _known_objective(name: str) -> str:
    from raysbr.metrics import OBJECTIVES  # Not at the top, since it loads NumPy.

    if name not in OBJECTIVES:
        raise ValueError(f"{name!r} is not one of {', '.join(OBJECTIVES)}")
    return name


def _name_for_the_registry(name: str | None) -> str | None:
    """MLflow would refuse it only after all of the training."""
    if name is not None and not re.fullmatch(r"[^/:@\x00-\x1f]{1,200}", name.strip() and name):
        raise ValueError(f"--register {name!r}: give up to 200 characters, without /, : or @")
    return name


Objective = Annotated[str, AfterValidator(_known_objective)]


class OutOptions(Options):
    out: Annotated[
        File, Option("A folder or s3:// URI for results.", "DIR", variable="RAYSBR_OUT")
    ] = "runs"

    @property
    def results(self) -> str:
        return lasting(fspath(self.out))


class StoreOptions(OutOptions):
    tracking_uri: Annotated[
        str | None,
        Option(
            "MLflow's store. Default: SQLite under --out.", "URI", variable="MLFLOW_TRACKING_URI"
        ),
    ] = None


class ClusterOptions(OutOptions):
    cluster: Annotated[
        File | None,
        Option(
            "Work on the cluster that `ray up` started from this file.",
            "FILE",
            variable="RAYSBR_CLUSTER",
        ),
    ] = None


class StoreOrClusterOptions(ClusterOptions, StoreOptions):
    pass


class ViewOptions(Options):
    cutoffs: Annotated[
        Sequence[int] | str, Option("Also show the test metrics at these cutoffs.", "K,K...")
    ] = ()
    metric: Annotated[
        str | None, Option("Give the verdicts on it, such as recall_at_50.", "METRIC")
    ] = None


class RegistryOptions(Options):
    # Every class has a method `register`, so the field needs another name.
    register_as: Annotated[
        str | None,
        Option("Add the model to MLflow's registry, as a version.", "NAME"),
        AfterValidator(_name_for_the_registry),
    ] = Field(default=None, alias="register")


class RunOptions(Compute, ViewOptions, StoreOrClusterOptions):
    """Where an experiment runs and is stored. None of it decides a result."""

    name: Annotated[
        str | None,
        Option("The experiment's name. Default: from its model, data and settings.", "NAME"),
    ] = None

    @property
    def compute(self) -> Compute:
        return Compute(**{key: getattr(self, key) for key in Compute.model_fields})


class TrainingOptions(Options):
    seed: Annotated[
        int, Option("The seed of training and of the search.", range=(0, 2**31 - 1), identity=True)
    ] = 0
    objective: Annotated[
        Objective,
        Option(f"What is maximised, {METRICS_HELP}.", "METRIC", identity=True, inherited=True),
    ] = DEFAULT_OBJECTIVE
    settings: Annotated[
        Mapping[str, Any], Option("Fix a setting. Repeatable.", flag="--set", inherited=True)
    ] = {}
    epochs: Annotated[
        int | None,
        Option(
            "The most that a trial trains. Default: by the data's size.",
            range=(1, 10_000),
            inherited=True,
        ),
    ] = None


class SpaceOptions(Options):
    space: Annotated[SpaceGiven | None, Option("Replaces the model's own space.", "FILE")] = None
    preset: Annotated[
        str | None, Option("Settings from the space, as the defaults.", "NAME", inherited=True)
    ] = None


class ExperimentOptions(TrainingOptions, RunOptions):
    """What sweeps, ablations and comparisons all take."""


class SweepOptions(RegistryOptions, SpaceOptions, ExperimentOptions):
    trials: Annotated[
        int | None,
        Option(
            f"The number of trials in all. Default: {DEFAULT_TRIALS}.",
            range=(1, MILLION),
            group="budget",
            kept=True,
        ),
    ] = None
    hours: Annotated[
        float | None,
        Option(
            "Start no trial after this long. `auto` ends within it.",
            range=(1e-9, MILLION),
            group="budget",
            kept=True,
        ),
    ] = None
    explore: Annotated[
        KeysGiven | None,
        Option(
            "The keys whose effects it reports, or `none`. Default: the space's.",
            "KEY,KEY",
            kept=True,
        ),
    ] = None
    ensemble: Annotated[
        int | None,
        Option(
            f"End with a mix of up to N trials. For `auto`: {AUTO_MEMBERS}.",
            range=(1, MOST_MEMBERS),
            kept=True,
        ),
    ] = None
    max_latency: Annotated[
        float | None,
        Option(
            "The winner must answer a request in this.", "MS", range=(1e-3, MILLION), identity=True
        ),
    ] = None
    from_sweep: Annotated[
        str | None,
        Option(
            "Inherit its data and flags, and try its best trials.", "SWEEP", "--from", kept=True
        ),
    ] = None
    sampler: Annotated[
        object, Option("A sampler's name, or one of Optuna's samplers.", python_only=True)
    ] = None


class VerdictOptions(Options):
    seeds: Annotated[int, Option("Runs of each variant or winner.", range=(1, MOST_SEEDS))] = 5
    margin: Annotated[
        float | None, Option("An interval inside it is `equivalent`.", "POINTS", range=(1e-6, 100))
    ] = None


class AblationOptions(VerdictOptions, SpaceOptions, ExperimentOptions):
    studies: Annotated[
        Sequence[str],
        Option(
            "A study to run. Repeatable. Default: all but curves, crosses and those on request.",
            "NAME",
            "--study",
        ),
    ] = ()
    cross: Annotated[
        KeysGiven, Option("Train every combination of these keys' values.", "KEY,KEY")
    ] = ()
    from_sweep: Annotated[
        str | None, Option("Take its winner as the base.", "SWEEP", "--from", kept=True)
    ] = None
    tune: Annotated[
        int, Option("Tune each variant by itself.", "TRIALS", range=(0, MILLION), identity=True)
    ] = 0


class ComparisonBudget(VerdictOptions):
    trials: Annotated[int, Option("Trials for each model.", range=(1, MILLION))] = 10


class ComparisonOptions(ComparisonBudget, ExperimentOptions):
    spaces: Annotated[
        Mapping[Any, SpaceGiven | None],
        Option("Replaces that model's space.", "MODEL=FILE", "--space"),
    ] = {}


class SuiteOptions(RunOptions):
    data_root: Annotated[
        File | None, Option("Where the data's paths start. Default: the file's folder.", "DIR")
    ] = None
