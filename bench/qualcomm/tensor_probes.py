"""Graphs on each side of the rules for ops along axes. A name starts with the rule or repair that it tries."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from onnx import TensorProto

from bench.qualcomm.parts import (
    IMAGE,
    QUANTIZED,
    ProbeSet,
    conv,
    integers,
    mask,
    norm,
    single,
    top_k,
    uniform,
    with_range,
)
from tests.acceptance.net import Net

TENSOR_PROBES = ProbeSet()
vary = TENSOR_PROBES.vary


vary("last-axis.Softmax", single("Softmax"), last={}, inner={"axis": 1})
vary("last-axis.TopK", partial(top_k, shape=IMAGE), inner={"axis": 1}, smallest={"largest": 0})
vary("softmax-length", lambda n, size: single("LogSoftmax", [6, size])(n), ["float"], one={"size": 1}, two={"size": 2})
vary(
    "norm-parameters",
    lambda n, axis, shape: n.op("LayerNormalization", n.input(*IMAGE), n.const(n.random(*shape)), axis=axis),
    row={"axis": 3, "shape": [16]},
    two_axes={"axis": 2, "shape": [12, 16]},
    plane={"axis": 3, "shape": [12, 16]},
)
vary(
    "batch-norm-constants",
    lambda n: n.op("BatchNormalization", n.input(*IMAGE), *(uniform(n, [4], 1, 2) for _ in range(4))),
    variable={},
)
vary(
    "group-norm-rank",
    partial(norm, op_type="GroupNormalization", size=4, num_groups=2),
    line={"shape": [2, 4, 8]},
    image={"shape": IMAGE},
)
vary("group-norm-shape", lambda n: n.op("Abs", norm(n, "GroupNormalization", IMAGE, 4, num_groups=2)), then_read={})
vary(
    "norm-epsilon",
    partial(norm, op_type="InstanceNormalization", shape=IMAGE, size=4),
    small={"epsilon": 1e-3},
    zero={"epsilon": 0.0},
)


def peaked_norm(n: Net, op_type: str, peak: float) -> str:
    """As in a language model, one channel is far larger than the rest. Its square is past fp16's range."""
    n.opset = 23
    x = n.qdq(n.plain_input(n.random(1, 2, 576) + np.float32(peak) * (np.arange(576) == 7)))
    return n.op(op_type, x, n.operand(n.random(576)))


for op_type in ("RMS", "Layer"):
    vary(
        f"norm-peak.{op_type}",
        partial(peaked_norm, op_type=f"{op_type}Normalization"),
        ["float", "u16"],
        usual={"peak": 720},
        first_token={"peak": 27000},
    )
