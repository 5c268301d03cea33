import numpy as np
import onnx
import pytest

from tests.acceptance.command import run
from tests.acceptance.net import evaluate
from tests.calibrate.bench import convnet, node_of, sqnr

LEAST_FLOAT = np.finfo(np.float32).min


@pytest.mark.parametrize("scheme", ["8a8w", "16a8w", "16a16w", "16a4w-block"])
def test_filters_of_zeros_and_huge_biases_keep_their_values(bench, scheme):
    bias = np.array([0, 0.7, 3, -2], np.float32)

    def build(net):
        weight = net.random(4, 32) * np.array([0, 0, 1e-9, 1e-30])[:, None]
        return net.op("Gemm", net.input(3, 32), net.const(weight), net.const(bias), transB=1)

    b = bench(build)
    result = b.quantize("--scheme", scheme)

    step = result.tensor(node_of(b.outputs[0]))["encoding"]["scale"][0]
    assert np.abs(b.results(result.path)[b.outputs[0]] - bias).max() <= step
    assert result.complaints() == []


def test_a_tensor_of_zeros_is_reported_and_harmless(bench):
    b = bench(convnet, lambda name, shape: np.zeros(shape))
    result = b.quantize()

    assert "'x0'" in result.said("all-zero")[0]
    assert b.quality(result) > 25


def test_a_test_for_infinity_is_not_quantized_away(bench):
    def build(net):
        x = net.op("Abs", net.input(4, 8))
        return net.op("Where", net.raw("IsInf", x), net.const(0), x)

    b = bench(build)
    assert b.quality(b.quantize()) > 30


def test_a_max_pool_that_is_padded_with_infinity(bench):
    def build(net):
        padded = net.op("Pad", net.input(1, 2, 8, 8), net.ints(0, 0, 0, 0, 0, 0, 1, 1), net.const(-np.inf))
        return net.op("MaxPool", padded, kernel_shape=[3, 3], strides=[2, 2])

    b = bench(build)
    assert b.quality(b.quantize()) > 30


def test_a_weight_of_one_block_needs_no_repair(bench):
    b = bench(lambda net: net.raw_linear(net.input(18, 32), 32, 1))
    assert b.quantize("--scheme", "16a4w-block").complaints() == []


def test_readers_of_one_weight_and_bias_each_get_the_bias_at_their_own_scale(bench):
    def build(net):
        weight, bias = net.weight(8, 16).name, net.const(net.random(8))
        x = net.input(20, 16)
        inputs = net.op("Tanh", x), net.op("Exp", net.op("Add", x, x))
        return [net.op("Gemm", value, weight, bias, transB=1) for value in inputs]

    b = bench(build)
    result = b.quantize("--scheme", "16a8w")

    first, second = (result.op(node_of(name))["inputs"] for name in b.outputs)
    assert [values.shape for values in result.initializer_values()].count((8, 16)) == 1
    assert first[2] != second[2]
    assert result.complaints() == []
    assert b.quality(result, b.calibration) > 38


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "the input 'x0' holds NaN"),
        (-np.inf, "holds infinity"),
        (-1, "'log_1' gives NaN"),
        (0, "'log_1' gives infinity"),
    ],
)
def test_nan_and_infinity_name_the_sample_and_the_node(bench, value, message):
    b = bench(lambda net: net.op("Log", net.op("Add", x := net.input(1, 8), x)), lambda name, shape: np.ones(shape))
    b.calibration["x0"][11, 0, 3] = value
    np.savez(b.data, **b.calibration)

    refusal = b.refusal()
    assert message in refusal
    assert "sample 11" in refusal


def attention(mask_of, gain=1.0):
    def build(net):
        x, visible = net.input(1, 12, 16), net.plain_input(np.ones((1, 1, 12), np.float32))
        scores = net.op("MatMul", x, net.op("Transpose", net.op("Mul", x, net.const(0.2 * gain)), perm=[0, 2, 1]))
        return net.op("MatMul", net.op("Softmax", mask_of(net, scores, visible)), x)

    return build


