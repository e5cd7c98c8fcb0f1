"""The data set that a command's models run on."""

from collections.abc import Sequence

import pandas as pd

from raysbr.data.dataset import Dataset
from raysbr.data.options import DataOptions
from raysbr.data.prepare import Frames, prepare
from raysbr.models.registry import check_domains, model_class
from raysbr.record.folder import local_folder


def load_data(
    models: Sequence[str],
    options: DataOptions,
    out: str,
    frames: Sequence[pd.DataFrame] = (),
    other_frames: Frames | None = None,
) -> tuple[Dataset, DataOptions]:
    """The simulated shop has two domains if a model needs them."""
    needs_two = any(model_class(model).cross_domain for model in models)
    if needs_two and "domains" not in options.shop.model_fields_set:
        options = options.model_copy(
            update={"shop": options.shop.model_copy(update={"domains": 2})}
        )
    dataset = prepare(options, local_folder(out) / "cache", frames, other_frames)
    for model in models:
        check_domains(model, len(dataset.log.domains))
    return dataset, options
