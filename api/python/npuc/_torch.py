"""PyTorch models, by way of PyTorch's own ONNX exporter. Nothing of PyTorch is imported until one is given."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from npuc._errors import require_extra
from npuc._options import Path

if TYPE_CHECKING:
    import onnx
    import torch


def from_torch(
    model: torch.nn.Module | torch.export.ExportedProgram | Path, example_inputs: Any = None
) -> onnx.ModelProto:
    """Exports a module, an ExportedProgram or a .pt2 file, float or quantized with PT2E, as the other functions would.

    `example_inputs` is for a module: a tensor, a tuple of arguments, or a dict of them by name. Nodes and tensors are
    named after the modules that made them, as in "encoder.0.conv/Conv".
    """
    require_extra("torch", "a PyTorch model", "torch", "onnxscript", "onnx")
    from npuc._torch_export import export

    return export(model, example_inputs)
