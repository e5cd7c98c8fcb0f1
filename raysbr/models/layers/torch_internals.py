"""Every private part of torch that raysbr calls. pyproject.toml allows only tested versions."""

from collections.abc import Sequence

import torch
from torch import Tensor

BETAS, EPSILON = (0.9, 0.999), 1e-8  # Adam's
# Each takes the gradient of the function's output, and that output.
tanh_backward = torch.ops.aten.tanh_backward
sigmoid_backward = torch.ops.aten.sigmoid_backward


def leaky_relu_backward(grad: Tensor, output: Tensor, slope: float) -> Tensor:
    return torch.ops.aten.leaky_relu_backward(grad, output, slope, True)


def onednn_linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.T` on a CPU, without a gradient."""
    return torch.ops.mkldnn._linear_pointwise(
        inputs.detach(), weight.detach(), None, "none", [], ""
    )


def fused_adam(
    states: Sequence[Sequence[Tensor]], rate: float, weight_decay: float, decoupled: bool
) -> None:
    """One step in place. Each state is a weight, its gradient, both moments and the step count.

    torch.optim would import the compiler, which costs each worker seconds at start-up.
    """
    weights, grads, means, squares, steps = map(list, zip(*states, strict=True))
    torch._foreach_add_(steps, steps[0].new_ones(()), alpha=1)
    (torch._fused_adamw_ if decoupled else torch._fused_adam_)(
        weights, grads, means, squares, [], steps, lr=rate, beta1=BETAS[0], beta2=BETAS[1],
        eps=EPSILON, weight_decay=weight_decay, amsgrad=False, maximize=False,
    )  # fmt: skip
