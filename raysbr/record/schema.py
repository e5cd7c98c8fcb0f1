"""What an experiment's folder stores. A change that old folders cannot meet needs a migration."""

import math
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from raysbr.data.dataset import FoldSpec
from raysbr.data.summary import DataSummary
from raysbr.limits import DEFAULT_OBJECTIVE
from raysbr.metrics import Metrics
from raysbr.models.ensemble import Member
from raysbr.spaces.design import Rows
from raysbr.spaces.space import Space
from raysbr.versions import __version__

FORMAT = 3
UNLIMITED = 10**9  # trials, under a budget of hours
AUTO = "auto"
FINALISTS = 3  # of a screened search, among which all of validation chooses
ExperimentKind = Literal["sweep", "ablation", "comparison"]


class Epoch(BaseModel):
    loss: float
    seconds: float  # training steps alone
    cpu_seconds: float  # of those steps, in the first worker
    ended: float
    validation: Metrics | None = None  # under a screen, on its sample
    whole_validation: Metrics | None = None  # under a screen, if the epoch could win
    loss_terms: dict[str, float] = {}  # that the model names, before their weights
    health: dict[str, float] = {}
    other_seconds: float = 0.0  # of setting up and scoring
    latency_ms: float | None = None  # of one request, measured after the first epoch
    choosing_score: float | None = None  # on the sessions that choose an ensemble

    @property
    def cost(self) -> float:
        """Seconds, less those that a busy machine gave to other work."""
        return min(self.seconds, self.cpu_seconds)


def curve_of(epochs: Sequence[Epoch], metric: str) -> list[float]:
    return [epoch.validation[metric] for epoch in epochs if epoch.validation]


def best_epoch_of(curve: Sequence[float]) -> int:
    """The epoch with the highest score, counted from 1. Of equal epochs, the first."""
    return curve.index(max(curve)) + 1


class Screen(BaseModel):
    """Epochs are scored on a sample of validation, and on all of it only where they could win."""

    cases: int  # about
    bar: float  # on the sample, the score that the finalists had reached when the trial began


class Candidate(BaseModel):
    """A trial that may join an ensemble."""

    trial: str
    member: Member
    latency_ms: float
    final_seconds: float  # that its final fits would add


class Pool(BaseModel):
    """What an ensemble is chosen from, and its limits."""

    candidates: list[Candidate]
    rival: Candidate  # the best single trial
    most_members: int
    max_latency_ms: float | None
    most_seconds: float | None  # of final fits


class Choice(BaseModel):
    """An ensemble, and its score beside its rival's on the sessions that were held back."""

    params: dict[str, Any]
    trials: list[str]
    score: float
    rival_score: float
    cases: int

    @property
    def is_one_trial(self) -> bool:
        return len(self.trials) < 2 and not self.params["new_repeats"]


class FitCheck(BaseModel):
    """A saved model's scores on samples of the cases that it was fitted on."""

    shared: Metrics | None  # of validation, which the tested and the delivered model both fit
    newest: Metrics | None = None  # of the delivered model's last period


class Role(StrEnum):
    """What a trial is for. The last three are final fits, whose parent is a search's winner."""

    SEARCH = "search"  # a config, scored on validation
    ENSEMBLE = "ensemble"  # chooses a mix; its parent is the trial with which the search ended
    MEMBER = "member"  # fits a member of the winning ensemble, for a tested or delivered fit
    TESTED = "tested"  # fits the winner on all that precedes a test period, and scores that
    DELIVERED = "delivered"  # fits the winner on all of the log


