"""The space that a command means: today's for a new experiment, the stored one to continue."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from raysbr.data.dataset import Dataset
from raysbr.errors import InputError
from raysbr.models.config import ModelConfig, NeuralConfig
from raysbr.models.registry import model_class
from raysbr.planning.data_keys import check_columns, idle_keys, searched_keys, studies_of
from raysbr.planning.options import SpaceGiven
from raysbr.spaces.files import load_space, stated_keys, stated_sections
from raysbr.spaces.space import Space, SpaceFile

DEMONSTRATION_EPOCHS = 6  # on the simulated shop: enough to converge, and still quick


@dataclass(frozen=True)
class SpaceChoice:
    model: str
    file: SpaceFile
    fixed: set[str]  # the keys of --set and --epochs
    stated: set[str]  # those, and all others that the user gave a value
    of_preset: set[str]
    from_own_file: bool
    sections: set[str]  # that the user's own file has
    epochs: int | None

    @classmethod
    def read(
        cls,
        model: str,
        given: SpaceGiven | None = None,
        preset: str | None = None,
        settings: Mapping[str, Any] | None = None,
        epochs: int | None = None,
        base: Mapping[str, Any] | None = None,
    ) -> Self:
        source = given if given is None or isinstance(given, Mapping) else Path(given)
        file = load_space(model, source, preset, settings, epochs, base)
        fixed = {*(settings or ()), *(["epochs"] if epochs else [])} & file.defaults.keys()
        stated = {*fixed, *(base or ()), *stated_keys(source or {}, preset)}
        return cls(
            model,
            file,
            fixed,
            stated,
            set(file.presets.get(preset or "", ())),
            source is not None,
            stated_sections(source or {}),
            epochs,
        )

    def config_on(self, dataset: Dataset) -> ModelConfig:
        return model_class(self.model).Config.parse(self.on(dataset).defaults, self.model)

    def on(self, dataset: Dataset) -> SpaceFile:
        """The space on this data, whose size fills in defaults and which may fix the threshold."""
        file, threshold = self.file, dataset.fixed_threshold
        if threshold is not None:
            if "min_item_count" in self.fixed and file.defaults["min_item_count"] != threshold:
                raise InputError(
                    f"the data's options fix min_item_count at {threshold}, so --set cannot change "
                    "it. Give --min-item-count"
                )
            fixed = file.fixing({"min_item_count": threshold})
            file = file.model_copy(update={"defaults": fixed.defaults, "search": fixed.search})
        defaults = model_class(self.model).Config.parse(file.defaults, self.model)
        if isinstance(defaults, NeuralConfig):
            check_columns(file.defaults, dataset)
            if dataset.simulated and not defaults.epochs:
                defaults = defaults.model_copy(update={"epochs": DEMONSTRATION_EPOCHS})
            added = {k: each for k, each in searched_keys(dataset).items() if k not in self.fixed}
            search = added | file.search if file.search and not self.from_own_file else file.search
            ablations = file.ablations | {
                k: v for k, v in studies_of(dataset).items() if k not in file.ablations
            }
            file = file.model_copy(update={"search": search, "ablations": ablations})
        return file.model_copy(
            update={"defaults": defaults.sized(dataset.training_cases).model_dump()}
        )

    def as_begun(
        self, stored: Space, explored: list[str], today: SpaceFile, has_new_preset: bool
    ) -> SpaceFile:
        """The stored space, except for what the command states. A difference is refused later."""
        stated = self.stated | self.of_preset if has_new_preset else self.stated
        defaults = today.defaults | stored.defaults | {key: today.defaults[key] for key in stated}
        searched = today if self.from_own_file else stored
        search = {key: each for key, each in searched.search.items() if key not in self.fixed}
        method = {key: getattr(searched, key) for key in ("starts", "sampler")}
        method["pruning"] = today.pruning if "pruning" in self.sections else stored.pruning
        method["explore"] = today.explore if "explore" in self.sections else explored
        return today.model_copy(update={"defaults": defaults, "search": search, **method})


def idle_notes(
    spaces: Sequence[tuple[str, Space]],
    settings: Collection[str],
    epochs: int | None,
    dataset: Dataset,
) -> list[str]:
    """A note on each of `--set` and `--epochs` that changes no config of these models' spaces."""
    used: set[str] = set()
    for model, space in spaces:
        changes = [{key: v} for key, each in space.search.items() for v in each.choices or ()]
        for change in [{}, *changes]:
            config = model_class(model).Config.parse(space.defaults | change, model)
            used |= (
                space.defaults.keys()
                - config.unused(dataset.log.time is not None)
                - idle_keys(dataset)
            )
    idle = [f"--set {key}" for key in settings if key not in used]
    if epochs and "epochs" not in used:
        idle.append("--epochs")
    return [f"{flag} has no effect with this model, these settings and this data." for flag in idle]
