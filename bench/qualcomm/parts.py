"""What the probe graphs are built from, beyond what `Net` offers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from tests.acceptance.cases import Graph
from tests.acceptance.net import Net, Weight, encoding_for

Shape = Sequence[int]
IMAGE = (1, 4, 12, 16)
FLOAT, QUANTIZED = ("float",), ("u8", "u16")


@dataclass(frozen=True)
class Probe:
    graph: Graph
    flavours: Sequence[str] = FLOAT + QUANTIZED


class ProbeSet(dict[str, Probe]):
    def vary(
        self,
        rule: str,
        graph: Callable[..., str | list[str]],
        flavours: Sequence[str] = FLOAT + QUANTIZED,
        /,
        **sides: dict[str, Any],
    ) -> None:
        """Adds the probe RULE.SIDE for each side, whose options go to `graph`."""
        for side, options in sides.items():
            self[f"{rule}.{side}"] = Probe(partial(graph, **options), flavours)


def single(op_type: str, shape: Shape = IMAGE) -> Callable[..., str]:
    return lambda n, **attributes: n.op(op_type, n.input(*shape), **attributes)


def conv(n: Net, rank: int = 2, kernel: int = 3, cout: int = 4, **options: Any) -> str:
    return n.conv(n.input(1, 4, *[11] * rank), 4, cout, *[kernel] * rank, **options)


def uniform(n: Net, shape: Shape, low: float, high: float) -> str:
    return n.qdq(n.plain_input(n.rng.uniform(low, high, shape).astype(np.float32)))


def integers(n: Net, shape: Shape, end: int, dtype: Any = np.int64, begin: int = 0) -> str:
    return n.plain_input(np.asarray(n.rng.integers(begin, end, shape), dtype))


def mask(n: Net, shape: Shape) -> str:
    return integers(n, shape, 2, bool)


def with_range(n: Net, name: str, low: float, high: float, dtype: Any = None) -> str:
    """Quantizes to a chosen range, and perhaps type, in place of the observed one."""
    if not n.flavour.activations:
        return n.qdq(name)
    return n.qdq(name, encoding_for(np.array([low, high]), dtype or n.flavour.activations))


def weight(n: Net, shape: Shape, dtype: Any, bits: int = 0, zero: int = 0, axis: int = -1, block: int = 0) -> Weight:
    """A quantized constant in every flavour: per tensor, per `axis`, or in blocks along it."""
    reach = (2 ** ((bits or np.iinfo(dtype).bits) - 1) - 1) * 3 // 4
    scale_shape = [] if axis < 0 else [shape[axis]]
    if block:
        scale_shape = [-(-size // block) if index == axis else size for index, size in enumerate(shape)]
    scale = np.asarray(n.rng.uniform(0.5, 1, scale_shape) / reach, np.float32)

    def constant(values: np.ndarray) -> str:
        if bits != 4:
            return n.const(values, dtype)
        packed = TensorProto.INT4 if np.iinfo(dtype).min else TensorProto.UINT4
        n.constants.append(helper.make_tensor(f"c{len(n.constants)}", packed, values.shape, values.ravel()))
        return n.constants[-1].name

    stored, zeros = constant(n.rng.integers(-reach, reach + 1, shape) + zero), constant(np.full(scale_shape, zero))
    attributes = ({"axis": axis} if axis >= 0 else {}) | ({"block_size": block} if block else {})
    name = n.raw("DequantizeLinear", stored, n.const(scale), zeros, **attributes)
    return Weight(name, scale if n.flavour.activations else None)


def norm(n: Net, op_type: str, shape: Shape, size: int, dtype: Any = np.uint8, **attributes: Any) -> str:
    """With the scale in `dtype` and an int32 bias, as ONNX Runtime's quantizer writes a norm."""
    n.opset = 23 if op_type == "RMSNormalization" else n.opset
    x = n.input(*shape)
    zero = 0 if np.iinfo(dtype).min else np.iinfo(dtype).max // 2 + 1
    scale = weight(n, [size], dtype, zero=zero) if n.flavour.activations else Weight(n.const(n.random(size)), None)
    rest = [] if op_type == "RMSNormalization" else [n.bias(size, x, scale)]
    if op_type == "BatchNormalization":
        rest += [n.const(np.full(size, 0.25)), n.const(np.full(size, 2))]
    return n.op(op_type, x, scale.name, *rest, **attributes)


def top_k(n: Net, shape: Shape, **attributes: Any) -> str:
    """The values only: the indices of values that quantize alike may come in any order."""
    x = n.input(*shape)
    return n.qdq(n.raw_many(2, "TopK", x, n.ints(2), **attributes)[0], n.encodings.get(x))
