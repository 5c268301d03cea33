"""Emitted ONNX avoids the forms that Qualcomm's compiler gets wrong, and still means the same."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.acceptance.net import evaluate
from tests.frontend.workbench import parse, single


def emitted(bench, op_type):
    return [node for node in onnx.load(bench.legal).graph.node if node.op_type == op_type]


def stored(bench, name):
    (tensor,) = [tensor for tensor in onnx.load(bench.legal).graph.initializer if tensor.name == name]
    return tensor


def integers_behind(bench, name):
    (node,) = [node for node in emitted(bench, "DequantizeLinear") if node.output[0] == name]
    return onnx.numpy_helper.to_array(stored(bench, node.input[0]))


@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(
    ("op_type", "attributes"), [("AveragePool", {}), ("AveragePool", {"count_include_pad": 1}), ("LpPool", {})]
)
def test_a_pool_does_no_padding_of_its_own(bench, op_type, attributes, ceil_mode):
    window = {"kernel_shape": [3, 4], "strides": [2, 3], "pads": [1, 0, 1, 2], "ceil_mode": ceil_mode}
    bench.matches(*single(op_type, {"x": bench.random(1, 2, 8, 9)}, **window, **attributes), "--strict")
    (pool,) = emitted(bench, op_type)
    assert not any(size for attribute in pool.attribute if attribute.name == "pads" for size in attribute.ints)


@pytest.mark.parametrize(
    ("shape", "pads", "first"), [((2, 3, 4), [0, 1, 0, 0, 2, 3], [0, 1, 0, 0, 2, 0]), ((3, 4), [1, 0, 2, 3], [4, 8])]
)
def test_the_end_of_the_last_axis_is_padded_on_a_matrix(bench, shape, pads, first):
    inputs = {"x": bench.random(*shape), "pads": pads, "value": np.float32(1.5)}
    bench.matches(*single("Pad", inputs), "--strict")
    amounts = [onnx.numpy_helper.to_array(stored(bench, pad.input[1])).tolist() for pad in emitted(bench, "Pad")]
    assert amounts == [first, [0, 0, 0, 3]]


@pytest.mark.parametrize(("start", "last"), [(1, [0, 0, 2, 0, 0, 3]), (2, [0, 0, 0, 3])])
def test_an_end_that_a_slice_leaves_alone_is_padded_on_a_matrix(bench, start, last):
    text = "(float[2,3,4] x) => (float[2,3,?] y) { p = Pad(x, pads)  y = Slice(p, start, end, axis) }"
    bench.matches(parse(text, pads=[0, 0, 2, 0, 0, 3], start=[start], end=[9], axis=[2]), None, "--strict")
    assert onnx.numpy_helper.to_array(stored(bench, emitted(bench, "Pad")[-1].input[1])).tolist() == last


@pytest.mark.parametrize("op_type", ["ReduceMax", "ReduceMin", "ReduceMean", "ReduceSum", "ReduceL2"])
def test_a_reduction_leaves_out_axes_of_one_element(bench, op_type):
    bench.matches(*single(op_type, {"x": bench.random(2, 3, 1), "axes": [1, 2]}, keepdims=0), "--strict")
    assert onnx.numpy_helper.to_array(stored(bench, emitted(bench, op_type)[0].input[1])).tolist() == [1]


@pytest.mark.parametrize(("depth", "before", "after"), [(5, 0, 0), (3, 0, 0), (1, 1, 2), (4, 1, 0)])
def test_a_3d_convolution_of_one_step_in_depth_has_no_stride_there(bench, depth, before, after):
    inputs = {"x": bench.random(1, 2, depth, 4, 4), "w": bench.random(3, 2, 3, 2, 2)}
    bench.matches(*single("Conv", inputs, strides=[3, 2, 1], pads=[before, 0, 0, after, 0, 0]), "--strict")
    assert helper.get_node_attr_value(emitted(bench, "Conv")[0], "strides") == [1, 2, 1]


@pytest.mark.parametrize(
    ("op_type", "indices", "updates", "wrapped"),
    [
        ("Gather", [-1, 2, -4], None, [3, 2, 0]),
        ("GatherElements", [[-1, 2]], None, [[3, 2]]),
        ("ScatterElements", [[-1, 2]], (1, 2), [[3, 2]]),
        ("ScatterND", [[-1, -1], [1, 0]], (2,), [[3, 1], [1, 0]]),
    ],
)
def test_no_index_is_negative(bench, op_type, indices, updates, wrapped):
    inputs = {"x": bench.random(4, 2), "i": indices} | ({"u": bench.random(*updates)} if updates else {})
    model, feeds = single(op_type, inputs, fed=("x", "i"))
    bench.matches(model, feeds, "--strict")
    legal, (node,) = onnx.load(bench.legal), emitted(bench, op_type)
    legal.graph.output.append(helper.make_empty_tensor_value_info(node.input[1]))
    assert evaluate(legal, feeds)[node.input[1]].tolist() == wrapped


def test_weights_in_blocks_are_signed(bench):
    model = parse(
        """(float[2,16] x) => (float[2,3] y) {
            q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
            v = DequantizeLinear <axis = 1, block_size = 8> (w, ws, wz)
            g = Gemm <transB = 1> (d, v)  r = QuantizeLinear(g, s, z)  y = DequantizeLinear(r, s, z) }""",
        s=np.float32(2e-4),
        z=np.uint16(32768),
        w=helper.make_tensor("", TensorProto.UINT4, [3, 16], bench.rng.integers(0, 16, 48).tolist()),
        ws=np.full((3, 2), 0.05, np.float32),
        wz=helper.make_tensor("", TensorProto.UINT4, [3, 2], [8] * 6),
    )
    bench.matches(model, None, "--strict", atol=3e-4)
    (weight,) = [node for node in emitted(bench, "DequantizeLinear") if node.attribute]
    assert stored(bench, weight.input[0]).data_type == TensorProto.INT4


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(("inputs", "width"), [("d, v", TensorProto.INT4), ("d, v, b", TensorProto.INT8)])
def test_a_4_bit_weight_of_one_scale_is_widened_beside_a_bias(bench, op_type, inputs, width):
    model = parse(
        f"""(float[1,4,2,2] x) => (float[1,4,2,2] y) {{
            q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  v = DequantizeLinear(w, ws)
            b = DequantizeLinear(bq, bs)
            c = {op_type}({inputs})  r = QuantizeLinear(c, s, z)  y = DequantizeLinear(r, s, z) }}""",
        s=np.float32(2**-5),
        z=np.uint8(128),
        w=helper.make_tensor("", TensorProto.INT4, [4, 4, 1, 1], bench.rng.integers(-7, 8, 16).tolist()),
        ws=np.float32(2**-4),
        bq=np.int32([100, -200, 300, 50]),
        bs=np.float32(2**-9),
    )
    bench.matches(model, None, "--strict")
    (weight,) = [tensor for tensor in onnx.load(bench.legal).graph.initializer if len(tensor.dims) == 4]
    assert weight.data_type == width


def test_16_bit_weights_with_a_scale_for_each_channel_are_signed(bench):
    model = parse(
        """(float[1,4,2,2] x) => (float[1,3,2,2] y) {
            q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  v = DequantizeLinear <axis = 0> (w, ws, wz)
            c = Conv(d, v)  r = QuantizeLinear(c, s, z)  y = DequantizeLinear(r, s, z) }""",
        s=np.float32(2e-4),
        z=np.uint16(32768),
        w=bench.integers(np.uint16, 3, 4, 1, 1),
        ws=np.float32([1e-5, 2e-5, 3e-5]),
        wz=np.full(3, 32768, np.uint16),
    )
    bench.matches(model, None, "--strict", atol=3e-4)
    (weight,) = [node for node in emitted(bench, "DequantizeLinear") if node.attribute]
    assert stored(bench, weight.input[0]).data_type == TensorProto.INT16


@pytest.mark.parametrize(
    ("kernel", "strides", "kept"),
    [(3, [2, 2], [2, 2]), (2, [2, 2], [2, 1]), (3, [3, 3], [3, 3]), (3, [1, 4], [1, 2]), (3, [5, 3], [1, 1])],
)
def test_an_8_bit_depthwise_convolution_leaves_odd_strides_to_a_slice(bench, kernel, strides, kept):
    model = parse(
        f"""(float[1,4,12,14] x) => (float[1,4,?,?] y) {{
            q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  v = DequantizeLinear(w, ws)
            c = Conv <group = 4, strides = {strides}, pads = [1, 0, 0, 1]> (d, v)
            r = QuantizeLinear(c, s, z)  y = DequantizeLinear(r, s, z) }}""",
        s=np.float32(2**-5),
        z=np.uint8(128),
        w=bench.integers(np.int8, 4, 1, kernel, kernel),
        ws=np.float32(2**-8),
    )
    bench.matches(model, None, "--strict")
    assert helper.get_node_attr_value(emitted(bench, "Conv")[0], "strides") == kept


def test_a_slope_has_no_leading_axes(bench):
    bench.matches(*single("PRelu", {"x": bench.random(2, 3, 4), "slope": bench.random(1, 1, 4)}), "--strict")
    assert stored(bench, emitted(bench, "PRelu")[0].input[1]).dims == [4]


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    ("op_type", "shape", "attributes", "kernel"),
    [
        ("Conv", [3, 4, 8, 8], "", [8, 8]),
        ("Conv", [3, 4, 9, 19], "<pads = [4, 0, 3, 9]>", [5, 7]),
        ("Conv", [3, 4, 1, 16], "<strides = [1, 2]>", [1, 16]),
        ("Conv", [3, 4, 1, 17], "<strides = [1, 2]>", [1, 9]),
        ("Conv", [3, 4, 1, 9], "<strides = [2, 2]>", [1, 5]),
        ("Conv", [3, 4, 2, 3], "<dilations = [3, 2], strides = [1, 2], pads = [1, 0, 0, 2]>", [1, 1]),
        ("Conv", [3, 4, 1, 3], "<dilations = [2, 1]>", [1, 3]),
        ("Conv", [6, 2, 3, 11], "<group = 2, dilations = [2, 1]>", [1, 6]),
        ("Conv", [4, 1, 1, 15], "<group = 4, pads = [0, 7, 0, 7]>", [1, 8]),
        ("ConvTranspose", [4, 3, 1, 16], "<strides = [1, 2]>", [1, 16]),
        ("ConvTranspose", [4, 3, 9, 19], "<strides = [1, 2], pads = [1, 2, 0, 3], output_padding = [0, 1]>", [5, 10]),
        ("ConvTranspose", [4, 3, 1, 11], "<group = 2>", [1, 6]),
    ],
)
def test_a_16_bit_kernel_is_short_and_dense(bench, op_type, shape, attributes, kernel, is_constant):
    edge, stored_weight = ("", "") if is_constant else (f", float{shape} u", "w = QuantizeLinear(u, ws, wz)")
    model = parse(
        f"""(float[2,4,11,24] x {edge}) => (float[?,?,?,?] y) {{
            q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
            {stored_weight}  v = DequantizeLinear(w, ws, wz)
            c = {op_type} {attributes} (d, v)  r = QuantizeLinear(c, t, z)  y = DequantizeLinear(r, t, z) }}""",
        s=np.float32(2**-12),
        t=np.float32(2**-6),
        z=np.uint16(30000),
        ws=np.float32(2**-13),
        wz=np.uint16(32768),
        **({"w": bench.integers(np.uint16, *shape)} if is_constant else {}),
    )
    bench.matches(model, None, "--strict", atol=2**-6)
    (conv,) = emitted(bench, op_type)
    assert helper.get_node_attr_value(conv, "kernel_shape") == kernel
    assert "dilations" not in [attribute.name for attribute in conv.attribute]


@pytest.mark.parametrize("clamp", ["Min(d, h)", 'Clip(d, "", one)'])
@pytest.mark.parametrize(("zero", "bound_slot"), [(np.uint8(128), 1), (np.uint16(32768), 0)])
def test_a_16_bit_min_has_its_bound_first(bench, clamp, zero, bound_slot):
    model = parse(
        f"""(float[4,8] x) => (float[4,8] y) {{
            q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  h = DequantizeLinear(high, s, z)
            c = {clamp}  r = QuantizeLinear(c, s, z)  y = DequantizeLinear(r, s, z) }}""",
        s=np.float32(2**-5),
        z=zero,
        high=zero + zero.dtype.type(32),
        one=np.float32(1),
    )
    bench.matches(model, None, "--strict")
    (node,) = emitted(bench, "Min")
    assert integers_behind(bench, node.input[bound_slot]) == int(zero) + 32


@pytest.mark.parametrize("bounds", [{"low": np.float32(0.25)}, {"low": None, "high": np.float32(0.25)}])
def test_a_float_clip_of_one_side_stays_a_clip_at_rank_5(bench, bounds):
    x = bench.random(2, 3, 1, 2, 4)
    bench.matches(*single("Clip", {"x": x} | bounds), "--strict")
    assert [node.op_type for node in onnx.load(bench.legal).graph.node] == ["Clip"]


@pytest.mark.parametrize("fed", [("x",), ("x", "i")])
def test_a_gather_reaches_rank_5_by_a_reshape(bench, fed):
    model = parse(
        f"""(float[2,3,4,3] x {", int64[2,2] i" * ("i" in fed)}) => (float[2,3,2,2,3] y) {{
            q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)
            g = Gather <axis = 2> (d, i)  r = QuantizeLinear(g, s, z)  y = DequantizeLinear(r, s, z) }}""",
        s=np.float32(2**-5),
        z=np.uint8(128),
        **({} if "i" in fed else {"i": [[0, -1], [2, 0]]}),
    )
    feeds = {"x": bench.random(2, 3, 4, 3), "i": np.int64([[0, -1], [2, 0]])}
    feeds = {name: feeds[name] for name in fed}
    bench.matches(model, feeds, "--strict")
    legal, (node,) = onnx.load(bench.legal), emitted(bench, "Gather")
    legal.graph.output.append(helper.make_empty_tensor_value_info(node.output[0]))
    assert evaluate(legal, feeds)[node.output[0]].shape == (2, 3, 4, 3)


@pytest.mark.parametrize(("op_type", "slot"), [("Conv", 1), ("ConvTranspose", 0)])
@pytest.mark.parametrize("size", ["2", "2,2"])  # A 1-D convolution is followed by a Squeeze.
def test_a_constant_added_after_a_transposed_convolution_comes_first(bench, op_type, slot, size):
    ones = [1] * len(size.split(","))
    model = parse(
        f"""(float[1,3,{size}] x) => (float[1,3,{size}] y) {{
            q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  v = DequantizeLinear(w, ws)
            c = {op_type}(d, v)  cq = QuantizeLinear(c, s, z)  cd = DequantizeLinear(cq, s, z)
            k = DequantizeLinear(addend, s, z)
            a = Add(cd, k)  r = QuantizeLinear(a, s, z)  y = DequantizeLinear(r, s, z) }}""",
        s=np.float32(2**-5),
        z=np.uint8(128),
        w=bench.integers(np.int8, 3, 3, *ones),
        ws=np.float32(2**-8),
        addend=np.uint8([100, 140, 150]).reshape(3, *ones),
    )
    bench.matches(model, None, "--strict")
    (node,) = emitted(bench, "Add")
    assert integers_behind(bench, node.input[slot]).ravel().tolist() == [100, 140, 150]
