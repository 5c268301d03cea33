"""What ONNX Runtime's quantizers and old exporters write, and the corners where a specification is easy to misread."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.acceptance.command import call
from tests.acceptance.net import evaluate
from tests.frontend.workbench import parse, single


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_linear_resize_of_stored_integers(bench, dtype):
    x, scales = bench.integers(dtype, 1, 2, 4, 4), np.array([1, 1, 2, 2], np.float32)
    bench.matches(*single("Resize", {"x": x, "roi": None, "scales": scales}, mode="linear"), atol=1)


def four_bits(bench, kind, *shape):
    return helper.make_tensor("", kind, shape, bench.rng.bytes(np.prod(shape) // 2), raw=True)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("kind", ["INT4", "UINT4", "packed", "bytes"])
def test_an_embedding_in_blocks(bench, kind, has_zeros):
    if kind.isupper():
        table, zeros = (four_bits(bench, getattr(TensorProto, kind), 6, width) for width in (64, 4))
    else:
        table, zeros = (bench.integers(np.uint8, 6, width // (2 if kind == "packed" else 1)) for width in (64, 4))
    bits, operands = 8 if kind == "bytes" else 4, "t, i, s, z" if has_zeros else "t, i, s"
    text = f"""(int64[3] i) => (float[3,64] y) {{
        y = com.microsoft.GatherBlockQuantized<block_size = 16, bits = {bits}>({operands}) }}"""
    model = parse(text, domains=["com.microsoft"], t=table, s=np.abs(bench.random(6, 4)), z=zeros)
    bench.matches(model, {"i": np.array([5, 0, -2])})


def test_four_bit_weights_with_zero_points_that_are_floats(bench):
    inputs = {"x": bench.random(2, 3, 40), "w": bench.integers(np.uint8, 5, 3, 8), "s": np.abs(bench.random(15))}
    inputs["z"] = 8 + bench.random(15)
    bench.matches(*single("com.microsoft.MatMulNBits", inputs, K=40, N=5, bits=4, block_size=16), atol=1e-4)


@pytest.mark.parametrize("parameters", [(2,), (2, 32)], ids=["per tensor", "per channel"])
def test_a_dynamically_quantized_lstm(bench, parameters):
    inputs = {
        "x": bench.random(5, 1, 6),
        "w": bench.integers(np.int8, 2, 6, 32) // 2,
        "r": bench.integers(np.int8, 2, 8, 32) // 2,
    }
    inputs |= {"b": bench.random(2, 64), "lengths": None, "h": None, "c": None, "p": None}
    for name in "wr":
        inputs[f"{name}_scale"] = bench.rng.uniform(0.002, 0.004, parameters).astype(np.float32)
        inputs[f"{name}_zero"] = np.zeros(parameters, np.int8)
    # ONNX Runtime also rounds the activations to 8 bits, and with weights of over 7 bits its sums can saturate.
    model, feeds = single("com.microsoft.DynamicQuantizeLSTM", inputs, 3, hidden_size=8, direction="bidirectional")
    bench.matches(model, feeds, atol=0.02)


def test_qlinear_softmax_takes_the_last_axis_by_default(bench):
    zero = np.uint8(0)
    inputs = {
        "x": bench.integers(np.uint8, 2, 3, 4),
        "s": np.float32(0.02),
        "z": zero,
        "t": np.float32(1 / 256),
        "u": zero,
    }
    model, feeds = single("com.microsoft.QLinearSoftmax", inputs)
    model.graph.node[0].attribute.append(helper.make_attribute("opset", 11))
    bench.matches(model, feeds, atol=1)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": 0.5}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [2, 4]}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("MeanVarianceNormalization", {"across_channels": 1}),
        ("MeanVarianceNormalization", {"normalize_variance": 0}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
    ],
)
def test_retired_ops(bench, op, attributes):
    bench.matches(*single(op, {"x": bench.random(2, 3, 6, 7)}, opset=7, **attributes))


def test_a_quantize_that_divides_in_half_precision(bench):
    x, scale = np.linspace(1, 60, 50).astype(np.float16), np.float16(0.001)
    inputs = {"x": x.astype(np.float32), "s": np.float32(scale), "z": np.uint16(0)}
    model, feeds = single("QuantizeLinear", inputs, opset=23, precision=TensorProto.FLOAT16)
    bench.compile(model)
    np.testing.assert_array_equal(bench.run(feeds)["y0"], np.rint(x / scale).astype(np.uint16))


def test_the_types_that_a_norm_gives(bench):
    x, scale = bench.random(2, 8).astype(np.float16), bench.random(8)
    bench.matches(*single("LayerNormalization", {"x": x, "g": scale.astype(np.float16)}, 3), atol=1e-2)
    bench.matches(*single("SimplifiedLayerNormalization", {"x": x, "g": scale}, opset=17), atol=1e-2)


def test_an_einsum_of_narrow_integers_wraps_and_is_written_as_valid_onnx(bench):
    x = bench.integers(np.int8, 3, 3)
    model, feeds = single("Einsum", {"x": x, "w": x.T}, equation="ij,jk")
    bench.matches(model, feeds, expected={"y0": x @ x.T})
    onnx.checker.check_model(bench.legal, full_check=True)


def test_an_einsum_makes_no_outer_product_that_it_can_avoid(bench):
    inputs = {name: bench.random(64, 64, scale=0.1) for name in "xyz"}
    model, feeds = single("Einsum", inputs, fed="xyz", equation="ab,cd,bc->ad")
    bench.matches(model, feeds, "--max-memory", "1M", expected={"y0": inputs["x"] @ inputs["z"] @ inputs["y"]})


def test_an_output_of_another_shape_than_declared_is_warned_of(bench):
    assert (
        "[1,3]" in bench.warnings(parse("(float[1,2] x) => (float[1,3] y) { y = Neg(x) }"))["declared-shape"]["message"]
    )
    assert not bench.warnings(parse("(float[1,2] x) => (float[n,2] y) { y = Neg(x) }"))


def test_metadata_reaches_every_onnx_file(bench):
    model = parse("(float[1,4] x) => (float[1,4] y) { h = MatMul(x, w)  y = Relu(h) }", w=bench.random(4, 4))
    helper.set_model_props(model, {"sample_rate": "16000"})
    data, quantized, rest, encodings = (bench.folder / name for name in ("x.npy", "q.onnx", "rest.onnx", "e"))
    np.save(data, bench.random(8, 4))
    call(
        bench.npuc,
        "quantize",
        bench.path_of(model),
        "--calibration",
        data,
        "-o",
        quantized,
        "--emit-encodings",
        encodings,
    )
    bench.compile(model, "--emit-onnx", bench.legal, "--to", "h", "--emit-rest", rest)
    for path in (quantized, rest, bench.legal, f"{encodings}.onnx"):
        assert {entry.key: entry.value for entry in onnx.load(path).metadata_props}["sample_rate"] == "16000"


def test_dynamic_quantization_of_zeros_has_the_scale_one(bench):
    bench.matches(*single("DynamicQuantizeLinear", {"x": np.zeros(4, np.float32)}, 3))


def test_noise_is_offered_as_an_input(bench):
    text = """(float[4] x) => (float[4] y) {
        a = RandomNormalLike(x)  s = Add(x, a)  b = RandomUniformLike(s)  y = Mul(s, b) }"""
    assert bench.refusal(parse(text)).endswith(" --from a --from b\n")
    plain = parse("(float[4] x, float[4] a, float[4] b) => (float[4] y) { s = Add(x, a)  y = Mul(s, b) }")
    feeds = bench.feeds_for(plain)
    bench.matches(parse(text), feeds, "--from", "a", "--from", "b", expected=evaluate(plain, feeds))
