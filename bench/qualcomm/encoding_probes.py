"""Graphs on each side of the rules for types and encodings. A name starts with the rule or repair that it tries."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bench.qualcomm.parts import (
    FLOAT,
    IMAGE,
    QUANTIZED,
    ProbeSet,
    integers,
    norm,
    uniform,
    weight,
    with_range,
)
from tests.acceptance.net import Net, Weight

ENCODING_PROBES = ProbeSet()
vary = ENCODING_PROBES.vary


def product(n: Net, rank: int, transposed: bool = False, scales: str = "", biased: bool = False, **form: Any) -> str:
    """A FullyConnected at rank 0. The weight's scales run along its "output" or "input" channels."""
    inputs_first = transposed or rank == 0
    shape = [*((64, 32) if inputs_first else (32, 64)), *[2] * rank]
    axis = {"": -1, "output": int(inputs_first), "input": int(not inputs_first)}[scales]
    x, w = n.input(2, 64, *[3] * rank), weight(n, shape, axis=axis, **form)
    op_type = ("Gemm" if biased else "MatMul") if rank == 0 else "ConvTranspose" if transposed else "Conv"
    return n.op(op_type, x, w.name, *([n.bias(32, x, w)] if biased else []))


WEIGHTS: dict[str, dict[str, dict[str, Any]]] = {
    "weight-axis": {side: {"dtype": np.int8, "scales": side} for side in ("output", "input")},
    "weight-symmetry": {
        "per_tensor": {"dtype": np.int8, "zero": 20},
        "per_axis": {"dtype": np.int8, "zero": 20, "scales": "output"},
        "unsigned": {"dtype": np.uint8, "zero": 128, "scales": "output"},
    },
    "weight-16-bit": {
        "per_axis": {"dtype": np.int16, "scales": "output"},
        "unsigned": {"dtype": np.uint16, "zero": 32768, "scales": "output"},
        "uneven": {"dtype": np.uint16, "zero": 30000},
    },
    "weight-4-bit": {
        "per_axis": {"dtype": np.int8, "bits": 4, "scales": "output"},
        "unsigned": {"dtype": np.uint8, "bits": 4, "zero": 8, "scales": "output"},
        "uneven": {"dtype": np.uint8, "bits": 4, "zero": 7},
        "per_tensor": {"dtype": np.int8, "bits": 4},
        "unsigned_per_tensor": {"dtype": np.uint8, "bits": 4, "zero": 8},
        "per_axis_with_bias": {"dtype": np.int8, "bits": 4, "scales": "output", "biased": True},
        "per_tensor_with_bias": {"dtype": np.int8, "bits": 4, "biased": True},
    },
    "weight-blocks": {side: {"dtype": np.int8, "bits": 4, "scales": side, "block": 32} for side in ("input", "output")},
}
for rule, forms in WEIGHTS.items():
    for name, rank, transposed in (("linear", 0, False), ("conv", 2, False), ("deconv", 2, True), ("conv3d", 3, False)):
        vary(f"{rule}.{name}", partial(product, rank=rank, transposed=transposed), QUANTIZED, **forms)


def wide_kernel(n: Net, shape: Sequence[int], op_type: str = "Conv", variable: bool = False, **attributes: Any) -> str:
    """The data is all positive, so that the errors of a weight cut to 8 bits add up."""
    x = uniform(n, [2, 8, 12, 40], 1, 3)
    w = with_range(n, n.plain_input(n.random(*shape)), -4, 4) if variable else weight(n, shape, np.int16).name
    return n.op(op_type, x, w, **attributes)


