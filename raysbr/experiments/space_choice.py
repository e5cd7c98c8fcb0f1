"""The space that a command means: today's for a new experiment, the stored one to continue."""

from dataclasses import dataclass

from raysbr.data.dataset import Dataset
from raysbr.models.registry import model_class
from raysbr.spaces.space import Space, SpaceFile


@dataclass(frozen=True)
class SpaceChoice:
    model: str
    file: SpaceFile
    fixed: set[str]  # the keys of --set and --epochs
    stated: set[str]  # those, and all others that the user gave a value
    from_own_file: bool

    def on(self, dataset: Dataset) -> SpaceFile:
        """With the defaults that follow the data filled in."""
        config = model_class(self.model).Config.parse(self.file.defaults, self.model)
        defaults = config.sized(dataset.training_cases).model_dump()
        return self.file.model_copy(update={"defaults": defaults})

    def as_begun(self, stored: Space, today: SpaceFile) -> SpaceFile:
        """The stored space, except for what the command states. A difference is refused later."""
        defaults = today.defaults | stored.defaults | {k: today.defaults[k] for k in self.stated}
        searched = today if self.from_own_file else stored
        search = {key: each for key, each in searched.search.items() if key not in self.fixed}
        update = {"defaults": defaults, "search": search, "pruning": searched.pruning}
        return today.model_copy(update=update)
