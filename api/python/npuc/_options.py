"""The keywords that the functions take. docs/commands.md describes each as a flag, and None is its default."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, SupportsFloat, TypeAlias, TypedDict

from numpy.typing import ArrayLike, NDArray

Path: TypeAlias = str | PathLike[str]
Names: TypeAlias = str | Sequence[str]
Arrays: TypeAlias = dict[str, NDArray[Any]]
Precision: TypeAlias = Literal["fp32", "fp16"]

Progress: TypeAlias = Callable[[int, int], object]
"""Gets how many samples are done, and of how many; that is 0 if it is not known."""

Metric: TypeAlias = Callable[[int, Arrays, Arrays], SupportsFloat | None]
"""Scores a sample from its index, the float model's outputs and the quantized model's. None leaves it out."""


class SessionOptions(TypedDict, total=False):
    threads: int
    kernels: str
    precision: Precision
    max_memory: int


class ModelOptions(TypedDict, total=False):
    target: str
    input_shapes: Mapping[str, Sequence[int]]
    dims: Mapping[str, int | Sequence[int]]
    input_values: Mapping[str, ArrayLike]
    cut_from: Names
    cut_to: Names
    max_memory: int


class CompileOptions(ModelOptions, total=False):
    strict: bool
    verify: bool
    keep_io_copies: bool
    quantize_io: bool
    int32_io: bool
    channels_last: Names
    disabled_passes: Names
    dump_ir: Path
    state: Mapping[str, str]
    tune: bool


class DeviceOptions(TypedDict, total=False):
    check_seconds: float
    emit_fault: Path
    emit_unshared: Path
    max_memory: int
    progress: Progress | Literal[False]


class QuantizeOptions(ModelOptions, total=False):
    scheme: str
    ranges: Literal["mse", "minmax", "percentile"]
    percentile: float
    rounding: Literal["gptq", "nearest"]
    bias_correction: bool
    find_state: bool
    trial_progress: Progress
    block_size: int
    layers: Mapping[str, str]
    target_sqnr: float
    state: Mapping[str, str]
    encodings: Path
    verify: bool
    disabled_passes: Names
    dump_ir: Path
    threads: int
    progress: Progress | Literal[False]


class ValidateOptions(ModelOptions, total=False):
    precision: Precision
    state: Mapping[str, str]
    min_sqnr: float | Mapping[str, float]
    ignore: Names
    labels: ArrayLike
    metrics: Mapping[str, Metric]
    threads: int
    progress: Progress | Literal[False]
