"""Whether each of DCMI's channels is alive, on validation. docs/models.md has the table.

    python -m benchmarks.channels DATA_FOLDER [--sets shop food-kitchen]

Each channel is trained alone, on a simulated shop in which most clicks follow from the other
domain's last one, and on Food-Kitchen.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.public_data import fold_of, food_kitchen
from raysbr.data.batches import Batch
from raysbr.data.dataset import Period
from raysbr.data.options import DataOptions
from raysbr.data.prepare import prepare
from raysbr.data.protocol.folds import Fold
from raysbr.data.shop import Shop
from raysbr.models.cross_domain.dcmi import Dcmi
from raysbr.spaces.files import load_space
from raysbr.training.devices import tune_process
from raysbr.training.evaluation import evaluate
from raysbr.training.trainer import Trainer

CHANNELS = {"CL": "contrastive", "AM": "adversarial", "PCM": "attention"}
SHOP = Shop(domains=2, cross_domain=0.9)
CASES = 512


def without_the_other_domain(fold: Fold) -> Fold:
    streams = [
        replace(stream, start=np.where(fold.scored.domain == domain, stream.start, stream.end))
        for domain, stream in enumerate(fold.scored.streams)
    ]
    return replace(fold, scored=replace(fold.scored, streams=tuple(streams)))


def gnn_gradient(model: Dcmi, batch: Batch) -> Tensor:
    torch.manual_seed(0)
    for tower in model.towers.values():
        tower.head.generator.manual_seed(0)
    weights = [weight for tower in model.towers.values() for weight in tower.gnn.parameters()]
    return torch.cat([each.flatten() for each in torch.autograd.grad(model(batch), weights)])


def auxiliary_gradient(model: Dcmi, batch: Batch) -> float:
    """Its length in the GNNs, over that of the cross-entropy's."""
    config, whole = model.config, gnn_gradient(model.train(), batch)
    model.config = config.model_copy(update={"alpha": 0, "beta": 0})
    main = gnn_gradient(model, batch)
    model.config = config
    return float((whole - main).norm() / main.norm())


@torch.no_grad()
def gates(model: Dcmi, batches: dict[int, Batch]) -> Tensor:
    seen: list[Tensor] = []
    for domain, batch in batches.items():
        probe = model.towers[domain].fusion.probe
        with probe.register_forward_hook(lambda _, __, values: seen.append(values)):
            model.eval().scorer(domain)(batch)
    return torch.cat(seen)


def row(fold: Fold, channel: str | None) -> list[str]:
    switches = {key: key == channel for key in CHANNELS.values()}
    trainer = Trainer("dcmi", Dcmi.Config(**load_space("dcmi", fixed=switches).defaults), fold, 0)
    for _ in range(trainer.epochs):
        trainer.train_epoch()
    model, [learner] = trainer.model, trainer.learners
    scores = [evaluate(model, each).metrics for each in (fold, without_the_other_domain(fold))]
    cells = [f"{100 * each['mrr_at_20']:.2f}" for each in scores]
    rows = np.random.default_rng(0).permutation(learner.rows)[:CASES]
    ratio = auxiliary_gradient(model, next(learner.batcher.batches(rows, CASES)))
    health = trainer.health()
    cells += [f"{ratio:.3f}" if ratio > 0 else "", f"{health['session_length']:.1f}"]
    if not model.config.fuses:
        return [*cells, "", ""]
    own_share = gates(model, learner.sample_batches()).mean()
    return [*cells, f"{own_share:.2f}", f"{health['gate_saturation']:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    sets = ["shop", "food-kitchen"]
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets)
    options = parser.parse_args()
    tune_process(1)
    print("| Data | Channel | MRR@20 | Own domain only | Gradient | Length | Gate | Saturated |")
    for name in options.sets:
        dataset = prepare(DataOptions(shop=SHOP)) if name == "shop" else food_kitchen(options.data)
        fold = fold_of(dataset, Period.VALIDATION)
        for label, channel in {"none": None, **CHANNELS}.items():
            print("|", " | ".join([name, label, *row(fold, channel)]), "|", flush=True)


if __name__ == "__main__":
    main()