class Trial(BaseModel):
    """One config, trained on one fold."""

    format: int = FORMAT
    id: str  # names its files, and has no other meaning
    search: str
    experiment: str = Field(default="", exclude=True)  # the name of the folder that holds it
    # Seconds of training after which it saves a checkpoint and answers, even within an epoch.
    pause_after: float = Field(default=math.inf, exclude=True)
    number: int = 0  # its place in the search, or its parent's
    role: Role = Role.SEARCH
    parent: str | None = None
    model: str
    params: dict[str, Any]
    seed: int
    fold: FoldSpec
    objective: str = DEFAULT_OBJECTIVE
    version: str = __version__  # of the raysbr that trained it
    searched: dict[str, Any] = {}  # the params that Optuna chose or could have chosen
    in_design: bool = False  # of its sweep, so it has a seed of its own and is never pruned
    stop_after: int | None = None  # epochs of a final fit
    saves_model: bool = False
    screen: Screen | None = None
    keeps_model: bool = False  # for an ensemble: from its best epoch, or from a member's last
    pool: Pool | None = None  # that an ensemble is chosen from

    status: Literal["running", "completed", "pruned", "failed"] = "running"
    started: float = 0.0
    ended: float | None = None
    epochs: list[Epoch] = []
    test: Metrics | None = None
    fit_check: FitCheck | None = None
    error: str | None = None
    hosts: list[str] = []  # of each rank, as the workers saw it
    devices: list[str] = []  # of each rank
    choice: Choice | None = None
    barred: str | None = None  # why it cannot win

    @property
    def is_final_fit(self) -> bool:
        return self.role not in (Role.SEARCH, Role.ENSEMBLE)

    def take_in(self, progress: "Progress") -> None:
        """Records what a worker answered. Epochs that it trained again stay as they were."""
        if __version__ not in self.version.split(" and "):
            self.version = f"{self.version} and {__version__}" if self.epochs else __version__
        self.epochs = self.epochs + progress.epochs[len(self.epochs) :]
        self.hosts, self.devices = progress.hosts, progress.devices or self.devices
        self.test, self.fit_check, self.error = progress.test, progress.fit_check, progress.error
        if progress.choice:
            self.choice, self.params = progress.choice, progress.choice.params
            self.fold = self.fold.with_threshold(self.params["min_item_count"])

    def curve(self, metric: str) -> list[float]:
        return curve_of(self.epochs, metric)

    def best_epoch(self, objective: str) -> int:
        return best_epoch_of(self.curve(objective))

    def best(self, objective: str) -> Metrics:
        return self.epochs[self.best_epoch(objective) - 1].validation or {}

    def confirmed(self, objective: str) -> Metrics | None:
        """The best epoch's metrics on all of validation, unless a screen left that out."""
        epoch = self.epochs[self.best_epoch(objective) - 1]
        return epoch.whole_validation if self.screen else epoch.validation

    @property
    def health(self) -> dict[str, float]:
        return self.epochs[-1].health if self.epochs else {}

    @property
    def seconds(self) -> float:
        return sum(epoch.cost for epoch in self.epochs)

    @property
    def latency_ms(self) -> float | None:
        return next((epoch.latency_ms for epoch in self.epochs if epoch.latency_ms), None)


class GpuMemory(BaseModel):
    """Shares of a GPU's memory."""

    peak: float  # of the trial's tensors so far, in training or in evaluation
    beside: float  # of all else: the process's own CUDA context, and other processes


class Progress(BaseModel):
    """What a worker answers after an epoch or a pause, and when it takes a trial up."""

    is_greeting: bool = False  # It only tells where the trial runs.
    epochs: list[Epoch] = []
    begun: float = 0.0  # the share of the next epoch that its checkpoint holds
    gpu_memory: GpuMemory | None = None
    done: bool = False
    test: Metrics | None = None
    fit_check: FitCheck | None = None
    hosts: list[str] = []
    devices: list[str] = []
    choice: Choice | None = None
    error: str | None = None
    storage_error: str | None = None


class SearchedModel(BaseModel):
    space: Space
    seconds: float = 1.0  # that a trial is expected to take, until one has run


class SearchPlan(BaseModel):
    """Try up to `trials` configs, then refit and test the winner once for each test seed."""

    id: str
    label: str
    models: dict[str, SearchedModel]  # cheapest first
    trials: int
    seed: int
    validation_fold: FoldSpec
    test_fold: FoldSpec
    test_seeds: list[int]
    windows: int = 1  # `test_fold` is the first
    one_at_a_time: bool = False  # so that its result does not depend on what else runs
    saves_model: bool = False
    delivered_fold: FoldSpec | None = None  # if the model that is served sees more than the tested
    screened_cases: int | None = None  # the size of its trials' sample of validation
    starts: list[dict[str, Any]] = []  # points of the space that are tried after the defaults
    explored: dict[str, list[Any]] = {}  # the keys of its design, with their values
    hours: float | None = None
    hours_cover_finals: bool = False  # or else they only limit when a trial may start
    closed: bool = False  # its hours ran out, so it starts no trial until it is given more
    is_spent: bool = False  # every config of its space was tried before the budget ended
    has_time: bool = True  # of the data
    max_latency_ms: float | None = None
    most_members: int = 1  # of its ensemble
    tried_in: str | None = None  # of a baseline, the search whose first trial of its model it tests

    @property
    def test_folds(self) -> list[FoldSpec]:
        [first] = self.test_fold.scored
        return [FoldSpec.scoring(first + n, self.test_fold.rules) for n in range(self.windows)]

    @property
    def spaces(self) -> dict[str, Space]:
        return {model: each.space for model, each in self.models.items()}

    @property
    def has_several_models(self) -> bool:
        return len(self.models) > 1

    @property
    def model(self) -> str:
        """The search's first model. A study's search, and a baseline's, has no other."""
        return next(iter(self.models))

    @property
    def space(self) -> Space:
        return self.models[self.model].space

    @property
    def final_fits(self) -> int:
        """How many times the winner is fitted again."""
        return len(self.test_seeds) * self.windows + (1 if self.delivered_fold else 0)


