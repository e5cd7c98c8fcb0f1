"""The keys that a sweep explores, and the values that its design gives them."""

from collections.abc import Sequence
from typing import Any

from raysbr.errors import InputError
from raysbr.models.registry import model_class
from raysbr.settings import suggestion
from raysbr.spaces.space import SpaceFile

MOST_VALUES = 20  # of an explored key


def explored_values(
    model: str, file: SpaceFile, asked: Sequence[str] | None, has_time: bool
) -> dict[str, list[Any]]:
    """The values of the keys of `--explore`, or else of those in the space's list that can vary."""
    if file.sampler == "grid":
        if asked:
            raise InputError(
                "--explore does not go with the sampler grid. For the effects on a whole grid, "
                f"run `raysbr ablate` with --cross {','.join(asked)}"
            )
        return {}
    explored = {}
    for key in file.explore if asked is None else asked:
        if obstacle := _why_it_cannot_vary(model, file, key, has_time):
            if asked:
                raise InputError(f"--explore: {obstacle}")
            continue
        explored[key] = file.search[key].design_values
    for key, values in explored.items():
        if len(values) > MOST_VALUES:
            raise InputError(
                f"explore: {key} has {len(values)} choices, and the limit is {MOST_VALUES}. "
                "Give it a range, or explore other keys"
            )
        for other in file.search[key].when.keys() & file.search.keys():
            if other in explored or file.search[other].when:
                raise InputError(
                    f"explore: {key} applies only under some values of {other}, so a design cannot "
                    f"vary it freely. Fix {other} with --set, or leave one of them out of --explore"
                )
    return explored


def _why_it_cannot_vary(model: str, file: SpaceFile, key: str, has_time: bool) -> str | None:
    if key not in file.search:
        searched = ", ".join(file.search) or "nothing"
        return (
            f"{key!r} is not searched{suggestion(key, file.search)}. The sweep searches {searched}"
        )
    dimension = file.search[key]
    if len(dimension.design_values) < 2:
        return f"{key} has only one value in the space"
    for other, values in dimension.when.items():
        if other not in file.search and file.defaults[other] not in values:
            return f"{key} does not apply while {other} is {file.defaults[other]}"
    met = {other: values[0] for other, values in dimension.when.items() if other in file.search}
    config = model_class(model).Config.parse(
        file.defaults | met | {key: dimension.design_values[-1]}, model
    )
    return f"{key} has no effect with these settings" if key in config.unused(has_time) else None
