"""Packed weights make a large model's matrix products faster on a CPU."""

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 64


class _PackedLinear(nn.Module):
    """This layer keeps its weight in oneDNN's layout, which `Linear` rebuilds on every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(
            linear.weight.detach(), _TYPICAL_ROWS
        )
        self._bias = linear.bias

    def forward(self, rows: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(
            rows, self._weight, self._bias, "none", [], ""
        )
        return product


def pack_for_cpu(network: nn.Module) -> None:
    """Pack every linear layer, if torch was built with oneDNN. Only rounding changes."""
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return
    for parent in [module for module in network.modules() if not isinstance(module, nn.Linear)]:
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, _PackedLinear(child))
