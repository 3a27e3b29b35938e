"""Muon for hidden weight matrices and AdamW for the rest, and the learning-rate schedules."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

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
            rate, momentum = group["lr"], group["momentum"]
            kept = 1 - rate * group["weight_decay"]
            for weights in _of_like_shape(weight for weight in group["params"] if weight.grad is not None):
                directions = [_as_matrix(self._direction(weight, momentum)) for weight in weights]
                # Rows of zeros change nothing in the others.
                updates = _orthogonalise(pad_sequence(directions, batch_first=True).to(self._dtype))
                for matrix, update in zip(map(_as_matrix, weights), updates, strict=True):
                    matrix.mul_(kept).sub_(update[: len(matrix)], alpha=0.2 * rate * len(matrix) ** 0.5)

    def _direction(self, weight: Tensor, momentum: float) -> Tensor:
        assert weight.grad is not None
        if "velocity" not in self.state[weight]:
            self.state[weight]["velocity"] = torch.zeros_like(weight)
        velocity: Tensor = self.state[weight]["velocity"].lerp_(weight.grad, 1 - momentum)
        return velocity.lerp(weight.grad, 1 - momentum)


def _as_matrix(weight: Tensor) -> Tensor:
    """A view of a channels-last weight that has at least as many rows as columns."""
    matrix = weight.movedim(1, -1).view(len(weight), -1)
    return matrix if matrix.shape[0] > matrix.shape[1] else matrix.T


def _of_like_shape(weights: Iterable[Tensor]) -> Iterable[list[Tensor]]:
    """Groups to compute as one batch each. One by one, they would take a GPU thousands of launches."""
    groups = defaultdict(list)
    for weight in weights:
        rows, columns = _as_matrix(weight).shape
        groups[rows.bit_length(), columns].append(weight)
    return groups.values()


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value of a batch of tall matrices near one."""
    x: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x.mT @ x
        x = torch.baddbmm(x, x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), beta=3.4445)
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
