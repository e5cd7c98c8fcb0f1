"""The data set that a command's models run on."""

from collections.abc import Sequence

from raysbr.data.dataset import Dataset
from raysbr.data.options import DataOptions
from raysbr.data.prepare import Frames, prepare
from raysbr.errors import InputError
from raysbr.models.registry import check_domains, model_class
from raysbr.record.folder import local_folder


def load_data(
    models: Sequence[str],
    options: DataOptions,
    out: str,
    frames: Frames | None = None,
) -> tuple[Dataset, DataOptions]:
    """The simulated shop has two domains, or an item table, if a model needs that."""
    needs_two = any(model_class(model).cross_domain for model in models)
    is_simulated = not (options.data or (frames and frames.get("data")))
    if is_simulated and needs_two and "domains" not in options.shop.model_fields_set:
        options = options.model_copy(
            update={"shop": options.shop.model_copy(update={"domains": 2})}
        )
    if any(model_class(model).needs_items for model in models) and is_simulated:
        options = options.model_copy(
            update={"shop": options.shop.model_copy(update={"items_table": True})}
        )
    dataset = prepare(options, local_folder(out) / "cache", other_frames=frames)
    for model in models:
        check_domains(model, len(dataset.log.domains))
        if model_class(model).needs_items and not dataset.log.items:
            raise InputError(f"{model} needs a table of items: give --items")
    return dataset, options
