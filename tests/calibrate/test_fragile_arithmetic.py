"""Arithmetic that integers ruin comes out right in a named scheme too."""

import numpy as np
import pytest
from onnx import TensorProto

from tests.acceptance.command import run
from tests.calibrate.bench import sqnr

BINS = 65


def falling_spectrum(name, shape):
    return np.random.default_rng([shape[0], int(name[1:])]).standard_normal(shape) * np.geomspace(10, 0.01, BINS)


def power(net):
    real, imaginary = net.input(1, 20, BINS), net.input(1, 20, BINS)
    return net.op("Add", net.op("Mul", real, real), net.op("Mul", imaginary, imaginary))


def test_a_log_mel_front_end(bench):
    bank = np.maximum(0, 1 - abs(np.arange(BINS)[:, None] - np.linspace(3, 62, 16)) / 4)
    b = bench(
        lambda net: net.op("Log", net.op("Clip", net.op("MatMul", power(net), net.const(bank)), net.const(1e-10))),
        falling_spectrum,
    )
    result = b.quantize("--scheme", "16a8w")

    assert "logarithm" in result.said("fragile-arithmetic")[0]
    assert b.quality(result) > 25


def test_a_magnitude_keeps_its_quiet_bins(bench):
    b = bench(lambda net: net.op("Sqrt", power(net)), falling_spectrum)
    assert (b.results(b.quantize("--scheme", "16a8w").path)[b.outputs[0]] == 0).mean() < 0.02


def test_a_row_of_zeros_is_normalized_to_zeros(bench):
    def build(net):
        x = net.input(1, 20, 16)
        return net.op("Div", x, net.op("Clip", net.op("ReduceL2", x, net.ints(2)), net.const(1e-12)))

    rng = np.random.default_rng(0)
    b = bench(build, lambda name, shape: rng.standard_normal(shape) * (np.arange(20) > 4)[:, None])
    assert b.quality(b.quantize("--scheme", "16a8w")) > 40


@pytest.mark.parametrize("rounding", ["Floor", "Ceil"])
@pytest.mark.parametrize("divisor", [2.0, 3.0, 160.0])
def test_a_length_that_is_computed_in_float_is_exact(bench, npuc, rounding, divisor):
    def build(net):
        length = net.op("Cast", net.plain_input(np.ones(64, np.int64)), to=TensorProto.FLOAT)
        steps = net.op("Div", net.op("Sub", length, net.const(1.0)), net.const(divisor))
        return net.op("Cast", net.op(rounding, net.op("Add", steps, net.const(1.0))), to=TensorProto.INT32)

    rng = np.random.default_rng(0)
    b = bench(build, lambda name, shape: rng.integers(-500, 50000, shape))
    result = b.quantize()

    found = run(npuc, result.path.with_suffix(".npuc"), b.data, "--precision", "fp16")[b.outputs[0]]
    np.testing.assert_array_equal(found.ravel(), b.results(b.source, b.calibration)[b.outputs[0]].ravel())


def test_rotary_angles_over_thousands_of_positions(bench):
    def build(net):
        positions = net.op("Cast", net.plain_input(np.ones((1, 16, 1), np.int64)), to=TensorProto.FLOAT)
        angles = net.op("MatMul", positions, net.const(np.geomspace(1, 1e-4, 32)[None]))
        return [net.op("Cos", angles), net.op("Sin", angles)]

    rng = np.random.default_rng(0)
    b = bench(build, lambda name, shape: rng.integers(0, 4096, shape))
    assert b.quality(b.quantize("--scheme", "16a8w")) > 50
    assert b.quality(b.quantize("--scheme", "16a8w", "--disable-pass", "tabulate-angles")) < 45


def test_the_grid_of_a_wide_image(bench):
    def build(net):
        still = np.stack(np.meshgrid(np.linspace(-1, 1, 640), np.linspace(-1, 1, 4)), axis=-1)[None]
        image, flow = net.input(1, 1, 4, 640), net.op("Mul", net.input(1, 4, 640, 2), net.const([2 / 639, 0.1]))
        return net.op("GridSample", image, net.op("Add", flow, net.const(still)), align_corners=1)

    b = bench(build)
    result = b.quantize()

    assert "sampling grid" in result.said("fragile-arithmetic")[0]
    assert b.quality(result) > 20


def test_a_softmax_over_many_keys(bench):
    def build(net):
        return net.op("MatMul", net.op("Softmax", net.input(1, 8, 1500)), net.input(1, 1500, 8))

    b = bench(build, count=4)
    assert b.quality(b.quantize()) > 20


def test_the_product_after_a_softmax_of_small_probabilities_keeps_8_bits(bench):
    def build(net):
        scores = net.op("Mul", net.input(1, 8, 1500), net.const(0.3))
        return net.op("MatMul", net.op("Softmax", scores), net.input(1, 1500, 8))

    b = bench(build, count=4)
    result = b.quantize()
    assert b.quality(result) > 25
    types = {
        op["type"]: result.graph["tensors"][op["outputs"][0]]["dtype"] for op in result.graph["partitions"][0]["ops"]
    }
    assert (types["Softmax"], types["MatMul"]) == ("uint16", "uint8")


def test_infinite_anchors_that_a_sigmoid_flattens(bench):
    def build(net):
        anchors = np.where(np.arange(100)[:, None] % 20 == 0, np.inf, net.random(100, 4))
        return net.op("Sigmoid", net.op("Add", net.input(1, 100, 4), net.const(anchors)))

    b = bench(build)
    assert b.quality(b.quantize("--scheme", "16a8w")) > 50


def test_scores_beside_boxes(bench):
    def build(net):
        x = net.input(1, 4, 64)
        return net.op("Concat", net.op("Mul", x, net.const(200.0)), net.op("Sigmoid", x), axis=1)

    b = bench(build)
    expected, found = (b.results(path)[b.outputs[0]][:, :, 4:] for path in (b.source, b.quantize().path))
    assert sqnr(expected, found) > 25


LOUD = np.where(np.arange(64) % 31 == 5, 60, 1)


def reading(net, x):
    return net.op("MatMul", x, net.const(net.random(64, 32) / LOUD[:, None]))


def loud_linear(net, x):
    return net.op("Gemm", x, net.const(net.random(64, 64) * LOUD / 8), net.const(net.random(64) * LOUD / 4))


def after_a_norm(net):
    x = net.op("LayerNormalization", net.input(1, 24, 64), net.const(LOUD), net.const(net.random(64) * LOUD / 4))
    return [reading(net, x), reading(net, x)]


def after_a_gate(net):
    x = net.input(24, 64)
    return reading(net, net.op("Mul", net.op("Sigmoid", x), loud_linear(net, x)))


@pytest.mark.parametrize(
    "build", [after_a_norm, after_a_gate, lambda net: reading(net, net.op("Relu", loud_linear(net, net.input(24, 64))))]
)
def test_outlier_channels_move_into_the_weights(bench, build):
    b = bench(build)
    result = b.quantize("--verify")

    assert len(result.said("smooth-outliers")) == 1
    assert result.report["widened"] == []
    assert b.quality(result) > b.quality(b.quantize("--disable-pass", "smooth-outliers")) + 15


def test_channels_that_are_also_read_elsewhere_keep_their_scale(bench):
    def build(net):
        x = loud_linear(net, net.input(24, 64))
        return [reading(net, x), net.op("Neg", x)]

    assert bench(build).quantize("--verify").said("smooth-outliers") == []
