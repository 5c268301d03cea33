"""Each op that HTP has, or that a rewrite makes legal, is on the NPU in float and quantized. The rest say why not."""

import numpy as np
import onnx
import pytest

from tests.acceptance.checks import compare
from tests.acceptance.net import FLAVOURS, build, evaluate
from tests.frontend.workbench import parse, single

IMAGE = 1, 4, 6, 8
ANY = 2, 3, 5


def unit(n, *shape, low=-0.9, high=0.9):
    return n.qdq(n.plain_input(n.rng.uniform(low, high, shape or ANY).astype(np.float32)))


def positive(n):
    return unit(n, low=0.5, high=3)


def mask(n):
    return n.plain_input(n.random(*ANY) > 0)


def indices(n, limit, *shape):
    return n.plain_input(n.rng.integers(0, limit, shape))


def on(op, *shape, ints=(), how="op", **attributes):
    """`op` on one input, and on constant lists."""
    return lambda n: getattr(n, how)(op, n.input(*(shape or ANY)), *(n.ints(*v) for v in ints), **attributes)


def moved(op, *shape, **options):
    return on(op, *shape, how="move", **options)


def many(op):
    return lambda n: n.op(op, *(n.input(*ANY) for _ in range(4)))


def norm(op, size, *shape, parameters=2, opset=21, **attributes):
    def graph(n):
        n.opset = opset
        x = n.input(*shape)
        scale = n.const(n.random(*size)) if n.flavour.activations is None else uint8_operand(n, n.random(*size))
        return n.op(op, x, scale, *[n.operand(n.random(*size))][: parameters - 1], **attributes)

    return graph


def uint8_operand(n, values):
    return n.raw("DequantizeLinear", n.const(values * 30 + 128, np.uint8), n.const(1 / 30), n.const(128, np.uint8))


def resize(*scales, shape=IMAGE, **attributes):
    return lambda n: n.move("Resize", n.input(*shape), "", n.const([1, 1, *scales]), **attributes)


def top_k(axis):
    def graph(n):
        x = n.input(*ANY)
        values, positions = n.raw_many(2, "TopK", x, n.ints(2), axis=axis)
        return [n.qdq(values, n.encodings.get(x)), positions]

    return graph


def split(n):
    x = n.input(*ANY)
    return [n.qdq(part, n.encodings.get(x)) for part in n.raw_many(2, "Split", x, n.ints(1, 4), axis=2)]


def shuffle(shape, split, permutation, joined):
    def graph(n):
        x = n.move("Reshape", n.input(*shape), n.ints(*split))
        return n.move("Reshape", n.move("Transpose", x, perm=permutation), n.ints(*joined))

    return graph


def scatter_elements(n):
    x = n.input(3, 4)
    updates = n.qdq(n.plain_input(n.random(3, 1)), n.encodings.get(x))
    return n.move("ScatterElements", x, indices(n, 4, 3, 1), updates, axis=1)


def batch_norm(n):
    scale = n.const(n.random(4)) if n.flavour.activations is None else uint8_operand(n, n.random(4))
    statistics = n.const(n.random(4)), n.const(n.random(4) ** 2 + 0.1)
    return n.op("BatchNormalization", n.input(*IMAGE), scale, n.operand(n.random(4)), *statistics)


def roi_align(n):
    boxes = n.operand([[0, 0, 4, 4], [1, 2, 7, 5]])
    sampling = {"sampling_ratio": 2, "coordinate_transformation_mode": "output_half_pixel"}
    return n.op("RoiAlign", n.input(*IMAGE), boxes, n.ints(0, 0), output_height=2, output_width=2, **sampling)


def rotary(n):
    n.opset = 23
    return n.op("RotaryEmbedding", n.input(1, 2, 3, 8), n.operand(n.random(1, 3, 4)), n.operand(n.random(1, 3, 4)))


def attention(n):
    n.opset = 23
    return n.op("Attention", *(n.input(1, 2, 4, 8) for _ in range(3)), is_causal=1)


POOL = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}

