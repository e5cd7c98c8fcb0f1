"""The shape of an experiment's result: what `--json` prints and `result.json` holds."""

from typing import Any, NotRequired, TypedDict

from raysbr.analysis.statistics import Verdict
from raysbr.metrics import Metrics
from raysbr.record.schema import ExperimentKind


class Contrast(TypedDict, total=False):
    """A variant against its study's base."""

    base: str
    base_mean: float | None
    delta: float | None
    interval: list[float] | None
    detectable: float | None
    seeds_needed: int | None  # by a fresh study, if this row is inconclusive
    verdict: Verdict
    note: str | None


class StudyRow(Contrast):
    """A variant's test metrics over seeds, and its cost. A base's row has no contrast."""

    study: str
    variant: str
    data: str
    model: str
    seeds: int
    windows: int
    by_window: list[float]  # the mean over seeds in each
    mean: float | None
    spread: float | None
    test: dict[str, float | None]
    seconds_per_epoch: float | None
    training_seconds: float
    collapsed: int  # seeds whose training collapsed; they stay in the mean
    still_rising: int  # searches whose winner was best in its last epoch


class CurvePoint(TypedDict):
    study: str
    key: str
    value: Any
    seeds: int
    mean: float | None
    spread: float | None


class Effect(TypedDict):
    """How far a key's value lies from the mean. Of an interaction, `value` is a cell's values."""

    value: Any
    delta: float
    interval: list[float] | None


class ValueEffect(Effect):
    trials: int  # of the sweep's design that had the value


class Cell(TypedDict):
    values: dict[str, Any]
    seeds: int
    mean: float | None
    spread: float | None


class Crossed(TypedDict):
    study: str
    keys: list[str]
    cells: list[Cell]  # with the last key changing fastest
    main_effects: dict[str, list[Effect]]
    interaction: list[Effect] | None  # each cell's distance from the sum of the main effects
    sentences: dict[str, str]  # for each key, and for the interaction


class Winner(TypedDict):
    params: dict[str, Any]
    validation: Metrics


class WinningMember(TypedDict):
    trial: str
    model: str
    params: dict[str, Any]
    weight: float


class SweepWinner(Winner):
    trial: str
    epoch: int
    still_rising: bool
    latency_ms: float | None
    members: list[WinningMember]  # of an ensemble, or else the trial itself
    test: Metrics | None  # the mean over windows
    windows: list[Metrics]
    model: str | None  # the delivered model's folder
    tested_model: str | None
    fitted_on: dict[str, str]  # what each of the two has seen


class Scores(TypedDict):
    validation: Metrics | None
    test: NotRequired[Metrics | None]
    windows: NotRequired[list[Metrics]]  # where there are several


class ExperimentResult(TypedDict):
    name: str
    kind: ExperimentKind
    folder: str
    simulated: bool
    fingerprint: str
    leaks: str
    notes: list[str]
    objective: str
    metric: str  # of the rows' means and verdicts
    cutoffs: list[int]
    trials: int
    outcomes: dict[str, int]
    test_scorings: int
    trials_by_version: dict[str, int]

    best: NotRequired[SweepWinner | None]  # of a sweep
    effects: NotRequired[dict[str, list[ValueEffect]]]  # of the explored keys
    effect_sentences: NotRequired[dict[str, str]]
    importance: NotRequired[dict[str, float]]  # only the keys that can be told from chance
    defaults: NotRequired[Scores]
    baselines: NotRequired[dict[str, Scores]]
    rows: NotRequired[list[StudyRow]]  # of an ablation or a comparison
    bases: NotRequired[list[StudyRow]]
    curves: NotRequired[list[CurvePoint]]  # of an ablation
    crossed: NotRequired[list[Crossed]]  # of an ablation, with its curves
    winners: NotRequired[dict[str, Winner]]  # of a comparison

    # Once it is published.
    report: NotRequired[str]
    tracking_uri: NotRequired[str]
    synced: NotRequired[bool]
    links: NotRequired[dict[str, str]]  # to the views `trials` and `charts` in MLflow
    model_uri: NotRequired[str]
    model_version: NotRequired[str]
