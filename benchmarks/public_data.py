"""The public data sets, from the folder that docs/speed.md describes."""

from pathlib import Path
from typing import Any

from raysbr.data.dataset import Dataset, FoldSpec, Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.protocol.folds import Fold, make_fold


def ready_made(folder: Path, **options: Any) -> Dataset:
    train, test = (str(next(folder.glob(f"{side}.*"))) for side in ("train", "test"))
    return prepare(DataOptions(data=(train,), test_data=(test,), **options))


def food_kitchen(data: Path, **options: Any) -> Dataset:
    files = (data / "amazon-food-kitchen" / f"{domain}.csv.gz" for domain in ("food", "kitchen"))
    return prepare(DataOptions(data=tuple(map(str, files)), **options))


def fold_of(dataset: Dataset, period: Period = Period.TEST) -> Fold:
    return make_fold(dataset.log, FoldSpec.scoring(period, dataset.rules))
