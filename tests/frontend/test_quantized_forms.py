"""QOperator models, dynamic quantization, and weights of 4 bits or in blocks."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.frontend.workbench import parse, single


@pytest.mark.parametrize("scales", [0.004, [0.004, 0.002, 0.005, 0.003]])
def test_a_qoperator_model_is_raised(bench, scales):
    model = parse(
        """(float[1,3,8,8] x) => (float[1,5] y) {
            q = QuantizeLinear(x, s, z)
            a = QLinearConv <pads = [1,1,1,1]> (q, s, z, w1, ws, wz, s, z, b1)
            p = MaxPool <kernel_shape = [2,2], strides = [2,2]> (a)
            g = com.microsoft.QLinearSigmoid(p, s, z, unit, zero)
            l = com.microsoft.QLinearLeakyRelu <alpha = 0.2> (p, s, z, s, z)
            m = com.microsoft.QLinearMul(g, unit, zero, l, s, z, s, z)
            n = com.microsoft.QLinearAdd(m, s, z, p, s, z, t, z)
            c = com.microsoft.QLinearConcat <axis = 1> (t, z, n, t, z, p, s, z)
            v = com.microsoft.QLinearAveragePool <kernel_shape = [2,2]> (c, t, z, t, z)
            o = com.microsoft.QLinearGlobalAveragePool <channels_last = 0> (v, t, z, t, z)
            f = Flatten(o)
            h = QLinearMatMul(f, t, z, w2, small, signed_zero, s, z)
            e = com.microsoft.QLinearSoftmax <opset = 13> (h, s, z, unit, zero)
            y = DequantizeLinear(e, unit, zero) }""",
        17,
        ["com.microsoft"],
        **{"s": np.float32(0.03), "t": np.float32(0.05), "unit": np.float32(1 / 256), "small": np.float32(0.003)},
        **{"z": np.uint8(125), "zero": np.uint8(0), "signed_zero": np.int8(0)},
        w1=bench.integers(np.int8, 4, 3, 3, 3) // 2,  # Larger ones saturate in ONNX Runtime on AVX2.
        ws=np.float32(scales),
        wz=np.zeros_like(scales, np.int8),
        b1=np.int32([3000, -5000, 0, 900]),
        w2=bench.integers(np.int8, 8, 5) // 2,
    )
    bench.matches(model, None, "--strict", atol=0.02)
    tensors = bench.graph()["tensors"]
    assert [op["type"] for op in bench.ops() if tensors[op["outputs"][0]]["dtype"] != "uint8"] == ["Dequantize"]
    assert bench.work()["FullyConnected"] == 1


@pytest.mark.parametrize("attributes", [{"transB": 1, "alpha": 0.5}, {"transA": 1}])
@pytest.mark.parametrize("output", [{}, {"ys": np.float32(0.05), "yz": np.uint8(130)}])
def test_qgemm(bench, attributes, output):
    inputs = {"x": bench.integers(np.uint8, 4, 4), "xs": np.float32(0.02), "xz": np.uint8(100)}
    inputs |= {
        "w": bench.integers(np.int8, 4, 4) // 2,
        "ws": np.float32([0.01, 0.02, 0.015, 0.005]),
        "wz": np.zeros(4, np.int8),
    }
    inputs |= {"b": np.int32([900, -2000, 30, 4000])} | output
    bench.matches(*single("com.microsoft.QGemm", inputs, **attributes), "--strict", atol=1 if output else 1e-5)


def test_dynamic_quantization_runs_on_the_cpu(bench):
    model = parse(
        """(float[1,2,4,4] x) => (float[1,3,4,5] y) {
            q, s, z = DynamicQuantizeLinear(x)  c = ConvInteger <pads = [1,1,1,1]> (q, w1, z, wz)
            cf = Cast <to = 1> (c)  cs = Mul(s, ws)  a = Mul(cf, cs)
            r, t, u = DynamicQuantizeLinear(a)  m = MatMulInteger(r, w2, u, wz)
            mf = Cast <to = 1> (m)  ms = Mul(t, ws)  y = Mul(mf, ms) }""",
        w1=bench.integers(np.uint8, 3, 2, 3, 3),
        w2=bench.integers(np.uint8, 4, 5),
        ws=np.float32(0.002),
        wz=np.uint8(131),
    )
    bench.matches(model)
    assert bench.work("cpu")["DynamicQuantizeLinear"] == 2


def test_reshapes_between_a_dynamic_dq_and_its_linear_go(bench):
    model = parse(
        """(float[2,3,8] x) => (float[2,3,4] y) {
            q, s, z = DynamicQuantizeLinear(x)  d = DequantizeLinear(q, s, z)
            flat = Reshape(d, rows)  wd = DequantizeLinear(w, ws)
            g = Gemm <transB = 1> (flat, wd)  y = Reshape(g, whole) }""",
        rows=[6, 8],
        whole=[2, 3, 4],
        w=bench.integers(np.int8, 4, 8),
        ws=np.float32(0.01),
    )
    bench.matches(model)
    assert [op["type"] for op in bench.ops("npu")] == ["FullyConnected"]
    assert len(bench.ops("cpu")) == 2


def test_onnx_runtimes_fused_dynamic_products(bench):
    weight = {"w": bench.integers(np.int8, 8, 4) // 2}
    rest = {"ws": np.float32([0.01, 0.02, 0.03, 0.04]), "wz": np.int8([0, 1, -2, 3]), "b": bench.random(4)}
    bench.matches(*single("com.microsoft.DynamicQuantizeMatMul", {"x": bench.random(2, 3, 8)} | weight | rest))
    inputs = {"x": bench.integers(np.uint8, 3, 8)} | weight | {"xs": np.float32([0.02]), "ws": rest["ws"]}
    inputs |= {"xz": np.uint8([90]), "wz": rest["wz"], "b": rest["b"]}
    bench.matches(*single("com.microsoft.MatMulIntegerToFloat", inputs, fed=("x", "xs", "xz")))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_matmul_n_bits(bench, bits, has_zero_points):
    rows, blocks, block = 5, 3, 16
    inputs = {
        "x": bench.random(2, 2, blocks * block),
        "w": bench.integers(np.uint8, rows, blocks, block * bits // 8),
        "scales": np.abs(bench.random(rows, blocks, scale=0.02)),
        "zeros": bench.integers(np.uint8, rows, -(-blocks * bits // 8)) if has_zero_points else None,
        "groups": None,
        "bias": bench.random(rows),
    }
    bench.matches(
        *single("com.microsoft.MatMulNBits", inputs, bits=bits, K=blocks * block, N=rows, block_size=block), atol=1e-4
    )
    assert bench.work() == {"FullyConnected": 1}


def linear_with_int4(bench, dequantize, **constants):
    weight = helper.make_tensor("w", TensorProto.INT4, (32, 4), bench.rng.integers(-7, 8, 128))
    return parse(
        f"""(float[3,32] x) => (float[3,4] y) {{
            xq = QuantizeLinear(x, s, z)  xd = DequantizeLinear(xq, s, z)
            {dequantize}
            p = MatMul(xd, wd)  pq = QuantizeLinear(p, t, z)  y = DequantizeLinear(pq, t, z) }}""",
        w=weight,
        s=np.float32(2e-4),
        t=np.float32(1e-3),
        z=np.uint16(32000),
        **constants,
    )


def weight_encoding(bench):
    (linear,) = (op for op in bench.ops() if op["type"] == "FullyConnected")
    return bench.graph()["tensors"][linear["inputs"][1]]["encoding"]


def test_int4_weights(bench):
    model = linear_with_int4(bench, "wd = DequantizeLinear <axis = 1> (w, ws)", ws=np.float32([0.1, 0.2, 0.05, 0.07]))
    bench.matches(model, None, "--strict", atol=1.1e-3)
    assert (weight_encoding(bench)["bits"], weight_encoding(bench)["axis"]) == (4, 0)


def test_lpbq_weights_are_on_the_npu_from_v69(bench):
    model = linear_with_int4(
        bench,
        "ws = DequantizeLinear <axis = 1> (m, c)  wd = DequantizeLinear <axis = 0, block_size = 16> (w, ws)",
        m=np.uint8([[1, 16, 7, 3], [16, 2, 16, 16]]),
        c=np.float32([0.01, 0.02, 0.005, 0.007]),
    )
    bench.matches(model, None, "--strict", "--target", "v69", atol=1.1e-3)
    assert (weight_encoding(bench)["bits"], weight_encoding(bench)["block_size"]) == (4, 16)
    assert "v69" in bench.refusal(model, "--strict", "--target", "v68")


def test_weights_with_a_float_scale_for_each_block(bench):
    dequantize = "wd = DequantizeLinear <axis = 0, block_size = 16> (w, ws)"
    bench.matches(linear_with_int4(bench, dequantize, ws=np.abs(bench.random(2, 4, scale=0.1))), atol=1.1e-3)
    assert weight_encoding(bench)["block_size"] == 16


def test_onnx_runtimes_own_pair(bench):
    model = parse(
        """(float[8] x) => (float[8] y) {
            q = com.microsoft.QuantizeLinear(x, s, z)  d = com.microsoft.DequantizeLinear(q, s, z)  a = Abs(d)
            r = com.microsoft.QuantizeLinear(a, s, z)  y = com.microsoft.DequantizeLinear(r, s, z) }""",
        17,
        ["com.microsoft"],
        s=np.float32(1e-4),
        z=np.uint16(30000),
    )
    bench.matches(model, None, "--strict")
    assert [op["type"] for op in bench.ops()] == ["Quantize", "ElementWiseAbs", "Dequantize"]
