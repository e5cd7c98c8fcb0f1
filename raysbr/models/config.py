"""Settings that every model, and every neural model, has."""

from typing import ClassVar, Literal, Self

from pydantic import Field

from raysbr.settings import Settings

CASES_TO_SEE = 160_000  # by default, in all epochs together
MOST_EPOCHS = 40


class ModelConfig(Settings):
    max_length: int = Field(
        default=20, ge=1, le=1000, description="clicks of an input that are read"
    )

    min_item_count: int = Field(
        default=1, ge=1, description="fitted clicks that put an item in the vocabulary"
    )
    fallback: Literal["session", "popular"] = Field(
        default="session", description="what comes first where the model has nothing to list"
    )

    def unused(self, has_time: bool) -> set[str]:
        """Keys that cannot affect the result, given the other keys and the data."""
        return set()

    def effective(self, has_time: bool) -> Self:
        """The same experiment in one canonical form, so that equal experiments compare equal."""
        fields = type(self).model_fields
        return self.model_copy(update={key: fields[key].default for key in self.unused(has_time)})

    def pinned(self) -> Self:
        """The config with its files fixed by path and content, for workers and for resuming."""
        return self

    def sized(self, cases: int) -> Self:
        """The config with the settings that follow the number of training cases filled in."""
        return self

    def resized(self, cases: int, new_cases: int) -> Self:
        """The config in which what followed `cases` training cases follows `new_cases`."""
        return self

    def notes(self, has_time: bool) -> list[str]:
        """What a reader must know about running this config on such data."""
        return []


class NeuralConfig(ModelConfig):
    fewest_epochs: ClassVar[int] = 4  # by default

    dim: int = Field(default=96, ge=1, le=4096, description="size of item embeddings")
    dropout: float = Field(default=0.2, ge=0, lt=1, description="on item embeddings")
    init_std: float = Field(default=0.1, gt=0, description="of the initial item embeddings")
    width_scaling: bool = Field(
        default=True, description="start and move weights in proportion to their layer's width"
    )
    input_skip: bool = Field(
        default=True, description="add the input's own embeddings to the session vector"
    )
    unit_fusion: bool = Field(default=True, description="fuse and memorise vectors at one length")
    scoring: Literal["dot", "cosine"] = Field(
        default="cosine", description="of session and item vectors"
    )
    scale: float = Field(default=10.0, gt=0, description="multiplies cosine scores")
    repeat_bonus: bool = Field(
        default=True, description="learn a bonus for items already in the input"
    )
    bonus_rate: float = Field(
        default=0.15, gt=0, description="the bonus's share of the learning rate"
    )
    features: bool = Field(default=True, description="read the item table, if there is one")
    without_columns: str = Field(default="", description="of the item table, separated by commas")
    shuffled_features: bool = Field(
        default=False, description="a control: each item gets another's"
    )
    event_types: bool = Field(
        default=True, description="embed each input event's type, if the log has types"
    )
    other_events: float = Field(
        default=0.25,
        ge=0,
        le=1,
        description="weight in training of targets that are not the --target-event",
    )
    blend: float = Field(default=0.0, ge=0, description="weight of STAN's votes in the scores")
    new_repeats: float = Field(
        default=0.0, ge=0, description="odds that a last click on an unknown item comes again"
    )
    loss: Literal["full", "sampled"] = Field(
        default="sampled", description="softmax over all or some items"
    )
    negatives: int = Field(
        default=2048, ge=1, description="items drawn per step by the sampled loss"
    )
    label_smoothing: float = Field(
        default=0.0, ge=0, lt=1, description="share spread over all items"
    )
    precision: Literal["auto", "fp32", "bf16"] = Field(
        default="auto", description="of the larger matrix products in training"
    )
    epochs: int = Field(
        default=0, ge=0, le=10_000, description="the most that a trial trains; 0 follows the data"
    )
    patience: int = Field(
        default=0, ge=0, description="epochs without a new best before it stops; 0 is no limit"
    )
    batch_size: int = Field(default=256, ge=1, description="cases per step, over all workers")
    recency: float = Field(
        default=0.0, ge=0, le=20, description="log of how much more often the newest case is drawn"
    )
    optimizer: Literal["adam", "adamw"] = Field(
        default="adam", description="L2 or decoupled weight decay"
    )
    learning_rate: float = Field(default=0.01, gt=0, description="the schedule's peak")
    weight_decay: float = Field(default=0.0, ge=0, description="on all weights")
    schedule: Literal["one_cycle", "step", "constant"] = Field(
        default="one_cycle", description="of the learning rate"
    )
    decay_factor: float = Field(default=0.1, gt=0, le=1, description="of the step schedule")
    decay_every: int = Field(
        default=3, ge=1, description="epochs between the step schedule's decays"
    )

    @property
    def fuses(self) -> bool:
        """Whether the model joins its session vector with others."""
        return False

    @property
    def left_out_columns(self) -> list[str]:
        return [name.strip() for name in self.without_columns.split(",") if name.strip()]

    def sized(self, cases: int) -> Self:
        if self.epochs:
            return self
        epochs = self._epochs_for(cases)
        patience = self.patience or max(epochs // 3, 3)
        return self.model_copy(update={"epochs": epochs, "patience": patience})

    def resized(self, cases: int, new_cases: int) -> Self:
        # `sized` always leaves a patience, and epochs that were given come without one.
        if not self.patience or self.epochs != self._epochs_for(cases):
            return self
        return self.model_copy(update={"epochs": self._epochs_for(new_cases)})

    def _epochs_for(self, cases: int) -> int:
        return min(max(-(-CASES_TO_SEE // max(cases, 1)), self.fewest_epochs), MOST_EPOCHS)

    def unused(self, has_time: bool) -> set[str]:
        unused = super().unused(has_time)
        if not self.fuses:
            unused |= {"unit_fusion"}
        if not self.features:
            unused |= {"without_columns", "shuffled_features"}
        if self.fallback != "session":
            unused |= {"new_repeats"}
        if not self.repeat_bonus:
            unused |= {"bonus_rate"}
        if self.scoring == "dot":
            unused |= {"scale"}
        if self.loss == "full":
            unused |= {"negatives"}
        if self.schedule != "step":
            unused |= {"decay_factor", "decay_every"}
        return unused