vary(
    "cast-types",
    lambda n: n.raw("Cast", n.qdq(n.plain_input(np.array([0, 0.25, -3, 0, 2, 0], np.float32))), to=TensorProto.BOOL),
    zeros_to_bool={},
)
vary("lp-norm", single("LpNormalization"), inner={"axis": 1}, p1={"p": 1})
vary("lrn-parameters", single("LRN"), usual={"size": 5}, strong={"size": 3, "alpha": 0.5, "beta": 0.6, "bias": 2.0})
vary(
    "clip-bounds",
    lambda n, low, high: n.move("Clip", conv(n), n.const(low), n.const(high)),
    relu6={"low": 0, "high": 6},
    negative={"low": -2, "high": -0.25},
    crossed={"low": 1, "high": -1},
)
vary(
    "clip-bounds.min_then_max",
    lambda n, perm: n.move(
        "Max", n.move("Transpose", n.move("Min", n.input(*IMAGE), n.operand(1)), perm=perm), n.operand(-0.5)
    ),
    adjacent={"perm": [0, 1, 2, 3]},
    apart={"perm": [0, 2, 3, 1]},
)
vary(
    "clip-bounds.rank_5",
    lambda n, low, high: n.move("Clip", n.input(2, 3, 2, 2, 4), n.const(low), n.const(high)),
    below={"low": 0.25, "high": np.inf},
    above={"low": -np.inf, "high": 0.25},
)
vary("hard-sigmoid-slope", single("HardSigmoid"), rising={"alpha": 0.3}, falling={"alpha": -0.3})
vary("reduce-axes", lambda n: n.move("ReduceMax", n.input(6, 6, 6, 1), n.ints(2, 3)), one_is_short={})
vary(
    "reduce-axes.one_is_short",
    lambda n, op: n.op(op, n.input(6, 6, 6, 1), n.ints(2, 3)),
    **{op: {"op": op} for op in ("ReduceMean", "ReduceSum", "ReduceL2")},
)
vary("reduce-axes", single("ReduceL2"), all={"keepdims": 0}, none={"noop_with_empty_axes": 1})
vary(
    "arg-first-index",
    lambda n, **a: n.raw("ArgMax", n.input(*IMAGE), axis=1, **a),
    first={"keepdims": 0},
    last={"select_last_index": 1},
)
vary(
    "cumsum-direction",
    lambda n, **a: n.op("CumSum", n.input(*IMAGE), n.const(2, np.int64), **a),
    forward={},
    exclusive={"exclusive": 1},
    reverse={"reverse": 1},
)
vary(
    "cumsum-axis",
    lambda n, dtype: n.raw("CumSum", integers(n, [2, 4, 40], 6, dtype), n.const(1, np.int64)),
    ["float"],
    int32={"dtype": np.int32},
    int64={"dtype": np.int64},
)
vary(
    "transpose-int64",
    lambda n: n.raw("Transpose", n.raw("CumSum", integers(n, [2, 4, 6], 6), n.const(2, np.int64)), perm=[0, 2, 1]),
    ["float"],
    output={},
)
vary(
    "type.float_mod",
    lambda n, divisor: n.op("Mod", uniform(n, IMAGE, -4, 4), n.operand(divisor), fmod=1),
    ["float"],
    one={"divisor": 1},
    odd={"divisor": -0.75},
)
vary("type", lambda n: n.raw("Slice", mask(n, [2, 16]), *map(n.ints, (-1, -99, 1, -1))), ["float"], bool_slice={})


def of_high_rank(n: Net, op_type: str, rank: int) -> str:
    """Between Reshapes, since no input or output of the NPU has a rank over 5."""

    def real(*shape: int) -> str:
        return n.move("Reshape", n.input(int(np.prod(shape))), n.ints(*shape))

    shape = [2, 3, 2, 4, 3, 5][:rank]
    x, scattered, grown = real(*shape), [*shape[:3], 1, *shape[4:]], np.arange(rank) == 3
    if op_type == "Gather":
        y = n.move(op_type, x, n.const([[0, 2], [1, 1]], np.int64), axis=1)
    elif op_type in ("GatherElements", "ScatterElements"):
        indices = n.raw("Reshape", integers(n, [int(np.prod(scattered))], 4), n.ints(*scattered))
        y = n.op(op_type, x, indices, *([real(*scattered)] if op_type == "ScatterElements" else []), axis=3)
    elif op_type in ("GatherND", "ScatterND"):
        updates = [real(1, 2, *shape[2:])] if op_type == "ScatterND" else []
        y = n.op(op_type, x, n.const([[[0, 2], [1, 0]]], np.int64), *updates)
    else:
        y = n.move(op_type, x, n.ints(*grown, *grown) if op_type == "Pad" else n.ints(*(grown + 1)))
    return n.move("Reshape", y, n.ints(-1))


for op_type in ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Pad", "Tile"):
    vary(f"rank.{op_type}", partial(of_high_rank, op_type=op_type), five={"rank": 5}, six={"rank": 6})
vary("cast-int64", lambda n: n.raw("Cast", integers(n, [2] * 5, 6), to=TensorProto.INT32), ["float"], high={})


def pad(n: Net, mode: str, amounts: Sequence[int] = (0, 0, 1, 2), value: float = 0) -> str:
    x = n.input(*(2, 4, 6, 8, 4)[: len(amounts)])
    return n.move("Pad", x, n.ints(*amounts, *amounts), n.const(value), mode=mode)


