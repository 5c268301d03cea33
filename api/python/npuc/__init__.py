"""Turns ONNX and PyTorch models into files for Qualcomm's HTP NPU, quantized and checked in its simulator."""

from npuc._application.application import Application
from npuc._application.report import RegionReport
from npuc._application.save import DeviceFolder
from npuc._compile import Compilation, CompileReport, DeviceModel, check, compile
from npuc._decoder import decoder
from npuc._decoder.result import Decoder, DeviceDecoder
from npuc._delegate import delegate
from npuc._errors import Error, UsageError
from npuc._estimate import Estimate, NpuCost, estimate
from npuc._native import version as __version__
from npuc._quantize import Quantization, quantize
from npuc._reports import Decision
from npuc._session import NodeArg, Session, Stream, load, load_unchanged
from npuc._torch import from_torch
from npuc._validate import Blame, OutputScore, Validation, validate

__all__ = [
    "Application",
    "Blame",
    "Compilation",
    "CompileReport",
    "Decision",
    "Decoder",
    "DeviceDecoder",
    "DeviceFolder",
    "DeviceModel",
    "Error",
    "Estimate",
    "NodeArg",
    "NpuCost",
    "OutputScore",
    "Quantization",
    "RegionReport",
    "Session",
    "Stream",
    "UsageError",
    "Validation",
    "__version__",
    "check",
    "compile",
    "decoder",
    "delegate",
    "estimate",
    "from_torch",
    "load",
    "load_unchanged",
    "quantize",
    "validate",
]
