"""Muon for hidden weight matrices and AdamW for the rest, and the learning-rate schedules."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from dehaze_cli.training.recipes import Recipe

WARM_UP_STEPS = 40


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al., 2024), scaled to the size of AdamW's.

    torch's own Muon takes no convolution kernels, and always computes in bfloat16.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.92})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if "velocity" not in self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocity = self.state[weight]["velocity"].lerp_(weight.grad, 1 - group["momentum"])
                direction = weight.grad.lerp(velocity, group["momentum"]).movedim(1, -1)
                matrix = _orthogonalise(direction.flatten(1).to(self._dtype))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                update = matrix.reshape(direction.shape).movedim(-1, 1)
                weight.sub_(update, alpha=0.2 * group["lr"] * math.sqrt(max(matrix.shape)))


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near one."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    x: Tensor = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def make_optimisers(network: nn.Module, recipe: Recipe, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "adam":
        return [torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)]
    hidden, rest = list[Tensor](), list[Tensor]()
    for name, parameter in network.named_parameters():
        is_hidden = parameter.ndim > 1 and "stem" not in name and "head" not in name
        (hidden if is_hidden else rest).append(parameter)
    return [
        Muon(hidden, rate, decay, dtype),
        torch.optim.AdamW(rest, rate, betas=(0.9, 0.99), weight_decay=0, fused=True),
    ]


def learning_rate(recipe: Recipe, step: int, progress: float) -> float:
    """The rate at a step that lies `progress` (0 to 1) through the run."""
    match recipe.schedule:
        case "linear":
            return recipe.learning_rate * min(1, (step + 1) / WARM_UP_STEPS) * (1 - progress)
        case "steps":
            return recipe.learning_rate * 0.75 ** math.floor(10 * progress)
    return recipe.learning_rate