def with_padding(hidden=0.0, shown=1.0):
    def draw(name, shape):
        rng = np.random.default_rng(shape[0])
        return (
            rng.standard_normal(shape)
            if name == "x0"
            else np.where(np.arange(12) < rng.integers(3, 12, (*shape[:-1], 1)), shown, hidden)
        )

    return draw


def multiplied(net, scores, visible):
    return net.op("Add", scores, net.op("Mul", net.op("Sub", net.const(1.0), visible), net.const(LEAST_FLOAT)))


MASKS = {
    "multiplied": (multiplied, with_padding()),
    "filled": (
        lambda net, scores, visible: net.op("Where", net.op("Cast", visible, to=9), scores, net.const(-np.inf)),
        with_padding(),
    ),
    "causal": (
        lambda net, scores, visible: net.op("Add", scores, net.const(np.triu(np.full((12, 12), -1e4), 1))),
        with_padding(),
    ),
    "input": (lambda net, scores, visible: net.op("Add", scores, visible), with_padding(-np.inf, 0.0)),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(("scheme", "least_db"), [("8a8w", 25), ("16a8w", 60)])
def test_an_attention_mask_is_clamped_and_reported(bench, mask, scheme, least_db):
    mask_of, draw = MASKS[mask]
    b = bench(attention(mask_of), draw)
    result = b.quantize("--scheme", scheme)

    assert "clamped to -100," in result.said("clamp-mask")[0]
    assert (result.complaints(), result.count("Convert")) == ([], 0)
    assert b.quality(result) > least_db


def test_a_mask_stays_deep_enough_for_large_scores(bench):
    b = bench(attention(multiplied, 30), with_padding())
    result = b.quantize("--scheme", "16a8w")

    assert "clamped to -1000," in result.said("clamp-mask")[0]
    assert b.quality(result) > 40


def test_a_huge_constant_that_is_also_seen_elsewhere_is_no_mask(bench):
    def build(net):
        shifted = net.op("Add", net.input(4, 8), net.const([0, -2e4] * 4))
        return [net.op("Softmax", shifted), shifted]

    b = bench(build)
    result = b.quantize("--scheme", "16a8w")

    assert result.said("clamp-mask") == []
    assert sqnr(*(b.results(path)[b.outputs[1]] for path in (b.source, result.path))) > 60


def test_state_is_calibrated_on_the_stream_and_has_one_encoding(bench, npuc):
    def build(net):
        x, state = net.input(1, 16), net.input(1, 16)
        return net.op("Add", net.op("Mul", state, net.const(0.9)), net.raw_linear(x, 16, 16))

    b = bench(build, lambda name, shape: np.random.default_rng(0).normal(1, 1, shape) * (name == "x0"), count=64)
    (output,) = b.outputs
    state, expected = np.zeros((1, 16), np.float32), []
    for x in b.calibration["x0"]:
        state = evaluate(str(b.source), {"x0": x, "x1": state})[output]
        expected.append(state)

    def streamed(result):
        return sqnr(
            expected,
            run(npuc, result.path.with_suffix(".npuc"), b.data, "--state", f"{output}=x1")[output].reshape(64, 1, 16),
        )

    result = b.quantize("--scheme", "16a8w", "--state", f"{output}=x1")
    assert result.tensor("mul_0", 0)["encoding"] == result.tensor(node_of(output))["encoding"]
    assert streamed(result) > 45
    assert streamed(b.quantize("--scheme", "16a8w", "--no-find-state")) < 15
    found = b.quantize("--scheme", "16a8w")
    assert f"--state {output}=x1" in found.said("found-state")[0]
    assert found.path.read_bytes() == result.path.read_bytes()


def test_a_transpose_that_slices_split_is_written_after_them(bench):
    def build(net):
        heads = net.op("Transpose", net.input(1, 6, 3, 2, 4), perm=[2, 0, 3, 1, 4])
        query, key, value = net.raw_many(3, "Split", heads, num_outputs=3)
        return net.op("Add", net.op("Mul", query, key), value)

    b = bench(build)
    result = b.quantize()

    moves = [node.op_type for node in onnx.load(result.path).graph.node if node.op_type in ("Slice", "Transpose")]
    assert moves == ["Slice", "Transpose"] * 3
    assert b.quality(result) > 25
