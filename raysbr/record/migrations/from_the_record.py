"""Facts about a sweep's model that earlier releases kept in the sweep's record alone."""

from raysbr.record.schema import Manifest, Trial
from raysbr.record.stored import Json


def missing_from_saved_model(saved: Json, of: Manifest, refit: Trial) -> Json:
    """The fields that a refit needs, and that the saved model lacks."""
    summary, missing = of.data.summary, Json()
    if saved["training_cases"] is None:
        missing["training_cases"] = summary["examples"]["train"]
    if saved["reading"] is None:
        config = saved["config"] | {"min_item_count": refit.fold.rules.min_item_count}
        missing |= {"reading": summary["reading"], "seed": refit.seed, "config": config}
        missing["epochs"] = refit.stop_after
    return missing
