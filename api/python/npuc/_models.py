"""Every form in which a model may be given."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from npuc import _native
from npuc._errors import Error, UsageError
from npuc._options import Path
from npuc._paths import is_path, path_text
from npuc._torch import from_torch

if TYPE_CHECKING:
    import onnx
    import torch

    from npuc._quantize import Quantization

Bytes: TypeAlias = bytes | bytearray | memoryview
Model: TypeAlias = "Path | Bytes | onnx.ModelProto | torch.nn.Module | torch.export.ExportedProgram | Quantization"


@dataclass(frozen=True)
class Source:
    native: _native.SourceModel
    path: str | None = None  # of the file that it came from, which no output may replace


def is_instance(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a value cannot be of a class whose module was never imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_module(model: Any) -> bool:
    return is_instance(model, "torch.nn", "Module")


def is_from_torch(model: Any) -> bool:
    if is_path(model):
        return path_text(model).endswith(".pt2")
    return is_module(model) or is_instance(model, "torch.export", "ExportedProgram")


def serialized(proto: Any) -> bytes:
    try:
        return bytes(proto.SerializeToString())
    except Exception as error:  # Protobuf's implementations differ in what they raise
        raise Error(
            f"the model cannot be serialized ({error}); one over 2 GiB must be given as a path, after "
            "onnx.save_model(model, path, save_as_external_data=True)"
        ) from error


def read_source(model: Model, example_inputs: Any = None) -> Source:
    from npuc._quantize import Quantization

    path = os.path.abspath(path_text(model)) if is_path(model) else None
    if is_from_torch(model):
        return Source(_native.SourceModel.read(serialized(from_torch(model, example_inputs))), path)
    if example_inputs is not None:
        raise UsageError("example_inputs is for a torch.nn.Module; input_shapes and dims fix an ONNX model's shapes")
    if isinstance(model, Quantization):
        return Source(model._native.model(), model._source_path)
    if is_path(model):
        return Source(_native.SourceModel.read(path_text(model)), path)
    if isinstance(model, bytes | bytearray | memoryview):
        return Source(_native.SourceModel.read(bytes(model)))
    if is_instance(model, "onnx", "ModelProto"):
        return Source(_native.SourceModel.read(serialized(model)))
    raise UsageError(
        "a model is a path, bytes, an onnx.ModelProto, a torch.nn.Module, an ExportedProgram or a Quantization, "
        f"not {type(model).__name__}"
    )
