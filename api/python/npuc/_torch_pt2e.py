"""PT2E's quantize and dequantize ops as ONNX's.

PT2E says how wide a value is by `quant_min` and `quant_max`, and keeps 16 bits in an int32 and 4 in an int8. The
exporter's own translations go by the container alone, so they lose a narrower range and cannot write 16 bits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.ao.quantization.fx._decomposed  # defines the ops, which loading a .pt2 needs too
from onnxscript import ir
from onnxscript import opset21 as op
from onnxscript.onnx_types import TensorType

from npuc._errors import Error

RANGES = {
    ir.DataType.INT4: (-8, 7),
    ir.DataType.UINT4: (0, 15),
    ir.DataType.INT8: (-128, 127),
    ir.DataType.UINT8: (0, 255),
    ir.DataType.INT16: (-32768, 32767),
    ir.DataType.UINT16: (0, 65535),
    ir.DataType.INT32: (-(2**31), 2**31 - 1),
}


def narrowest_type(low: int, high: int, least_bits: int) -> ir.DataType:
    for dtype, (least, most) in RANGES.items():
        if dtype.bitwidth >= least_bits and (least < 0) == (low < 0) and least <= low and high <= most:
            return dtype
    return ir.DataType.INT32


def marked(value: Any) -> Any:
    value.producer().metadata_props["npuc.pt2e"] = "1"
    return value


def constant(value: float, dtype: ir.DataType) -> Any:
    return marked(op.Constant(value=ir.tensor(np.array(value).astype(dtype.numpy()), dtype)))


def cast(value: Any, dtype: ir.DataType) -> Any:
    if value.dtype != dtype:
        value = marked(op.Cast(value, to=dtype))
        value.dtype = dtype
    return value


def clip(value: Any, low: float, high: float, dtype: ir.DataType) -> Any:
    value = marked(op.Clip(cast(value, dtype), constant(low, dtype), constant(high, dtype)))
    value.dtype = dtype
    return value


def quantize(x: Any, scale: Any, zero_point: Any, dtype: ir.DataType, axis: int | None = None) -> Any:
    if dtype == ir.DataType.INT32:
        raise Error("ONNX cannot quantize to 32 bits; let convert_pt2e fold the biases, as it does by default")
    stored = marked(op.QuantizeLinear(x, scale, zero_point, **({} if axis is None else {"axis": axis})))
    stored.dtype = dtype
    return stored


def stored_type(x: Any, low: int, high: int) -> ir.DataType:
    """Only a weight, which no node computes, may have 4 bits."""
    return narrowest_type(low, high, 4 if x.producer() is None else 8)


def as_result(value: Any, out_dtype: int | None) -> Any:
    value.dtype = ir.DataType.FLOAT
    return marked(value) if out_dtype in (-1, None) else cast(marked(value), ir.DataType(out_dtype))


def quantize_per_tensor(
    input: TensorType, scale: float, zero_point: int, quant_min: int, quant_max: int, dtype: int
) -> TensorType:
    # PyTorch lets the zero point lie outside the range, and ONNX stores it in the type of the values.
    stored = narrowest_type(min(quant_min, zero_point), max(quant_max, zero_point), 8)
    x = cast(input, ir.DataType.FLOAT)
    if (quant_min, quant_max) != RANGES[stored]:
        x = clip(x, (quant_min - zero_point) * scale, (quant_max - zero_point) * scale, ir.DataType.FLOAT)
    return quantize(x, constant(scale, ir.DataType.FLOAT), constant(zero_point, stored), stored)


def dequantize_per_tensor(
    input: TensorType, scale: float, zero_point: int, quant_min: int, quant_max: int, dtype: int, out_dtype: int = -1
) -> TensorType:
    stored = stored_type(input, min(quant_min, zero_point), max(quant_max, zero_point))
    real = op.DequantizeLinear(cast(input, stored), constant(scale, ir.DataType.FLOAT), constant(zero_point, stored))
    return as_result(real, out_dtype)


def quantize_per_channel(
    input: TensorType,
    scales: TensorType,
    zero_points: TensorType,
    axis: int,
    quant_min: int,
    quant_max: int,
    dtype: int,
) -> TensorType:
    stored = narrowest_type(quant_min, quant_max, 8)
    x = quantize(
        cast(input, ir.DataType.FLOAT), cast(scales, ir.DataType.FLOAT), cast(zero_points, stored), stored, axis
    )
    if (quant_min, quant_max) == RANGES[stored]:
        return x
    return cast(clip(x, quant_min, quant_max, ir.DataType.INT32), stored)


def dequantize_per_channel(
    input: TensorType,
    scales: TensorType,
    zero_points: TensorType | None,
    axis: int,
    quant_min: int,
    quant_max: int,
    dtype: int,
    out_dtype: int = -1,
) -> TensorType:
    stored = stored_type(input, quant_min, quant_max)
    zeros = None if zero_points is None else cast(zero_points, stored)
    real = op.DequantizeLinear(cast(input, stored), cast(scales, ir.DataType.FLOAT), zeros, axis=axis)
    return as_result(real, out_dtype)


def translations() -> dict[Callable[..., Any], Callable[..., Any]]:
    functions = (quantize_per_tensor, dequantize_per_tensor, quantize_per_channel, dequantize_per_channel)
    return {getattr(torch.ops.quantized_decomposed, each.__name__).default: each for each in functions}


def store_cast_constants(model: ir.Model) -> None:
    """Stores each weight, scale and zero point in the type that it was cast to, as Q/DQ ONNX is expected to."""
    graph = model.graph
    for node in list(graph):
        source = node.inputs[0] if node.op_type == "Cast" and node.metadata_props.get("npuc.pt2e") else None
        if source is None or source.const_value is None:
            continue
        dtype, values = node.outputs[0].dtype, source.const_value.numpy()
        stored = values.astype(dtype.numpy())
        if dtype in RANGES and not np.array_equal(stored.astype(np.int64), values):
            raise Error(f"{source.name!r} has values outside the quant_min and quant_max of the op that reads it")
        name = f"{source.name}/{dtype.name.lower()}"
        if name not in graph.initializers:
            tensor = ir.tensor(stored, dtype)
            graph.register_initializer(
                ir.Value(name=name, type=ir.TensorType(dtype), shape=tensor.shape, const_value=tensor)
            )
        ir.convenience.replace_all_uses_with(node.outputs[0], graph.initializers[name])
        graph.remove(node, safe=True)
        if not source.uses() and not source.is_graph_output():
            del graph.initializers[source.name]