vary(
    "weight-16-bit.kernel",
    wide_kernel,
    ["u16"],
    short={"shape": [4, 8, 8, 8]},
    long={"shape": [4, 8, 9, 19], "pads": [4, 0, 4, 9]},
    strided={"shape": [4, 8, 1, 32], "strides": [1, 4]},
    strided_twice={"shape": [4, 8, 1, 9], "strides": [2, 2]},
    dilated={"shape": [4, 8, 3, 3], "dilations": [2, 3], "pads": [2, 3, 2, 3]},
    depthwise={"shape": [8, 1, 1, 31], "group": 8},
    variable={"shape": [4, 8, 1, 3], "dilations": [1, 2], "variable": True},
    transposed={"shape": [8, 4, 1, 35], "op_type": "ConvTranspose", "strides": [1, 2]},
)


def in_blocks(n: Net, block: int, kernel: Sequence[int] = (), dtype: Any = np.int8, bits: int = 4) -> str:
    zero = 0 if np.iinfo(dtype).min else 2 ** (bits - 1)
    w = weight(n, [32, 96, *kernel], dtype, bits, zero, axis=1, block=block)
    x = n.input(2, 96, *[3] * len(kernel))
    return n.op("Conv", x, w.name) if kernel else n.op("Gemm", x, w.name, transB=1)


vary(
    "weight-blocks",
    in_blocks,
    ["u16"],
    of4={"block": 4},
    of8={"block": 8},
    short_last={"block": 64},
    pointwise={"block": 32, "kernel": [1, 1]},
    uint4={"block": 32, "dtype": np.uint8},
    int8={"block": 32, "bits": 8},
    uint8={"block": 32, "dtype": np.uint8, "bits": 8},
)
vary(
    "weight-4-bit",
    lambda n: n.deconv(n.input(*IMAGE), 4, 1, 2, 1, weight=weight(n, [4, 1, 2, 1], np.int8, bits=4)),
    QUANTIZED,
    one_channel={},
)
vary("linear-input", lambda n: n.qdq(n.raw_linear(n.input(2, 1), 1, 4)), two={})  # The compiler hangs on one row.


def requantized(n: Net, dtype: Any = None) -> str:
    """Two Q/DQ pairs in a row, before an op whose bias depends on the second."""
    x = with_range(n, n.op("Abs", n.input(8, 16)), -7, 2, dtype)
    return with_range(n, n.raw_linear(x, 16, 8), -4, 4, dtype)


vary("convert", requantized, QUANTIZED, same_type={})
vary("convert", requantized, ["u8"], widening={"dtype": np.uint16})
vary(
    "lone-conversion",
    lambda n: n.raw("QuantizeLinear", n.input(4, 8), n.const(0.05), n.const(9, np.uint8)),
    FLOAT,
    alone={},
)
vary(
    "second-operand",
    lambda n, **attributes: n.op("Gemm", n.input(32, 32), n.op("Tanh", n.input(32, 32)), **attributes),
    ["u16"],
    symmetric={},
    transposed={"transB": 1},
)


def biased(n: Net, op_type: str, factor: float = 0) -> str:
    """A bias whose scale is `factor` times the right one, or with no factor one computed at run time."""
    x, w = (n.input(*IMAGE), n.weight(4, 4, 3, 3)) if op_type == "Conv" else (n.input(8, 8), n.weight(8, 4, axis=1))
    bias = n.bias(4, x, Weight("", None if w.scale is None else w.scale * factor)) if factor else n.input(4)
    return n.op(op_type, x, w.name, bias)


def two_widths(n: Net, op_type: str, types: Sequence[Any]) -> str:
    attributes = {"axis": 1} if op_type == "Concat" else {}
    a, b = (with_range(n, n.plain_input(n.random(2, 8, 8)), -4, 4, dtype) for dtype in types[:2])
    return with_range(n, n.raw(op_type, a, b, **attributes), -12, 12, types[2])


U8, U16 = np.uint8, np.uint16
WIDTHS = {"widening": (U8, U8, U16), "narrowing": (U16, U16, U8), "mixed": (U16, U8, U16)}
for op_type in ("Add", "MatMul", "Concat"):
    widths = partial(two_widths, op_type=op_type)
    vary(f"activation-widths.{op_type}", widths, ["u8"], **{side: {"types": t} for side, t in WIDTHS.items()})
