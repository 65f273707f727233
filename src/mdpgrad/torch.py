"""The exact value of a policy, differentiable in PyTorch. It needs the `torch` extra."""

from typing import Any, cast

import torch

from mdpgrad.evaluation.differentiable import check_shape, value_and_gradient
from mdpgrad.model.mdp import MDP

__all__ = ["value"]


class _Value(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, mdp: MDP, probabilities: torch.Tensor) -> torch.Tensor:
        found = value_and_gradient(mdp, probabilities.detach().cpu().double().numpy())
        values, context.gradients = (torch.as_tensor(part).to(probabilities) for part in found)
        return values

    @staticmethod
    def backward(context: Any, *weights: torch.Tensor) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("mdpgrad.torch.value has no second derivative")
        return None, weights[0][..., None, None] * context.gradients


def value(mdp: MDP, probabilities: torch.Tensor) -> torch.Tensor:
    """The mean value, or cost, of an `(S, A)` table of probabilities, or of each in a stack.

    It is found on the CPU in float64, and has exact first derivatives.
    """
    check_shape(mdp, probabilities.shape)
    apply: Any = _Value.apply
    return cast(
        torch.Tensor,
        apply(mdp, probabilities if probabilities.is_floating_point() else probabilities.double()),
    )