# These stay quantized throughout.
QUANTIZED = {
    **{op: on(op) for op in ("Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Exp", "Sin", "Cos", "Atan")},
    **{op: on(op) for op in ("Relu", "Sigmoid", "Tanh", "Elu", "Gelu", "HardSwish", "LeakyRelu", "Selu", "Softplus")},
    **{op: on(op) for op in ("HardSigmoid", "ThresholdedRelu", "Softmax", "LogSoftmax", "LpNormalization")},
    **{op: lambda n, op=op: n.op(op, positive(n)) for op in ("Log", "Sqrt", "Reciprocal")},
    **{op: lambda n, op=op: n.op(op, unit(n)) for op in ("Asin", "Tan")},
    **{op: lambda n, op=op: n.op(op, positive(n), positive(n)) for op in ("Div", "Pow")},
    **{op: lambda n, op=op: n.op(op, n.input(*ANY), n.input(5)) for op in ("Add", "Sub", "Mul", "Sum", "Max", "Min")},
    **{
        op: lambda n, op=op: n.raw(op, n.input(*ANY), n.input(5))
        for op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")
    },
    **{op: on(op, ints=[(0, 2)], keepdims=0) for op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")},
    **{op: on(op, how="raw", axis=1) for op in ("ArgMax", "ArgMin")},
    **{op: on(op, *IMAGE) for op in ("GlobalAveragePool", "GlobalMaxPool")},
    **{op: on(op, *IMAGE, **POOL) for op in ("AveragePool", "MaxPool", "LpPool")},
    **{op: moved(op, *IMAGE, blocksize=2) for op in ("DepthToSpace", "SpaceToDepth")},
    **{f"{op}.many": many(op) for op in ("Max", "Min")},
    "Where": lambda n: n.op("Where", mask(n), n.input(*ANY), n.input(5)),
    "PRelu": lambda n: n.op("PRelu", n.input(*IMAGE), n.operand(n.random(4, 1, 1))),
    "Clip": lambda n: n.op("Clip", n.input(*ANY), n.const(-0.5), n.const(0.7)),
    "Softmax.first_axis": on("Softmax", *IMAGE, axis=1),
    "LogSoftmax.first_axis": on("LogSoftmax", axis=0),
    "Conv.3d": lambda n: n.conv(n.input(1, 2, 4, 5, 6), 2, 3, 2, 3, 3),
    "ConvTranspose.3d": lambda n: n.deconv(n.input(1, 2, 3, 3, 3), 2, 3, 2, 2, 2, strides=[2, 2, 2]),
    "MaxPool.ceil": moved("MaxPool", *IMAGE, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    "MaxPool.3d": moved("MaxPool", 1, 2, 5, 6, 7, kernel_shape=[2, 3, 2], strides=[2, 1, 2], pads=[1, 1, 0] * 2),
    "GlobalMaxPool.3d": moved("GlobalMaxPool", 1, 2, 3, 4, 5),
    "AveragePool.1d": on("AveragePool", 1, 3, 9, kernel_shape=[3], pads=[1, 1], count_include_pad=1),
    "AveragePool.3d": on("AveragePool", 1, 2, 4, 4, 4, kernel_shape=[2, 2, 2]),
    "MatMul": lambda n: n.op("MatMul", n.input(2, 3, 4, 5), n.input(3, 5, 2)),
    "MatMul.vector": lambda n: n.op("MatMul", n.input(*ANY), n.operand(n.random(5))),
    "Einsum": lambda n: n.op("Einsum", n.input(2, 3, 4), n.input(2, 5, 3), equation="bci,bkc->bki"),
    "BatchNormalization": batch_norm,
    "InstanceNormalization": norm("InstanceNormalization", [4], *IMAGE),
    "InstanceNormalization.1d": norm("InstanceNormalization", [3], *ANY),
    "LayerNormalization": norm("LayerNormalization", [5], *ANY),
    "LayerNormalization.two_axes": norm("LayerNormalization", [3, 5], *ANY, axis=1),
    "RMSNormalization": norm("RMSNormalization", [5], *ANY, parameters=1, opset=23),
    "TopK": top_k(-1),
    "TopK.middle_axis": top_k(1),
    "CumSum": lambda n: n.op("CumSum", n.input(*ANY), n.const(1, np.int64)),
    "Flatten": moved("Flatten"),
    "Squeeze": moved("Squeeze", *IMAGE, ints=[(0,)]),
    "Transpose": moved("Transpose"),
    "Concat": lambda n: n.op("Concat", n.input(*ANY), n.input(2, 1, 5), axis=1),
    "Slice": moved("Slice", ints=[(-1, 1), (0, 3), (2, 1), (-2, 1)]),
    "Split": split,
    "Tile": moved("Tile", ints=[(2, 1, 2)]),
    "Expand": moved("Expand", 3, 1, ints=[(2, 3, 4)]),
    **{
        f"Pad.{mode}": moved("Pad", *IMAGE, ints=[(0, 0, 1, 2, 0, 0, 2, 0)], mode=mode)
        for mode in ("constant", "reflect", "edge", "wrap")
    },
    "Pad.edge_1d": moved("Pad", ints=[(0, 0, 2, 0, 0, 1)], mode="edge"),
    "Pad.reflect_3d": moved("Pad", 1, 2, 3, 4, 5, ints=[(0, 0, 1, 3, 0, 0, 0, 2, 0, 4)], mode="reflect"),
    "Pad.negative": moved("Pad", ints=[(0, -1, 2, 0, 0, -1)]),
    "Gather": lambda n: n.move("Gather", n.input(*ANY), indices(n, 3, 2, 2), axis=1),
    "GatherElements": lambda n: n.move("GatherElements", n.input(*ANY), indices(n, 5, 2, 3, 2), axis=2),
    "GatherND": lambda n: n.move("GatherND", n.input(*ANY), indices(n, 2, 4, 2)),
    "ScatterElements": scatter_elements,
    "ScatterND": lambda n: n.op("ScatterND", n.input(*ANY), indices(n, 2, 1, 2), n.input(1, 5)),
    "ScatterND.slice": lambda n: n.op("ScatterND", n.input(4, 5), n.const([[1], [2]], np.int64), n.input(2, 5)),
    "Resize.nearest": resize(2, 3, **NEAREST),
    "Resize.nearest_default": resize(2, 2),
    "Resize.nearest_1d": resize(2, shape=ANY, **NEAREST),
    "Resize.linear": resize(2, 0.5, mode="linear"),
    "Resize.linear_1d": resize(3, shape=ANY, mode="linear"),
    "Resize.corners": resize(2, 2, mode="linear", coordinate_transformation_mode="align_corners"),
    "Resize.cubic": resize(2, 2, mode="cubic"),
    "GridSample": lambda n: n.op("GridSample", n.input(*IMAGE), unit(n, 1, 3, 3, 2)),
    "RoiAlign": roi_align,
    "shuffle.channels": shuffle(IMAGE, (1, 2, 2, 6, 8), (0, 2, 1, 3, 4), IMAGE),
    "shuffle.pixels": shuffle((2, 8, 3, 5), (2, 2, 2, 2, 3, 5), (0, 1, 4, 2, 5, 3), (2, 2, 6, 10)),
    "shuffle.windows": shuffle((2, 6, 8, 3), (2, 2, 3, 2, 4, 3), (0, 1, 3, 2, 4, 5), (8, 12, 3)),
}

# Where these are quantized, they become a float island.
ISLANDS = {
    "Resize.antialias": resize(0.5, 0.5, mode="linear", antialias=1),
    "STFT": lambda n: n.op("STFT", n.input(1, 40, 1), n.const(4, np.int64), n.operand(np.hanning(8))),
    **{f"{op}.many": many(op) for op in ("Sum", "Mean")},
    "ReduceL2": on("ReduceL2", ints=[(1,)]),
    "GroupNormalization": norm("GroupNormalization", [4], *IMAGE, num_groups=2),
    "GroupNormalization.1d": norm("GroupNormalization", [4], 2, 4, 6, num_groups=2),
    "LRN": on("LRN", *IMAGE, size=3),
    "LayerNormalization.per_axis": lambda n: n.op("LayerNormalization", n.input(*ANY), n.weight(5).name),
    "RotaryEmbedding": rotary,
    "Attention": attention,
    "OneHot": lambda n: n.op("OneHot", indices(n, 4, 2, 3), n.const(4, np.int64), n.const([0, 1])),
    "Cast.to_int": on("Cast", how="raw", to=onnx.TensorProto.INT32),
    "Cast.to_bool": on("Cast", how="raw", to=onnx.TensorProto.BOOL),
    "Cast.from_bool": lambda n: n.op("Cast", mask(n), to=onnx.TensorProto.FLOAT),
}

PLAIN = {
    **{op: lambda n, op=op: n.raw(op, mask(n), mask(n)) for op in ("And", "Or", "Xor")},
    **{
        op: lambda n, op=op: n.raw(op, n.plain_input(np.float32([0, np.nan, np.inf, -np.inf, 3e38])))
        for op in ("IsNaN", "IsInf")
    },
    "Asin.limits": lambda n: n.raw("Asin", n.plain_input(np.float32([-1, 0, 1e-6, 0.99999, 1]))),
    "Not": lambda n: n.raw("Not", mask(n)),
    "Mod": lambda n: n.raw("Mod", indices(n, 50, 7), n.ints(-3)),
}

ON_THE_CPU = {
    "Erf": on("Erf"),
    "ReduceProd": on("ReduceProd", ints=[(1,)]),
    "Pad.wrap_twice": moved("Pad", ints=[(0, 0, 0, 0, 0, 7)], mode="wrap"),
    "Trilu": moved("Trilu"),
    "AveragePool.dilated": on("AveragePool", *IMAGE, kernel_shape=[2, 2], dilations=[2, 2]),
    "GridSample.cubic": lambda n: n.op("GridSample", n.input(*IMAGE), unit(n, 1, 3, 3, 2), mode="cubic"),
}

GRAPHS = QUANTIZED | ISLANDS | PLAIN | ON_THE_CPU


@pytest.mark.parametrize(
    ("name", "flavour"),
    [(name, f) for name in GRAPHS for f in (["float"] if name in PLAIN else ["float", "u8", "u16"])],
)
def test_op(bench, seed, name, flavour):
    net, model = build(GRAPHS[name], FLAVOURS[flavour], seed)
    expected = evaluate(model, net.feeds)
    on_the_cpu = name in ON_THE_CPU
    repairs = bench.compile(model, "--emit-onnx", bench.legal, *([] if on_the_cpu else ["--strict"]))

    steps = 8 if "Repaired" in repairs else 1
    compare("run", bench.run(net.feeds), expected, net, steps)
    compare("emitted ONNX", evaluate(str(bench.legal), net.feeds), expected, net, steps)
    graph = bench.graph()
    ops = [op for partition in graph["partitions"] for op in partition["ops"]]
    assert any(op.get("reason") for op in ops) == on_the_cpu
    if name in QUANTIZED and flavour != "float" and (name, flavour) != ("LRN", "u16"):  # HTP has no 16-bit LRN.
        in_float = [op["type"] for op in ops if graph["tensors"][op["outputs"][0]]["dtype"] == "float32"]
        assert set(in_float) <= {"Dequantize"}


def test_verify_finds_indices_that_an_axis_of_one_element_takes(bench):
    model, feeds = single("Gather", {"x": bench.random(1, 3), "i": [0] * 8}, fed=("x", "i"))
    bench.matches(model, feeds, "--verify")


def test_verify_tells_a_tensor_from_a_view_that_rounds_it_again(bench):
    text = """(float[8] x) => (float[2,8] y) {
        a = Exp(x)  q = QuantizeLinear(a, narrow)  clipped = DequantizeLinear(q, narrow)
        p = QuantizeLinear(x, wide)  first = DequantizeLinear(p, wide)
        both = SequenceConstruct(first, clipped)  joined = ConcatFromSequence<axis = 0, new_axis = 1>(both)
        r = QuantizeLinear(joined, wide)  y = DequantizeLinear(r, wide) }"""
    bench.matches(parse(text, narrow=np.float32(0.001), wide=np.float32(0.03)), None, "--verify")