vary(
    "activation-type",
    lambda n, dtype: with_range(
        n, n.raw("Abs", with_range(n, n.plain_input(n.random(4, 8)), -4, 4, dtype)), 0, 4, dtype
    ),
    ["u8"],
    int8={"dtype": np.int8},
    int16={"dtype": np.int16},
)
vary(
    "empty-tensor",
    lambda n, size: n.raw("Relu", n.plain_input(n.random(size, 4))),
    FLOAT,
    one={"size": 1},
    none={"size": 0},
)
vary(
    "per-tensor",
    lambda n, axis: n.op("Add", n.input(*IMAGE), weight(n, [12, 16], np.int8, axis=axis).name),
    one={"axis": -1},
    many={"axis": 0},
)
vary(
    "per-tensor.table",
    lambda n, axis: n.op("Gather", weight(n, [10, 8], np.int8, axis=axis).name, integers(n, [2, 5], 10)),
    one={"axis": -1},
    many={"axis": 0},
)
vary("per-tensor.weight_only", partial(product, rank=2, dtype=np.int8), FLOAT, one={}, many={"scales": "output"})
for op_type in ("Conv", "Gemm"):
    vary(f"bias-constant.{op_type}", partial(biased, op_type=op_type), constant={"factor": 1}, variable={})
    vary(f"bias-scale.{op_type}", partial(biased, op_type=op_type), QUANTIZED, coarse={"factor": 4})
    vary(
        f"weight-variable.{op_type}",
        lambda n, op, shape: n.op(op, n.input(*shape), n.input(*shape)),
        both={"op": op_type, "shape": [4] * (4 if op_type == "Conv" else 2)},
    )
vary("matmul-constant", lambda n: n.op("MatMul", n.operand(n.random(5, 8)), n.input(2, 8, 4)), left={})
vary("matmul-constant", lambda n: n.op("MatMul", n.input(2, 5, 8), n.operand(n.random(2, 8, 4))), right={})
vary(
    "matmul-rank",
    lambda n, batch: n.op("MatMul", n.input(2, 3, 2, 3, 4), n.input(*batch, 4, 2)),
    matrix={"batch": []},
    first={"batch": [1, 3, 2]},
    middle={"batch": [2, 1, 2]},
    last={"batch": [2, 3, 1]},
    outer={"batch": [1, 3, 1]},
)
for op_type, size in (("Layer", 16), ("RMS", 16), ("Instance", 4), ("Batch", 4)):
    scaled = partial(norm, op_type=f"{op_type}Normalization", shape=IMAGE, size=size)
    vary(f"norm-scale.{op_type}", scaled, QUANTIZED, **{t: {"dtype": t} for t in ("int8", "int16", "uint16")})
vary(
    "prelu-slope",
    lambda n, shape: n.op("PRelu", n.input(*IMAGE), n.operand(n.random(*shape))),
    last={"shape": [16]},
    channels={"shape": [4, 1, 1]},
    all={"shape": IMAGE},
)


def transposed_prelu(n: Net, shape: Sequence[int]) -> str:
    rank = len(shape)
    x = n.move("Transpose", n.input(*shape), perm=[*range(rank - 2), rank - 1, rank - 2])
    slope = n.operand(n.random(*[1] * (rank - 1), shape[-2]))
    return n.move("Transpose", n.op("PRelu", x, slope), perm=[0, *range(2, rank), 1])


vary("prelu-slope", transposed_prelu, unit_axes={"shape": IMAGE}, unit_axes5={"shape": [1, 6, 6, 3, 5]})


def scaled_sum(n: Net, scale: float) -> str:
    encoding = np.array(scale, np.float32), np.array(100, n.flavour.activations or np.uint8)
    return n.qdq(n.raw("Add", n.input(4, 8), n.input(4, 8)), encoding)


vary("scale", scaled_sum, ["u8"], usual={"scale": 0.05}, negative={"scale": -0.05})
