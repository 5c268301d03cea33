"""Graphs that Qualcomm refuses or gets wrong as they are. A name starts with the workaround for it.

test_workarounds.py runs each, and scripts/judge.sh puts them to Qualcomm's compiler.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from bench.qualcomm.encoding_probes import ENCODING_PROBES
from bench.qualcomm.parts import (
    FLOAT,
    IMAGE,
    QUANTIZED,
    Probe,
    ProbeSet,
    integers,
    mask,
    norm,
    uniform,
    weight,
    with_range,
)
from bench.qualcomm.spatial_probes import SPATIAL_PROBES
from bench.qualcomm.tensor_probes import TENSOR_PROBES
from tests.acceptance.net import Net, Weight, quantize

FAULT_PROBES = ProbeSet()
vary = FAULT_PROBES.vary
EPSILON = np.float32(1e-10)


def stored_as(n: Net, values: Any, scale: Any, zero: int = 0, dtype: Any = None) -> str:
    """A constant under a chosen encoding, which is per axis 0 if there are several scales."""
    dtype = dtype or n.flavour.activations
    if n.flavour.activations is None:
        return n.const(values)
    scale = np.asarray(scale, np.float32)
    integers = quantize(
        np.asarray(values), scale.reshape(scale.shape + (1,) * (np.ndim(values) - scale.ndim)), zero, dtype
    )
    operands = n.const(integers, dtype), n.const(scale), n.const(np.full(scale.shape, zero), dtype)
    return n.raw("DequantizeLinear", *operands, **({"axis": 0} if scale.ndim else {}))


def reshape(n: Net, x: str, *shape: int) -> str:
    return n.move("Reshape", x, n.ints(*shape))


def beside_zeros(n: Net, op_type: str) -> str:
    x, zeros = uniform(n, [4, 64], -0.1, 0.1), stored_as(n, np.zeros((4, 64)), 1)
    if op_type == "Where":
        return n.op("Where", mask(n, [4, 64]), zeros, x)
    return n.op(op_type, zeros, x, **({"axis": 1} if op_type == "Concat" else {}))


def causal_softmax(n: Net) -> str:
    scores = n.raw("Add", n.input(2, 16, 16), stored_as(n, np.triu(np.full((16, 16), -100), 1), 100, 1))
    return n.op("Softmax", with_range(n, scores, -20, 5))


def affine_then_slice(n: Net) -> str:
    scaled = n.op("Mul", n.input(1, 172, 309, 1), stored_as(n, 2.48, 2.48))
    return n.move("Slice", n.op("Add", scaled, stored_as(n, -0.87, 0.87, 1)), *map(n.ints, (36, 309, 2)))


vary("spread-constant", beside_zeros, QUANTIZED, **{op: {"op_type": op} for op in ("Add", "Sub", "Concat", "Where")})
vary("spread-constant", causal_softmax, QUANTIZED, mask={})
vary("spread-constant", affine_then_slice, ["u16"], affine={})


def pointwise(n: Net, gains: Any, steps: int, dtype: Any) -> str:
    """Each output channel's weights are its gain times numbers up to 1, in that many steps."""
    x, gains = uniform(n, [1, 32, 4, 8], -1, 1), np.broadcast_to(gains, 32)
    values, scales = (
        n.rng.uniform(-1, 1, (32, 32, 1, 1)) * gains.reshape(32, 1, 1, 1),
        (gains / steps).astype(np.float32),
    )
    w = Weight(stored_as(n, values, scales, dtype=dtype), scales if n.flavour.activations else None)
    bias = stored_as(n, values[:, 0, 0, 0], scales * n.encodings.get(x, [1])[0], dtype=np.int32)
    return n.op("Conv", x, w.name, bias)


vary(
    "raise-weight-scale",
    pointwise,
    ["u16"],
    dead_channel={"gains": [1e-6] + [0.3] * 31, "steps": 127, "dtype": np.int8},
)
vary("spread-weight", pointwise, ["u16"], few_steps={"gains": 0.3, "steps": 130, "dtype": np.int16})
vary(
    "convert-before-pad",
    lambda n: n.op("Pad", uniform(n, IMAGE, 0, 2), n.ints(*[0, 0, 1, 1] * 2), n.const(-3)),
    QUANTIZED,
    below={},
)


def joined_into_less_range(n: Net) -> str:
    wide, narrow = uniform(n, [1, 8, 4, 4], -4, 4), uniform(n, [1, 8, 4, 4], -1, 1)
    return with_range(n, n.raw("Concat", wide, narrow, axis=1), -1, 1)


vary("convert-before-concat", joined_into_less_range, QUANTIZED, channels={})


