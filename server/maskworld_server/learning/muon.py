"""The Muon optimiser, in float32: `torch.optim.Muon` uses bfloat16, which most CPUs emulate."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Muon is SGD with Nesterov momentum, where each matrix's update is roughly orthogonalised."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: defaultdict[torch.Size, list[Tensor]] = defaultdict(list)
            for matrix in group["params"]:
                by_shape[matrix.shape].append(matrix)
            for (rows, columns), matrices in by_shape.items():  # One batch is one set of kernels.
                directions = [self._direction(matrix, group["momentum"]) for matrix in matrices]
                updates = _orthogonalised(torch.stack(directions))
                for matrix, update in zip(matrices, updates, strict=True):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"])
                    matrix.sub_(update, alpha=group["lr"] * max(1, rows / columns) ** 0.5)

    def _direction(self, matrix: Tensor, momentum: float) -> Tensor:
        assert matrix.grad is not None
        if "velocity" not in (state := self.state[matrix]):
            state["velocity"] = torch.zeros_like(matrix)
        return matrix.grad.lerp(state["velocity"].lerp_(matrix.grad, 1 - momentum), momentum)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Run five Newton-Schulz iterations, which push every singular value towards 1."""
    if matrices.size(1) > matrices.size(2):
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices
