"""Turns ONNX and PyTorch models into files for Qualcomm's HTP NPU, quantized and checked in its simulator."""

from npuc._compile import Compilation, CompileReport, DeviceModel, check, compile
from npuc._errors import Error, UsageError
from npuc._estimate import Estimate, NpuCost, estimate
from npuc._native import version as __version__
from npuc._quantize import Quantization, quantize
from npuc._reports import Decision
from npuc._session import NodeArg, Session, Stream, load, load_unchanged
from npuc._torch import from_torch
from npuc._validate import Blame, OutputScore, Validation, validate

__all__ = [
    "Blame",
    "Compilation",
    "CompileReport",
    "Decision",
    "DeviceModel",
    "Error",
    "Estimate",
    "NodeArg",
    "NpuCost",
    "OutputScore",
    "Quantization",
    "Session",
    "Stream",
    "UsageError",
    "Validation",
    "__version__",
    "check",
    "compile",
    "estimate",
    "from_torch",
    "load",
    "load_unchanged",
    "quantize",
    "validate",
]
