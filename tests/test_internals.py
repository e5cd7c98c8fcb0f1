"""The private parts of Ray, torch and MLflow that raysbr calls still do what it needs."""

import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from packaging.requirements import Requirement
from packaging.version import Version
from torch.testing import assert_close

from devtools.processes import ROOT, run
from raysbr.models.layers import torch_internals
from raysbr.tracking.store import Store

PRIVATE = re.compile(r"\b(torch|ray|mlflow)(\.\w+)*\._[a-z]|\btorch\.ops\b|\bmlflow\.store\b")


def test_private_calls_stay_in_their_modules():
    files = {f.name for f in (ROOT / "raysbr").rglob("*.py") if PRIVATE.search(f.read_text())}
    assert files == {"torch_internals.py", "ray_internals.py", "mlflow_internals.py"}


@pytest.mark.parametrize("library", ["ray", "torch", "mlflow"])
def test_no_untested_minor_version_is_allowed(library):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [allowed] = [each.specifier for each in map(Requirement, listed) if each.name == library]
    major, minor = Version(metadata.version(library)).release[:2]
    assert [f"{major}.{minor + step}" in allowed for step in (-1, 0, 1)] == [False, True, False]


@pytest.mark.parametrize(
    ("function", "backward"),
    [
        (torch.tanh, torch_internals.tanh_backward),
        (torch.sigmoid, torch_internals.sigmoid_backward),
        (
            F.leaky_relu,
            lambda grad, output: torch_internals.leaky_relu_backward(grad, output, 0.01),
        ),
    ],
)
def test_torchs_backward_kernels(function, backward):
    values, grad = torch.linspace(-2, 2, 8, requires_grad=True), torch.arange(8.0)
    output = function(values)
    assert_close(backward(grad, output.detach()), torch.autograd.grad(output, values, grad)[0])


@pytest.mark.parametrize(("decoupled", "plain"), [(0, torch.optim.Adam), (1, torch.optim.AdamW)])
def test_torchs_fused_adam(decoupled, plain):
    ours, theirs = torch.ones(3), torch.ones(3, requires_grad=True)
    theirs.grad = torch.tensor([-1.0, 0, 2])
    state = [ours, theirs.grad.clone(), torch.zeros(3), torch.zeros(3), torch.zeros(())]
    torch_internals.fused_adam([state], 0.1, 0.5, decoupled)
    plain([theirs], lr=0.1, weight_decay=0.5).step()
    assert_close(ours, theirs.detach())


@pytest.mark.slow
def test_mlflows_new_database_keeps_its_artifacts_beside_it(tmp_path):
    default = Store.choose(None, str(tmp_path)).client().get_experiment("0")
    assert default.artifact_location.startswith((tmp_path / "mlflow" / "artifacts").as_uri())


@pytest.mark.slow
def test_ray_still_reads_the_settings_that_raysbr_gives_it():
    """tests/sweeps/test_network.py checks what they do."""
    import ray

    from raysbr.execution import ray_internals

    source = "".join(file.read_text("utf-8") for file in Path(ray.__file__).parent.rglob("*.py"))
    names = [*ray_internals.TUNE_SETTINGS, *ray_internals.TRAIN_SETTINGS, "AUTOSCALER_EVENTS"]
    assert [name for name in [*names, "ray_bootstrap_config.yaml"] if name not in source] == []


@pytest.mark.slow
def test_the_cuda_command_needs_only_light_packages():
    heavy = "{'ray', 'mlflow', 'optuna', 'numba', 'sklearn', 'matplotlib'} & sys.modules.keys()"
    script = f"import sys, benchmarks.cuda, tests.cuda.test_cuda; print({heavy})"
    assert run(sys.executable, "-c", script, cwd=ROOT).stdout.strip() == "set()"