def gate(n: Net, shape: Sequence[int]) -> str:
    return n.op("Mul", n.op("Tanh", n.input(*shape)), n.op("Sigmoid", n.input(*shape)))


vary("softplus-by-parts", lambda n: n.op("Softplus", n.input(*IMAGE)), FLOAT, image={})
vary("fence-gate", gate, QUANTIZED, channels_last={"shape": [1, 1, 16, 192]}, matrix={"shape": [4, 64]})


def cropped(n: Net, start: int, taps: int = 3, **options: Any) -> str:
    image = n.conv(n.input(1, 8, 8, start + 18), 8, 32, 1, 1)
    crop = n.move("Slice", n.op("Mul", image, n.op("Sigmoid", image)), *map(n.ints, (start, start + 18, 3)))
    return n.conv(crop, 32, 32, 1, taps, **options)


vary(
    "fence-crop",
    cropped,
    ["float", "u8", "u16"],
    first_tile={"start": 1},
    padded={"start": 10, "pads": [0, 1, 0, 1]},
    transposed={"start": 2, "taps": 4, "transposed": True, "strides": [1, 2]},
)


def linear(n: Net, x: str, inputs: int, outputs: int) -> str:
    return n.op("MatMul", x, n.weight(inputs, outputs, axis=1).name)


def between_windows(n: Net) -> str:
    def swapped(x: str, *shape: int) -> str:
        return n.move("Transpose", reshape(n, x, *shape), perm=[0, 1, 3, 2, 4, 5])

    windows = reshape(n, swapped(n.input(1, 14, 14, 96), 1, 2, 7, 2, 7, 96), 4, 49, 96)
    mixed = n.op("Add", linear(n, windows, 96, 96), n.operand(n.random(96)))
    return reshape(n, swapped(mixed, 1, 2, 2, 7, 7, 96), 1, 14, 14, 96)


vary("fence-linear", lambda n: linear(n, n.input(2, 3, 4, 4, 16), 16, 4), rank_5={})
vary("fence-linear", between_windows, windows={})


def in_float(n: Net, op_type: str) -> str:
    """A float weight, which ONNX Runtime would round to 8 bits with one scale."""
    weights = n.random(4, 4, 1, 1) * np.array([1000, 1, 1, 1], np.float32).reshape(1, 4, 1, 1)
    x = n.qdq(n.plain_input(n.random(*IMAGE) * np.array([0, 1, 1, 1], np.float32).reshape(1, 4, 1, 1)))
    return n.op(op_type, x, n.const(weights))


vary("keep-lone-op-in-float", in_float, QUANTIZED, Conv={"op_type": "Conv"})
vary(
    "scale-large-divisor",
    lambda n: n.op("Div", uniform(n, [4, 64], -9000, 9000), uniform(n, [4, 1], 8000, 60000)),
    FLOAT,
    Div={},
)
vary(
    "scale-large-divisor",
    lambda n: n.op("Mul", n.op("Reciprocal", uniform(n, [4, 64], 8000, 30000)), n.input(4, 64)),
    FLOAT,
    Reciprocal={},
)
vary(
    "integer-mod",
    lambda n, divisor, **a: n.raw("Mod", integers(n, [4, 64], 30000, begin=-30000), divisor(n), **a),
    FLOAT,
    constant={"divisor": lambda n: n.ints(80)},
    truncating={"divisor": lambda n: n.ints(80), "fmod": 1},
    variable={"divisor": lambda n: n.plain_input(np.array([[7], [-7], [4099], [-1]], np.int64))},
)


def as_bool(n: Net, dtype: Any, rank: int = 2) -> str:
    values = np.array([0, 1, 5, -3, 256, 0, 70000, -256]).astype(dtype).reshape([1] * (rank - 1) + [-1])
    return n.raw("Cast", n.plain_input(values), to=TensorProto.BOOL)


vary(
    "compare-with-zero",
    as_bool,
    FLOAT,
    rank_5={"dtype": "int32", "rank": 5},
    **{t: {"dtype": t} for t in ("uint8", "int32", "int64")},
)


def truncated(n: Net, first: int, then: int, rank: int = 2) -> str:
    values = np.array([0.3, 0.5, 0.7, 1.5, 1.9, 2.5, 7.75, 3] + [-0.7, -1.5] * (first != TensorProto.UINT8), np.float32)
    whole = n.raw("Cast", n.plain_input(values.reshape([1] * (rank - 1) + [-1])), to=first)
    return n.raw("Cast", whole, to=then)