vary(
    "pad-mode",
    pad,
    value={"mode": "constant", "value": 0.5},
    reflect={"mode": "reflect"},
    wrap={"mode": "wrap"},
    volume={"mode": "reflect", "amounts": [0, 0, 1, 1, 1]},
)
vary(
    "pad-end",
    lambda n, value, batch=1: n.move(
        "Pad", uniform(n, [batch, 4, 8, 8], 1, 3), n.ints(0, 0, 0, 0, 0, 0, 1, 1), n.const(value)
    ),
    zero={"value": 0},
    value={"value": 1.5},
    batch={"value": 0, "batch": 5},
)
vary("pad-end", lambda n: n.move("Pad", n.input(5, 2), n.ints(0, 0, 2, 2)), matrix={})
vary("pad-reflection", partial(pad, mode="reflect"), longest={"amounts": [0, 0, 5, 0]})
vary("pad-edge", partial(pad, mode="edge"), middle={"amounts": [0, 1, 2, 0]}, last={})
vary(
    "gather-batches",
    lambda n, **a: n.move("GatherND", n.input(3, 4, 5), integers(n, [3, 2, 1], 3), **a),
    without={},
    batched={"batch_dims": 1},
)
vary(
    "gather-axis",
    lambda n, size: n.move("GatherND", n.input(5, size, 4), n.const([[1, 0], [3, 0]], np.int64)),
    one={"size": 1},
    two={"size": 2},
)
vary(
    "gather-rank",
    lambda n, axis, indices: n.move("Gather", n.input(2, 3, 4, 3), indices(n), axis=axis),
    constant={"axis": 2, "indices": lambda n: n.const([[0, 1], [3, 0]], np.int64)},
    variable={"axis": 0, "indices": lambda n: integers(n, [2, 2], 2)},
)


def from_the_end(n: Net, op_type: str, shape: Sequence[int], dtype: type = np.int64) -> str:
    updates = [n.input(1, 8)] if op_type.startswith("Scatter") else []
    return n.op(op_type, n.input(6, 8), integers(n, shape, -1, dtype, begin=-6), *updates)


vary(
    "negative-indices",
    from_the_end,
    Gather={"op_type": "Gather", "shape": [2, 5]},
    int32={"op_type": "Gather", "shape": [5], "dtype": np.int32},
    scalar={"op_type": "Gather", "shape": []},
    GatherElements={"op_type": "GatherElements", "shape": [5, 8]},
    GatherND={"op_type": "GatherND", "shape": [5, 2]},
    ScatterElements={"op_type": "ScatterElements", "shape": [1, 8]},
    ScatterND={"op_type": "ScatterND", "shape": [1, 1]},
)
REDUCTIONS = {reduction: {"reduction": reduction} for reduction in ("add", "mul", "max", "min")}
vary(
    "scatter-reduction.ScatterND",
    lambda n, **a: n.op("ScatterND", n.input(4, 8), n.const([[1]], np.int64), n.input(1, 8), **a),
    **REDUCTIONS,
)
vary(
    "scatter-reduction.ScatterElements",
    lambda n, **a: n.op("ScatterElements", n.input(4, 8), integers(n, [1, 8], 4), n.input(1, 8), **a),
    **REDUCTIONS,
)
for op_type in ("SpaceToDepth", "DepthToSpace"):
    vary(f"same-encoding.{op_type}", lambda n, op: n.move(op, n.input(*IMAGE), blocksize=2), same={"op": op_type})
    vary(
        f"same-encoding.{op_type}",
        lambda n, op: with_range(n, n.raw(op, n.input(*IMAGE), blocksize=2), -5, 7),
        QUANTIZED,
        other={"op": op_type},
    )
vary(
    "output-range",
    lambda n, op: with_range(n, n.raw(op, n.input(*IMAGE)), -1.3, 1.4),
    QUANTIZED,
    **{op: {"op": op} for op in ("Sigmoid", "Tanh", "Softmax", "HardSigmoid")},
)
vary(
    "output-range.Log",
    lambda n, low: with_range(n, n.raw("Log", uniform(n, IMAGE, 1, 4)), low, 1.4),
    QUANTIZED,
    narrow={"low": 0},
    wide={"low": -3},
)
vary(
    "fp16",
    lambda n, window: n.op("STFT", n.input(1, 128, 1), n.const(16, np.int64), window(n, np.hanning(32))),
    stft={"window": Net.const},
    stft_quantized_window={"window": Net.operand},
)
vary(
    "pad-end",
    lambda n: n.conv(
        n.move("Slice", n.move("Pad", n.input(1, 16, 10, 12), n.ints(*[0, 0, 0, 4] * 2)), *map(n.ints, (4, 20, 3))),
        16,
        4,
        1,
        3,
    ),
    left_by_a_slice={},
)
