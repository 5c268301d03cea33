"""Every op in every arithmetic, at the ranks on both sides of its limit."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from bench.qualcomm.parts import FLOAT, Probe, Shape, integers, mask, norm, top_k, uniform
from tests.acceptance.net import Net

AtShape = Callable[[Net, Shape], "str | list[str]"]
SHAPES = {4: (2, 4, 3, 8), 5: (2, 4, 3, 5, 8), 6: (2, 4, 3, 2, 3, 8)}


def each(op_types: str, graph: Callable[[str, Net, Shape], str]) -> dict[str, AtShape]:
    return {op_type: partial(graph, op_type) for op_type in op_types.split()}


def window(shape: Shape) -> list[int]:
    return [2] * (len(shape) - 2)


def between_jumps(n: Net, shape: Shape) -> str:
    """Away from whole numbers and halves, where one step of the input would decide the result."""
    return n.qdq(
        n.plain_input(np.asarray(n.rng.integers(-6, 8, shape) / 2 + n.rng.uniform(0.1, 0.4, shape), np.float32))
    )


def moving(input_of: Callable[[Net, Shape], str]) -> dict[str, AtShape]:
    """The ops that take any type."""
    x = input_of
    return {
        "Reshape": lambda n, s: n.move("Reshape", x(n, s), n.ints(*s[::-1])),
        "Transpose": lambda n, s: n.move("Transpose", x(n, s)),
        "Concat": lambda n, s: n.op("Concat", x(n, s), x(n, s), axis=1),
        "Slice": lambda n, s: n.move("Slice", x(n, s), n.ints(-1), n.ints(0), n.ints(-1), n.ints(-2)),
        "Tile": lambda n, s: n.move("Tile", x(n, s), n.ints(*[2] * len(s))),
        "Expand": lambda n, s: n.move("Expand", x(n, [*s[:-1], 1]), n.ints(*s)),
        "Pad": lambda n, s: n.move("Pad", x(n, s), n.ints(*[1] * 2 * len(s))),
        "Gather": lambda n, s: n.move("Gather", x(n, s), integers(n, [3], 2)),
        "GatherElements": lambda n, s: n.move("GatherElements", x(n, s), integers(n, s, 2)),
        "GatherND": lambda n, s: n.move("GatherND", x(n, s), integers(n, [3, 1], 2)),
        "ScatterND": lambda n, s: n.op("ScatterND", x(n, s), integers(n, [1, 1], 2), x(n, [1, *s[1:]])),
        "ScatterElements": lambda n, s: n.op(
            "ScatterElements", x(n, s), integers(n, [1, *s[1:]], 2), x(n, [1, *s[1:]])
        ),
    }


ON_REALS: dict[str, AtShape] = {
    **each(
        "Abs Neg Sign Exp Erf Sin Cos Atan Sinh Relu Sigmoid Tanh Elu Celu Selu Gelu HardSwish "
        "HardSigmoid LeakyRelu ThresholdedRelu Softplus Softsign Mish Softmax LogSoftmax LpNormalization Trilu "
        "GlobalAveragePool GlobalMaxPool",
        lambda op, n, s: n.op(op, n.input(*s)),
    ),
    **each("Ceil Floor Round", lambda op, n, s: n.op(op, between_jumps(n, s))),
    **each("Tan Asin Acos", lambda op, n, s: n.op(op, uniform(n, s, -0.9, 0.9))),
    **each("Log Sqrt Reciprocal", lambda op, n, s: n.op(op, uniform(n, s, 0.25, 4))),
    **each("Add Sub Mul Max Min", lambda op, n, s: n.op(op, n.input(*s), n.input(*s))),
    **each("Div Pow", lambda op, n, s: n.op(op, uniform(n, s, 0.5, 2), uniform(n, s, 0.5, 2))),
    **each("Equal Greater GreaterOrEqual Less LessOrEqual", lambda op, n, s: n.raw(op, n.input(*s), n.input(*s))),
    **each("IsNaN IsInf", lambda op, n, s: n.raw(op, n.input(*s))),
    **each("ArgMax ArgMin", lambda op, n, s: n.raw(op, n.input(*s), axis=-1)),
    **each(
        "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp",
        lambda op, n, s: n.op(op, n.input(*s), n.ints(-1)),
    ),
    **each("MaxPool AveragePool LpPool", lambda op, n, s: n.op(op, n.input(*s), kernel_shape=window(s))),
    **each("LayerNormalization RMSNormalization", lambda op, n, s: norm(n, op, s, s[-1])),
    **each("BatchNormalization InstanceNormalization", lambda op, n, s: norm(n, op, s, s[1])),
    **moving(lambda n, s: n.input(*s)),
    "GroupNormalization": lambda n, s: norm(n, "GroupNormalization", s, s[1], num_groups=2),
    "Mod": lambda n, s: n.op(
        "Mod", between_jumps(n, s), n.qdq(n.plain_input(np.asarray(n.rng.integers(1, 5, s) / 2, np.float32))), fmod=1
    ),
    "PRelu": lambda n, s: n.op("PRelu", n.input(*s), n.operand(n.random(s[-1]))),
    "Clip": lambda n, s: n.op("Clip", n.input(*s), n.const(0.25), n.const(1)),
    "Where": lambda n, s: n.op("Where", mask(n, s), n.input(*s), n.input(*s)),
    "TopK": top_k,
    "CumSum": lambda n, s: n.op("CumSum", n.input(*s), n.const(-1, np.int64)),
    "OneHot": lambda n, s: n.op("OneHot", integers(n, s[2:], 4), n.const(4, np.int64), n.const([0, 1])),
    "MatMul": lambda n, s: n.op("MatMul", n.input(*s), n.input(*s[:-2], s[-1], 3)),
    "FullyConnected": lambda n, s: n.op("MatMul", n.input(*s), n.weight(s[-1], 3, axis=1).name),
    "Conv": lambda n, s: n.conv(n.input(*s), s[1], 6, *window(s)),
    "ConvTranspose": lambda n, s: n.deconv(n.input(*s), s[1], 6, *window(s)),
    "CastToInt32": lambda n, s: n.raw("Cast", n.input(*s), to=TensorProto.INT32),
    "CastToBool": lambda n, s: n.raw("Cast", n.input(*s), to=TensorProto.BOOL),
    "CastFromInt32": lambda n, s: n.op("Cast", integers(n, s, 9, np.int32), to=TensorProto.FLOAT),
    "CastFromUInt8": lambda n, s: n.op("Cast", integers(n, s, 255, np.uint8), to=TensorProto.FLOAT),
    "CastFromBool": lambda n, s: n.op("Cast", mask(n, s), to=TensorProto.FLOAT),
}
AT_RANK_6 = "Add Relu Softmax ReduceSum Reshape Transpose Concat Gather MatMul"


def on_plain_type(dtype: Any) -> dict[str, AtShape]:
    def x(n: Net, shape: Shape) -> str:
        return mask(n, shape) if dtype is bool else integers(n, shape, 6, dtype, begin=1)

    ops = moving(x) | each("Equal", lambda op, n, s: n.raw(op, x(n, s), x(n, s)))
    for name in ("INT8", "UINT8", "INT32", "INT64", "BOOL"):
        ops[f"CastTo{name.title()}"] = partial(
            lambda to, n, s: n.raw("Cast", x(n, s), to=to), getattr(TensorProto, name)
        )
    if dtype is bool:
        ops |= each("And Or Xor", lambda op, n, s: n.raw(op, x(n, s), x(n, s)))
        return ops | each("Not", lambda op, n, s: n.raw(op, x(n, s)))
    ops |= each("Add Sub Mul Div Max Min Mod Greater LessOrEqual", lambda op, n, s: n.raw(op, x(n, s), x(n, s)))
    if dtype is np.uint8:
        return ops
    return {
        **ops,
        **each("Abs Neg Sign ArgMax", lambda op, n, s: n.raw(op, x(n, s))),
        **each("ReduceSum ReduceMean ReduceMax ReduceMin", lambda op, n, s: n.raw(op, x(n, s), n.ints(-1))),
        "Where": lambda n, s: n.raw("Where", mask(n, s), x(n, s), x(n, s)),
        "CumSum": lambda n, s: n.raw("CumSum", x(n, s), n.const(1, np.int64)),
        "TopK": lambda n, s: n.raw_many(2, "TopK", x(n, s), n.ints(2))[0],
    }


def at_rank(graph: AtShape, rank: int) -> Callable[[Net], str | list[str]]:
    return lambda n: graph(n, SHAPES[rank])


OP_PROBES = {
    f"{name}.rank{rank}": Probe(at_rank(graph, rank))
    for name, graph in ON_REALS.items()
    for rank in ((4, 5, 6) if name in AT_RANK_6.split() else (4, 5))
} | {
    f"{name}.{np.dtype(dtype).name}.rank{rank}": Probe(at_rank(graph, rank), FLOAT)
    for dtype, ranks in ((np.int32, (4, 5)), (np.int64, (4, 5)), (bool, (4, 5)), (np.uint8, (4,)))
    for name, graph in on_plain_type(dtype).items()
    for rank in ranks
}