vary(
    "fence-cast",
    truncated,
    FLOAT,
    to_int64={"first": TensorProto.INT32, "then": TensorProto.INT64},
    back={"first": TensorProto.INT32, "then": TensorProto.FLOAT},
    back_from_int64={"first": TensorProto.INT64, "then": TensorProto.FLOAT},
    back_from_uint8={"first": TensorProto.UINT8, "then": TensorProto.FLOAT},
    rank_5={"first": TensorProto.INT32, "then": TensorProto.FLOAT, "rank": 5},
)
vary(
    "int64-through-int32",
    lambda n: n.raw("Cast", n.plain_input(np.array([0, 3, -7, 20], np.float32)), to=TensorProto.INT64),
    FLOAT,
    from_float={},
)


vary("rms-norm-at-rank-3", partial(norm, op_type="RMSNormalization", size=8), few_channels={"shape": [1, 4, 16, 8]})
vary(
    "norm-over-image",
    partial(norm, op_type="InstanceNormalization", size=2),
    ["u16"],
    long_row={"shape": [1, 2, 40000]},
)


def masked_softmax(n: Net) -> str:
    hidden = n.plain_input(np.array(np.arange(16) > np.arange(4, 8)[:, None], np.float32))
    return n.op("Softmax", n.op("Add", n.input(4, 16), n.op("Mul", hidden, n.const(-3.4e38))))


def guarded_log(n: Net, guard: str, fused: bool) -> str:
    """The first row is silence."""
    x = n.plain_input(np.abs(n.random(4, 16)) * np.array([[0], [1], [1], [1]], np.float32))
    x = n.op("MatMul", x, n.const(np.abs(n.random(16, 8)))) if fused else x
    return n.op("Log", n.op(guard, x, n.const(EPSILON)))


vary("fp16-mask", masked_softmax, FLOAT, product={})
vary(
    "fp16-epsilon",
    guarded_log,
    FLOAT,
    Add={"guard": "Add", "fused": False},
    Max={"guard": "Max", "fused": False},
    Clip={"guard": "Clip", "fused": False},
)
vary("unfuse-epsilon", partial(guarded_log, fused=True), FLOAT, bias={"guard": "Add"}, clamp={"guard": "Clip"})


def split_heads(n: Net) -> str:
    x = n.move("Transpose", reshape(n, linear(n, n.input(1, 6, 16), 16, 48), 1, 6, 3, 16), perm=[2, 0, 1, 3])
    first, second = (n.move("Slice", x, *map(n.ints, (index, index + 1, 0))) for index in (0, 1))
    return n.op("Mul", first, second)


def two_levels(n: Net) -> str:
    """LPBQ: the block scales are small integers times a scale for each channel."""
    x = n.input(2, 64)
    weight(n, [32, 64], np.int8, bits=4, axis=1, block=32)
    multipliers, units = n.const(n.rng.integers(1, 17, (32, 2)), np.uint8), n.const(n.rng.uniform(0.005, 0.01, 32))
    integers, _, zeros = n.nodes.pop().input
    scales = n.raw("DequantizeLinear", multipliers, units, axis=0)
    return n.op("Gemm", x, n.raw("DequantizeLinear", integers, scales, zeros, axis=1, block_size=32), transB=1)


vary("slice-before-transpose", split_heads, QUANTIZED, heads={})
vary("flatten-block-scales", two_levels, ["u16"], linear={})
vary(
    "resize-by-products",
    lambda n: n.move("Resize", n.input(1, 2, 1200), "", n.const([1, 1, 1.7003]), mode="linear"),
    long_axis={},
)


