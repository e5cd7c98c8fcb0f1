"""Two real gloo workers against one, for every way in which a model looks across its batch."""

import math

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from raysbr.training.devices import Placement
from raysbr.training.evaluation import evaluate
from tests.helpers import TINY, shop_fold, trainer_for

pytestmark = pytest.mark.slow

SAMPLED = {"loss": "sampled", "negatives": 12, "weight_decay": 0.01}
RICH_SHOP = {"items_table": True, "event_types": True}
OFF = {"contrastive": False, "adversarial": False, "attention": False}
CASES = {
    "srgnn": ("srgnn", 1, {"repeat_bonus": True}),
    "srgtm": ("srgtm", 1, {"neighbors": 8, "memory_size": 40}),
    "srgtm-sampled": ("srgtm", 1, SAMPLED | {"dwell": "weight", "fusion": "max"}),
    "srgtm-bare": ("srgtm", 1, {"memory": False, "positions": "none"}),
    "srgtm-per-domain": ("srgtm", 2, {}),
    "dcmi": ("dcmi", 2, {"alpha": 1, "beta": 1, "candidates": 5}),
    "dcmi-sampled": ("dcmi", 2, SAMPLED | {"candidates": 5, "divergence": "literal"}),
    "dcmi-apart": ("dcmi", 2, OFF),
    "dcmi-am": ("dcmi", 2, OFF | {"adversarial": True}),
    "dcmi-cmi": ("dcmi", 2, {"direction": "first"}),
    "dcmi-cmi-pcm": ("dcmi", 2, OFF | {"direction": "second", "attention": True}),
    "srgtm-rich": ("srgtm", 1, SAMPLED),
    "fpmc-rich": ("fpmc", 1, {}),
    "csrm": ("csrm", 1, {"state_dropout": 0, "neighbors": 8, "memory_size": 40}),
    "fpmc": ("fpmc", 1, SAMPLED),
    "sriem": ("sriem", 1, {"blend": 0.2}),
    "dpan4rec": ("dpan4rec", 1, {"state_dropout": 0}),
    "cdhrm": ("cdhrm", 2, {"state_dropout": 0}),
    "datmdi": ("datmdi", 2, SAMPLED),
    "ddghm": ("ddghm", 2, {"mask_rate": 1e-12}),  # each worker draws its own masks
    "mifn": ("mifn", 2, {}),
}
BATCH_SIZES = (33, 1, 24, 3)  # odd sizes, and one that leaves a worker with nothing


def observe(case, placement):
    name, domains, settings = CASES[case]
    fold = shop_fold(**TINY, domains=domains, **RICH_SHOP if case.endswith("rich") else {})
    trainer = trainer_for(name, fold, 0, placement, dropout=0, precision="fp32", **settings)
    seen = {"metrics": evaluate(trainer.model, fold, placement).metrics, "gradients": []}
    for learner in trainer.learners:
        learner.model.train()
        for size in BATCH_SIZES:
            order = np.random.default_rng(size).permutation(learner.rows)[:size]
            learner.backward(
                next(learner.batcher.batches(order, size, placement.rank, placement.workers))
            )
            gradients = {key: p.grad for key, p in learner.model.named_parameters()}
            for key, table in learner.optimizer.by_rows.items():
                if table.row_gradients:
                    gradients[key] = torch.zeros_like(table.weight).index_add(
                        0, *table.row_gradients
                    )
            seen["gradients"].append(
                {key: each.clone() for key, each in gradients.items() if each is not None}
            )
            learner.optimizer.step(0)  # Adam would blow rounding noise up to whole steps
            learner.model.after_step()
    return seen | {"state": trainer.tensors()}


def pauses(placement):
    """Only the first worker's time is up. Returns the pauses' steps, and the weights after them."""
    fold, steps, states = shop_fold(**TINY), [], []
    for seconds in (math.inf, 1000 * placement.rank):
        trainer = trainer_for("stamp", fold, 0, placement, batch_size=4)
        while trainer.train_for(seconds) is None:
            steps.append(trainer.begun.step)
        states.append(trainer.tensors())
    return steps, states


def work(rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    placement = Placement(rank=rank, workers=2)
    seen = {case: observe(case, placement) for case in CASES}
    torch.save(seen | {"pauses": pauses(placement)}, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ddp")
    torch.multiprocessing.spawn(work, (folder,), nprocs=2)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("case", CASES)
def test_two_workers_do_what_one_does(case, ranks):
    alone = observe(case, Placement())
    for rank in ranks:
        assert rank[case]["metrics"] == alone["metrics"]
        assert_close(rank[case]["gradients"], alone["gradients"], rtol=1e-3, atol=5e-5)
        assert_close(rank[case]["state"], alone["state"], rtol=1e-3, atol=5e-5)
    assert_close(ranks[0][case]["state"], ranks[1][case]["state"], rtol=0, atol=0)


def test_workers_pause_together_and_end_as_without_a_pause(ranks):
    (steps, (unbroken, paused)), (others_steps, _) = (rank["pauses"] for rank in ranks)
    assert steps == others_steps and steps[:2] == [16, 32]
    assert_close(paused, unbroken, rtol=0, atol=0)
