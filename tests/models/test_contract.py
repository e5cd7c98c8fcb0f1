import pytest

from devtools.processes import ROOT
from raysbr.contract import ModelContract, check_ddp
from raysbr.models.registry import MODELS

EVERY_MODEL = [*MODELS, f"{ROOT}/examples/sasrec.py:SasRec"]
SLOW = {"cdhrm", "datmdi", "ddghm", "mifn"}


class TestEveryModel(ModelContract):
    test_it_trains_under_ddp = None  # below, in one process group

    @pytest.fixture(
        autouse=True,
        params=[pytest.param(m, marks=[pytest.mark.slow] * (m in SLOW)) for m in EVERY_MODEL],
        ids=lambda name: name.rpartition(":")[2],
    )
    def _each_model(self, request):
        self.model = request.param
        self.learns_transitions = request.param not in ("pop", "spop")


@pytest.mark.slow
def test_every_neural_model_trains_under_ddp(tmp_path):
    check_ddp(EVERY_MODEL, tmp_path)


def test_the_example_is_short():
    assert len((ROOT / "examples/sasrec.py").read_text().splitlines()) < 60