def first_quarter(n: Net, shape: Sequence[int]) -> str:
    return n.move("Slice", n.input(*shape), *map(n.ints, (0, shape[-1] // 4, -1)))


vary(
    "quarter-by-striding",
    first_quarter,
    boxes={"shape": [65, 4]},
    image={"shape": [1, 17, 17, 16]},
    wide={"shape": [5, 32]},
)
vary("quarter-by-striding", lambda n: n.move("Gather", n.input(17, 4), n.const(0, np.int64), axis=1), Gather={})
vary(
    "cancel-output-padding",
    lambda n, size, pads: n.deconv(
        n.input(2, size, 4, 4), size, size, 3, 3, group=size, strides=[2, 2], pads=pads, output_padding=[1, 1]
    ),
    ["float", "u8asym"],
    usual={"size": 8, "pads": [1] * 4},
    end_only={"size": 2, "pads": [0, 0, 1, 1]},
    one_channel={"size": 1, "pads": [0, 0, 1, 1]},
)


def slices(n: Net, shape: Sequence[int], indices: Any, is_fed: bool = False) -> str:
    return n.move(
        "GatherND", n.input(*shape), n.plain_input(np.array(indices)) if is_fed else n.const(indices, np.int64)
    )


vary(
    "gather-rows",
    slices,
    constant={"shape": [3, 17, 10, 5], "indices": [[2], [0], [-2]]},
    fed={"shape": [3, 17, 10, 5], "indices": [[2], [0], [-2]], "is_fed": True},
    unit_axis={"shape": [1, 17, 10, 5], "indices": [[0], [0]]},
    two_axes={"shape": [3, 2, 17, 10], "indices": [[2, -1], [0, 1]]},
)
vary("double-unit-axis", slices, fed={"shape": [5, 1, 4], "indices": [[1, 0], [3, 0]], "is_fed": True})


def with_itself(n: Net, op_type: str) -> list[str]:
    y = n.deconv(n.input(1, 4, 7, 6), 4, 2, 3, 3, strides=[2, 1], bias=False)
    return [y, n.op(op_type, y, y)]


def of_few_steps(n: Net, end: int, **options: Any) -> str:
    whole_numbers = np.array(1, np.float32), np.array(0, np.uint16)
    x = n.qdq(n.plain_input(n.rng.integers(0, end, IMAGE).astype(np.float32)), whole_numbers)
    return n.conv(x, 4, 4, 3, 3, **options)


vary("drop-max-of-itself", with_itself, ["u8"], Max={"op_type": "Max"}, Min={"op_type": "Min"})
vary("large-gain-in-float", of_few_steps, ["u16"], small={"end": 10}, zeros={"end": 1, "transposed": True})

# These faults show in a graph that also tries a rule.
for workaround, (name, *flavours) in {
    "addend-first": ("transposed-bias.added_later", "u8asym"),
    "clip-as-max-and-min": ("clip-bounds.negative", "u8", "u16"),
    "drop-depth-stride": ("conv3d-stride.one_step", "float", "u8"),
    "even-deconv-strides": ("transposed-3d.all_differ", "float", "u8"),
    "fence-convert": ("convert.same_type", "u8", "u16"),
    "flatten-indices": ("gather-rank.variable", "u8"),
    "log-softmax-of-one": ("softmax-length.one", "float"),
    "min-bound-first": ("clip-bounds.min_then_max.apart", "u16"),
    "norm-in-float": ("group-norm-rank.image", "u8", "u16"),
    "odd-scales-in-float": ("weight-axis.linear.input", "u8", "u16"),
    "pad-before-conv": ("conv-padding.past", "float"),
    "pad-before-pool": ("pool-padding.ignored.wide", "float", "u8", "u16"),
    "pad-by-joining": ("pad-mode.wrap", "float", "u8"),
    "pad-last-axis-alone": ("pad-end.value", "float", "u8", "u16"),
    "pool-without-ceil-mode": ("ceil-mode.AveragePool.ceil", "float", "u8"),
    "prelu-on-matrix": ("prelu-slope.channels", "u16"),
    "reduce-long-axes-only": ("reduce-axes.one_is_short", "u8", "u16"),
    "resize-by-gathering": ("resize-rounding.half_pixel.floor.up", "float", "u8"),
    "resize-by-products": ("resize-scale.inexact", "float", "u8"),
    "rising-hard-sigmoid": ("hard-sigmoid-slope.falling", "u16"),
    "scatter-sum-in-float": ("scatter-reduction.ScatterElements.add", "u8"),
    "short-kernels": ("weight-16-bit.kernel.long", "u16"),
    "signed-second-operand": ("second-operand.symmetric", "u16"),
    "signed-weight": ("weight-blocks.uint4", "u16"),
    "stride-by-slicing": ("depthwise-stride.4x4", "u8"),
    "trim-slope": ("prelu-slope.unit_axes", "u16"),
    "whole-blocks": ("weight-blocks.short_last", "u16"),
    "widen-weight": ("weight-4-bit.conv.per_tensor_with_bias", "u8", "u16"),
    "wrap-indices": ("negative-indices.Gather", "float", "u8"),
}.items():
    graph = (ENCODING_PROBES | SPATIAL_PROBES | TENSOR_PROBES)[name].graph
    FAULT_PROBES[f"{workaround}.{name.rpartition('.')[2]}"] = Probe(graph, flavours)


def transposed_integers(n: Net) -> str:
    x = n.op("Abs", n.input(1, 6, 2, 8))
    scale, zero = n.encodings.get(x, (1e-4, 0))
    return n.raw("QuantizeLinear", n.raw("Transpose", x, perm=[0, 2, 3, 1]), n.const(scale), n.const(zero, np.uint16))


vary("fence-transposed-output", transposed_integers, ("u16",), keys={})
