"""What an experiment's folder stores. A change that old folders cannot meet needs a migration."""

from typing import Any, Literal

from pydantic import BaseModel

from raysbr.data.dataset import FoldSpec
from raysbr.data.summary import DataSummary
from raysbr.metrics import Metrics
from raysbr.models.ensemble import Member
from raysbr.spaces.space import Space
from raysbr.versions import __version__

FORMAT = 2
UNLIMITED = 10**9  # trials, under a budget of hours
MOST_SEEDS, MOST_MEMBERS = 100, 10
AUTO = "auto"
FINALISTS = 3  # of a screened search, among which all of validation chooses
Kind = Literal["sweep", "ablation", "comparison"]


class Epoch(BaseModel):
    loss: float
    seconds: float  # training steps alone
    cpu_seconds: float  # of those steps, in the first worker
    ended: float
    validation: Metrics | None = None  # under a screen, on its sample
    whole_validation: Metrics | None = None  # under a screen, if the epoch could win
    health: dict[str, float] = {}
    other_seconds: float = 0.0  # of setting up and scoring
    latency_ms: float | None = None  # of one request, measured after the first epoch
    choosing_score: float | None = None  # on the sessions that choose an ensemble

    @property
    def cost(self) -> float:
        """Seconds, less those that a busy machine gave to other work."""
        return min(self.seconds, self.cpu_seconds)


class Screen(BaseModel):
    """Epochs are scored on a sample of validation, and on all of it only where they could win."""

    cases: int  # about
    objective: str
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
    objective: str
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


class Trial(BaseModel):
    """A config trained and scored on validation or, if it `refits` one, trained on more data."""

    format: int = FORMAT
    id: str
    search: str
    model: str
    params: dict[str, Any]
    seed: int
    fold: FoldSpec
    version: str = __version__  # of the raysbr that trained it
    searched: dict[str, Any] = {}  # the params that Optuna chose or could have chosen
    refits: str | None = None
    stop_after: int | None = None  # epochs of a refit
    saves_model: bool = False
    screen: Screen | None = None
    # For an ensemble, its model is kept: from the best epoch by this objective, or a refit's last.
    kept_by: str | None = None
    pool: Pool | None = None  # if it chooses an ensemble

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

    def curve(self, metric: str) -> list[float]:
        return [epoch.validation[metric] for epoch in self.epochs if epoch.validation]

    def best_epoch(self, objective: str) -> int:
        """Counted from 1. Of equal epochs, the first."""
        curve = self.curve(objective)
        return curve.index(max(curve)) + 1

    def best(self, objective: str) -> Metrics:
        return self.epochs[self.best_epoch(objective) - 1].validation or {}

    def confirmed(self, objective: str) -> Metrics | None:
        """Its best epoch on all of validation, unless a screen left that out."""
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


class Progress(BaseModel):
    """What a worker answers after an epoch."""

    epochs: list[Epoch] = []
    done: bool = False
    test: Metrics | None = None
    fit_check: FitCheck | None = None
    hosts: list[str] = []
    devices: list[str] = []
    choice: Choice | None = None
    error: str | None = None
    storage_error: str | None = None


class Contender(BaseModel):
    """One of the models that `auto` searches."""

    space: Space
    seconds: float  # that a trial is expected to take, until one has run


class SearchPlan(BaseModel):
    """Try up to `trials` configs, then refit and test the winner once for each test seed."""

    id: str
    label: str
    model: str
    space: Space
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
    hours: float | None = None
    closed: bool = False  # its hours ran out, so it starts no trial until it is given more
    is_spent: bool = False  # every config of its space was tried before the budget ended
    has_time: bool = True  # of the data
    max_latency_ms: float | None = None
    most_members: int = 1  # of its ensemble
    contenders: dict[str, Contender] = {}  # of `auto`, cheapest first
    tried_in: str | None = None  # of a baseline, the search whose first trial of its model it tests

    @property
    def test_folds(self) -> list[FoldSpec]:
        [first] = self.test_fold.scored
        return [FoldSpec.scoring(first + n, self.test_fold.rules) for n in range(self.windows)]

    @property
    def spaces(self) -> dict[str, Space]:
        return {m: each.space for m, each in self.contenders.items()} or {self.model: self.space}


class Variant(BaseModel):
    name: str
    searches: list[str]
    applicable: bool = True
    deterministic: bool = False
    value: Any = None  # its place on a curve


class Study(BaseModel):
    name: str
    base: Variant | None = None  # a curve has none
    variants: list[Variant]
    curve: str | None = None
    margin: float | None = None  # in points
    extended: bool = False  # after its verdicts were shown


class DataRecord(BaseModel):
    fingerprint: str
    simulated: bool
    domains: list[str]
    options: dict[str, Any]
    summary: DataSummary
    name: str = ""


class Given(BaseModel):
    """What the command chose, as opposed to what it left to the defaults."""

    preset: str | None = None
    settings: dict[str, Any] = {}
    epochs: int | None = None


def model_of(key: str) -> str:
    """A space's key is its model's name, and more where a comparison holds a variant of it."""
    return key.partition(":")[0]


class Manifest(BaseModel):
    format: int = FORMAT
    first_format: int = FORMAT  # the one that it began in
    uid: str
    kind: Kind
    name: str
    created: float
    commands: list[str]
    given: Given
    seed: int
    objective: str
    data: DataRecord
    notes: list[str]
    versions: dict[str, str]
    tracking_uri: str | None  # without credentials; None for the store beside the folder
    suite: str | None = None  # of which it is a part
    spaces: dict[str, Space]  # see `model_of`
    searches: list[SearchPlan]
    baselines: list[SearchPlan] = []  # scored beside a sweep; their runs are not its trials
    origin: str | None = None  # the experiment whose best trials it starts from
    studies: list[Study] = []
    code: dict[str, str] = {}  # a digest for each model, under the release `code_version`
    code_version: str = ""
    # An earlier release's searches, which were begun again so that no verdict mixes releases.
    superseded: list[SearchPlan] = []
    id_suffix: str = ""
    finished: bool = False

    @property
    def all_searches(self) -> list[SearchPlan]:
        return self.searches + self.baselines + self.superseded


class Backup(BaseModel):
    """A copy of the manifest and the ended trials, from which a lost file is read."""

    format: int = FORMAT
    manifest: Manifest
    trials: list[Trial]


class Heartbeat(BaseModel):
    host: str
    pid: int
    time: float
    seconds: float  # spent by this driver and all earlier ones
    active: bool
