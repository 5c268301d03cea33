"""Builds a Q/DQ ONNX model whose activations have 16 bits. Weights go to a file beside it as they come."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from npuc._decoder.graph import TOKENS

MIDDLE = 32768
OPSET = 23  # The first with RMSNormalization.


@dataclass(frozen=True)
class Encoding:
    scale: float
    zero_point: int = MIDDLE

    @staticmethod
    def up_to(peak: float) -> Encoding:
        return Encoding(float(np.float32((peak or 1) / (MIDDLE - 1))))


UNIT = Encoding(2.0**-16, 0)  # What HTP gives a Sigmoid and a Softmax.


@dataclass(frozen=True)
class Value:
    stored: str
    real: str
    encoding: Encoding


def pack_nibbles(integers: NDArray[Any]) -> NDArray[Any]:
    """Two to a byte, the first in the low half."""
    flat = integers.reshape(-1).view(np.uint8) & 15
    flat = np.append(flat, np.uint8(0)) if len(flat) % 2 else flat
    return flat[0::2] | flat[1::2] << 4


class Builder:
    def __init__(self, weights: BinaryIO) -> None:
        self.weights = weights
        self.graph = helper.make_graph([], "decoder", [], [])
        self.scope = ""
        self._names: set[str] = set()

    def new_name(self, stem: str) -> str:
        name, count = stem, 1
        while name in self._names:
            name, count = f"{stem}_{count}", count + 1
        self._names.add(name)
        return name

    def constant(self, values: Any, dtype: Any = None) -> str:
        name = self.new_name(f"{self.scope}/constant")
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def weight(self, values: NDArray[Any], is_packed: bool = False) -> str:
        kind = TensorProto.INT4 if is_packed else helper.np_dtype_to_tensor_dtype(values.dtype)
        tensor = self.graph.initializer.add(name=self.new_name(f"{self.scope}/weight"), data_type=kind)
        tensor.dims.extend(values.shape)
        tensor.data_location, offset = TensorProto.EXTERNAL, self.weights.tell()
        length = self.weights.write((pack_nibbles(values) if is_packed else np.ascontiguousarray(values)).data)
        for key, value in {"location": Path(self.weights.name).name, "offset": offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor.name

    def plain(self, op: str, *inputs: str | Value, result: str = "", **attributes: Any) -> str:
        name = self.new_name(f"{self.scope}/{op}")
        names = [each.real if isinstance(each, Value) else each for each in inputs]
        self.graph.node.append(helper.make_node(op, names, [result or name], name, **attributes))
        return result or name

    def parameters(self, encoding: Encoding) -> tuple[str, str]:
        return self.constant(encoding.scale, np.float32), self.constant(encoding.zero_point, np.uint16)

    def read_as(self, stored: str, encoding: Encoding) -> Value:
        return Value(stored, self.plain("DequantizeLinear", stored, *self.parameters(encoding)), encoding)

    def quantized(self, real: str, encoding: Encoding, result: str = "") -> Value:
        return self.read_as(self.plain("QuantizeLinear", real, *self.parameters(encoding), result=result), encoding)

    def op(self, op: str, encoding: Encoding, *inputs: str | Value, **attributes: Any) -> Value:
        return self.quantized(self.plain(op, *inputs, **attributes), encoding)

    def table(self, values: Any, encoding: Encoding | None = None) -> Value:
        values = np.asarray(values, np.float32)
        encoding = encoding or Encoding.up_to(float(np.abs(values).max()))
        stored = (np.rint(values / encoding.scale) + encoding.zero_point).clip(0, 65535).astype(np.uint16)
        return self.read_as(self.constant(stored), encoding)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return self.op("Reshape", x.encoding, x, self.constant(shape, np.int64))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return self.op("Transpose", x.encoding, x, perm=order)

    def slice(self, x: Value, start: int, end: int = 2**31) -> Value:
        """Along the last axis."""
        return self.op("Slice", x.encoding, x, *(self.constant([each], np.int64) for each in (start, end, -1)))

    def input(self, name: str, kind: int, shape: Sequence[int | str]) -> str:
        if name not in self._names:
            sizes = ["tokens" if size == TOKENS else size for size in shape]
            self.graph.input.append(helper.make_tensor_value_info(self.new_name(name), kind, sizes))
        return name

    def stored_input(self, name: str, shape: Sequence[int | str], encoding: Encoding) -> Value:
        return self.read_as(self.input(name, TensorProto.UINT16, shape), encoding)

    def stored_output(self, name: str, x: Value) -> None:
        self.plain("QuantizeLinear", x, *self.parameters(x.encoding), result=name)
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.UINT16, None))

    def save(self, path: Path) -> None:
        onnx.save_model(helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", OPSET)]), path)