def design_rows(plan: SearchPlan, tried: Sequence[Trial]) -> tuple[list[Trial], Rows]:
    """The design's trials that were trained to their end, and their rows."""
    ended = [trial for trial in tried if trial.in_design and trial.status == "completed"]
    rows = [[values.index(t.params[key]) for key, values in plan.explored.items()] for t in ended]
    return ended, np.array(rows, np.intp).reshape(len(ended), len(plan.explored))


class Variant(BaseModel):
    name: str
    searches: list[str]
    applicable: bool = True
    deterministic: bool = False
    values: dict[str, Any] = {}  # of the keys that its study crosses


class Study(BaseModel):
    name: str
    base: Variant | None = None  # a crossed study has none
    variants: list[Variant]
    cross: list[str] = []  # the keys whose values it crosses; a curve has one
    margin: float | None = None  # in points
    extended: bool = False  # after its verdicts were shown


class DataRecord(BaseModel):
    fingerprint: str
    simulated: bool
    domains: list[str]
    options: dict[str, Any]
    summary: DataSummary
    name: str = ""

    @property
    def has_frames(self) -> bool:
        return any(source["format"] == "DataFrame" for source in self.summary["sources"])

    @property
    def options_as_prepared(self) -> dict[str, Any]:
        """The options, with the rule for unknown targets even where that was only a default."""
        if self.summary["rules"]["score_unknown"]:
            return self.options
        return self.options | {"unknown_targets": "drop"}


def model_of(key: str) -> str:
    """A space's key is its model's name, and more where a comparison holds a variant of it."""
    return key.partition(":")[0]


class Manifest(BaseModel):
    format: int = FORMAT
    uid: str
    kind: ExperimentKind
    name: str
    created: float
    commands: list[str]
    options: dict[str, Any]  # those whose declaration asks to be stored
    data: DataRecord
    notes: list[str]
    versions: dict[str, str]
    tracking_uri: str | None  # without credentials; None for the store beside the folder
    suite: str | None = None  # of which it is a part
    spaces: dict[str, Space]  # see `model_of`
    searches: list[SearchPlan]
    baselines: list[SearchPlan] = []  # scored beside a sweep; their runs are not its trials
    studies: list[Study] = []
    code: dict[str, str] = {}  # a digest for each model, under the release `code_version`
    code_version: str = ""
    finished: bool = False

    @property
    def all_searches(self) -> list[SearchPlan]:
        return self.searches + self.baselines

    @property
    def tracked_as(self) -> str:
        """The name of its experiment in MLflow, which a suite's parts share."""
        return self.suite or self.name

    @property
    def seed(self) -> int:
        return int(self.options["seed"])

    @property
    def objective(self) -> str:
        return str(self.options["objective"])

    @property
    def origin(self) -> str | None:
        """The experiment that it started from."""
        return self.options.get("from_sweep")


class Backup(BaseModel):
    """A copy of the manifest and the ended trials, from which a lost file is read."""

    format: int = FORMAT
    manifest: Manifest
    trials: list[Trial]


class RunningTrial(BaseModel):
    trial: str
    nodes: list[str]  # of each rank
    devices: list[str]
    epoch: int  # that it is training, counted from 1
    score: float | None  # its best on validation


class Activity(BaseModel):
    """What a driver is doing, so that others can watch without reading its trials."""

    running: list[RunningTrial] = []
    waits_for: str | None = None  # if it has trials to run, and room for none
    ended: int = 0
    budget: int | None = None  # trials, unless it is in hours
    best: float | None = None  # on validation
    seconds_left: float | None = None


class Spent(BaseModel):
    """What trials have reserved while they ran, under this driver and all earlier ones."""

    core_hours: float = 0.0
    gpu_hours: float = 0.0


class Heartbeat(BaseModel):
    host: str
    pid: int
    time: float
    seconds: float  # spent by this driver and all earlier ones
    active: bool
    spent: Spent = Spent()
    activity: Activity | None = None
    job: str | None = None  # the Ray job that last trained it
