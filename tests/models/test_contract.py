import json

import pytest

from devtools.processes import ROOT
from raysbr.contract import ModelContract, check_ddp
from raysbr.models.registry import MODELS
from raysbr.record.migrations.format_1 import NEURAL_IN_FORMAT_1

EVERY_MODEL = [*MODELS, f"{ROOT}/examples/sasrec.py:SasRec"]
SLOW = {"cdhrm", "datmdi", "ddghm", "mifn"}


class TestEveryModel(ModelContract):
    test_it_trains_under_ddp = None  # below, in one process group

    @pytest.fixture(
        autouse=True,
        params=[pytest.param(m, marks=pytest.mark.slow) if m in SLOW else m for m in EVERY_MODEL],
        ids=lambda name: name.rpartition(":")[2],
    )
    def _each_model(self, request):
        self.model = request.param
        self.learns_transitions = request.param not in ("pop", "spop", "content")

    @pytest.mark.slow
    def test_it_trains_soundly_on_a_sparse_shop(self):
        super().test_it_trains_soundly_on_a_sparse_shop()


@pytest.mark.slow
def test_srgtm_without_its_safeguards_fails_on_the_sparse_shop(tmp_path):
    (tmp_path / "literal.py").write_text("from raysbr.models.session.srgtm import SrGtm")
    settings = NEURAL_IN_FORMAT_1 | {"scale": 12, "dropout": 0.2}
    (tmp_path / "literal.yaml").write_text(json.dumps({"defaults": settings}))
    contract = ModelContract()
    contract.model = f"{tmp_path}/literal.py:SrGtm"
    with pytest.raises(AssertionError, match=r"Item-KNN's is|gates are stuck"):
        contract.test_it_trains_soundly_on_a_sparse_shop()


@pytest.mark.slow
def test_every_neural_model_trains_under_ddp(tmp_path):
    check_ddp(EVERY_MODEL, tmp_path)


BROKEN = """
import torch
from raysbr.models.session.stamp import Stamp

class Deaf(Stamp):
    def encode(self, batch):
        return super().encode(batch) * 0 + 1
    def scorer(self, domain):
        return lambda batch: torch.zeros(batch.clicks.rows, len(self.catalogues[0]))

class ReadsItsBatch(Stamp):
    def encode(self, batch):
        vectors = super().encode(batch)
        return vectors + vectors.mean(0)

class KeepsUnsavedState(Stamp):
    shift = 0
    def after_step(self):
        self.shift = 0.1
    def encode(self, batch):
        return super().encode(batch) + self.shift
"""


def test_the_contract_refuses_broken_models(tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    contract = ModelContract()
    for name, check in {
        "Deaf": contract.test_it_learns_the_planted_pattern,
        "ReadsItsBatch": contract.test_scores_do_not_depend_on_the_batch,
        "KeepsUnsavedState": lambda: contract.test_save_and_load_give_the_same_scores(tmp_path),
    }.items():
        contract.model = f"{tmp_path}/broken.py:{name}"
        with pytest.raises(AssertionError):
            check()
