import numpy as np
import pytest

from tests.calibrate.bench import node_of


def smooth(name, shape):
    """Inputs whose neighbours in every direction are alike, around a mean that is far from 0."""
    values = np.random.default_rng(shape[0]).standard_normal(shape)
    for axis in range(2, len(shape)):
        values = np.cumsum(values, axis) / np.sqrt(shape[axis])
    return values + 4


LAYERS = {
    "conv": lambda net: net.conv(net.input(1, 16, 20, 20), 16, 8, 3, 3, strides=[2, 1], dilations=[1, 2], bias=False),
    "grouped": lambda net: net.conv(net.input(2, 16, 200), 16, 8, 7, group=2),
    "deconv": lambda net: net.deconv(net.input(1, 32, 200), 32, 8, 6, strides=[2], pads=[4, 4]),
    "linear": lambda net: net.op("MatMul", net.input(1, 100, 64), net.weight(64, 32, axis=1).name),
    "long": lambda net: net.conv(net.input(1, 200, 300), 200, 4, 7),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_bias_correction_and_error_feedback_each_help(bench, layer):
    b = bench(LAYERS[layer], smooth)
    flags = "--scheme", "16a4w"

    plain = b.quality(b.quantize(*flags, "--rounding", "nearest", "--no-bias-correction"))
    corrected = b.quality(b.quantize(*flags, "--rounding", "nearest"))
    with_feedback = b.quality(b.quantize(*flags))

    assert corrected > plain + 1
    assert with_feedback > corrected + 4


def test_zeros_in_a_weight_stay_zeros(bench):
    def build(net):
        weight = net.random(16, 64)
        weight[:, ::2] = 0
        return net.op("Gemm", net.input(50, 64), net.const(weight), transB=1)

    (stored,) = [values for values in bench(build).quantize().initializer_values() if values.shape == (16, 64)]
    assert not stored[:, ::2].any()
    assert stored[:, 1::2].any()


def heavy_tailed(name, shape):
    return np.random.default_rng(shape[0]).laplace(size=shape)


def scaled(net):
    return net.op("Mul", net.op("Neg", net.input(1, 20000)), net.const(3.0))


def test_each_method_clips_as_much_as_it_says(bench):
    b = bench(scaled, heavy_tailed)
    values = b.calibration["x0"]

    def reach(*flags):
        encoding = b.quantize(*flags).tensor("neg_0", 0)["encoding"]
        return (255 - encoding["zero_point"][0]) * encoding["scale"][0]

    assert reach("--ranges", "minmax") == pytest.approx(values.max(), rel=0.01)
    assert reach("--ranges", "percentile", "--percentile", 99) == pytest.approx(np.percentile(values, 99), rel=0.01)
    assert np.percentile(values, 99.9) < reach() < 0.9 * values.max()


def test_16_bits_leave_room_for_a_louder_sample(bench):
    b = bench(scaled, lambda name, shape: heavy_tailed(name, shape) * np.linspace(0.5, 1, shape[0])[:, None, None])
    louder = {"x0": 1.3 * b.calibration["x0"]}

    assert b.quality(b.quantize("--scheme", "16a8w"), louder) > 60
    assert b.quality(b.quantize("--scheme", "16a8w", "--ranges", "minmax"), louder) < 55


def test_no_steps_go_to_where_an_activation_is_flat(bench):
    def build(net):
        x = net.op("Mul", net.input(1, 4000), net.const(20.0))
        return net.op("Mul", x, net.op("Sigmoid", x))

    encoding = bench(build).quantize().tensor("mul_0")["encoding"]
    assert 3 < encoding["zero_point"][0] * encoding["scale"][0] < 12


@pytest.mark.parametrize("scheme", ["8a8w", "16a8w"])
def test_pixels_and_whole_numbers_are_held_exactly(bench, scheme):
    def build(net):
        pixels, counts = net.input(1, 500), net.input(1, 500)
        return [net.op("Neg", pixels), net.op("Cast", net.op("Add", counts, counts), to=6)]

    rng = np.random.default_rng(0)
    b = bench(
        build, lambda name, shape: rng.integers(0, 256, shape) / 255 if name == "x0" else rng.integers(-3, 20, shape)
    )
    assert b.quality(b.quantize("--scheme", scheme)) > 120


def test_a_table_is_covered_whole(bench):
    def build(net):
        table = net.random(100, 16)
        table[50:] *= 4
        return net.op("Gather", net.const(table), net.plain_input(np.zeros((1, 8), np.int64)))

    b = bench(build, lambda name, shape: np.random.default_rng(0).integers(0, 50, shape))
    assert b.quality(b.quantize(), {"x0": np.arange(52, 100).reshape(6, 1, 8)}) > 35


def test_what_is_joined_shares_an_encoding_only_if_that_loses_nothing(bench):
    def build(net):
        x = net.input(1, 4, 100)
        small, large = net.op("Mul", x, net.const(5.0)), net.op("Mul", x, net.const(50.0))
        return [net.op("Concat", small, large, axis=1), net.op("Neg", small)]

    b = bench(build)
    result = b.quantize()

    joined = result.tensor(node_of(b.outputs[0]))["encoding"]
    assert result.tensor("mul_1")["encoding"] == joined != result.tensor("mul_0")["encoding"]
    assert b.quality(result) > 30
