import numpy as np
import onnx
import pytest

from tests.acceptance.command import PLUMBING, WEIGHTED, call, run
from tests.calibrate.bench import convnet, node_of

SCHEMES = {
    "8a8w": (8, 8, 28),
    "16a8w": (16, 8, 39),
    "16a16w": (16, 16, 70),
    "8a4w": (8, 4, 15),
    "16a4w": (16, 4, 15),
    "16a4w-block": (16, 4, 15),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_scheme_gives_its_widths_and_needs_no_repair(bench, scheme):
    activation_bits, weight_bits, least_db = SCHEMES[scheme]
    b = bench(convnet)
    result = b.quantize("--scheme", scheme)

    tensors = result.graph["tensors"]
    computing = [op for op in result.ops if op["type"] not in PLUMBING]
    weights = [tensors[op["inputs"][1]]["encoding"] for op in computing if op["type"] in WEIGHTED]
    assert {tensors[op["outputs"][0]]["dtype"] for op in computing} == {f"uint{activation_bits}"}
    assert [weight["bits"] for weight in weights] == [weight_bits] * 5
    assert all(len(weight["scale"]) >= 4 for weight in weights)
    assert sum(bool(weight["block_size"]) for weight in weights) == (2 if scheme.endswith("block") else 0)
    assert (result.complaints(), result.count("Convert")) == ([], 0)
    assert b.quality(result) > least_db


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (("--scheme", "16a16w", "--target", "v69"), 1, "16a16w needs v73"),
        (("--scheme", "16a4w-block", "--target", "v68"), 1, "needs v69"),
        (("--layer", "conv*=fp16", "--target", "v68"), 1, "no fp16"),
        (("--scheme", "16a8"), 2, "did you mean"),
        (("--layer", "conv_99=16a8w"), 1, "matches no node"),
        (("--ranges", "entropy"), 2, "mse, minmax or percentile"),
    ],
)
def test_what_cannot_be_done_is_refused(bench, flags, status, message):
    assert message in bench(convnet).refusal(*flags, status=status)


def test_lpbq_is_emitted_with_one_level_of_scales(bench, npuc, tmp_path):
    b = bench(convnet)
    quantized, legal = b.quantize("--scheme", "16a4w-block").path, tmp_path / "legal.onnx"
    call(npuc, "compile", quantized, "-o", tmp_path / "model.npuc", "--emit-onnx", legal)

    def computed_scales(path):
        nodes = onnx.load(path).graph.node
        computed = {node.output[0] for node in nodes}
        return sum(node.op_type == "DequantizeLinear" and node.input[1] in computed for node in nodes)

    assert (computed_scales(quantized), computed_scales(legal)) == (0, 0)
    assert np.array_equal(*(b.results(path)[b.outputs[0]] for path in (quantized, legal)))


def test_a_quantized_model_is_refused(bench):
    b = bench(convnet)
    b.source = b.quantize().path
    assert "already quantized" in b.refusal()


@pytest.mark.parametrize(("groups", "outputs"), [(1, 6), (2, 6), (4, 4)])
def test_each_output_channel_of_a_deconv_has_its_own_scale(bench, groups, outputs):
    def build(net):
        gains = (
            np.repeat(8.0 ** -np.arange(groups), 4 // groups)[:, None, None]
            * 3.0 ** -np.arange(outputs // groups)[:, None]
        )
        weight = net.const(net.random(4, outputs // groups, 5) * gains)
        return net.op("ConvTranspose", net.input(1, 4, 40), weight, group=groups, strides=[2], dilations=[3])

    b = bench(build)
    result = b.quantize("--scheme", "16a8w")

    expected, found = (b.results(path)[b.outputs[0]] for path in (b.source, result.path))
    errors = np.sum((expected - found) ** 2, (0, 1, 3)) / np.sum(expected**2, (0, 1, 3))
    assert len(result.tensor(node_of(b.outputs[0]), 1)["encoding"]["scale"]) == outputs
    assert errors.max() < 10**-2.5
    assert result.complaints() == []


def test_the_gates_of_an_rnn_are_as_wide_as_the_rest(bench):
    def build(net):
        w, r = net.const(net.random(1, 48, 8) * 0.3), net.const(net.random(1, 48, 16) * 0.3)
        return net.op("GRU", net.input(6, 1, 8), w, r, hidden_size=16, linear_before_reset=1)

    b = bench(build)
    result = b.quantize("--scheme", "16a8w")

    gates = [op for op in result.ops if op["type"] in ("Sigmoid", "Tanh")]
    assert {result.graph["tensors"][op["outputs"][0]]["dtype"] for op in gates} == {"uint16"}
    assert sum(values.size for values in result.initializer_values() if values.dtype == np.int8) < 2 * 48 * 24
    assert (result.complaints(), result.count("Convert")) == ([], 0)
    assert b.quality(result) > 40


def test_the_result_does_not_depend_on_the_threads(bench):
    b = bench(convnet)
    assert b.quantize("--threads", 1).path.read_bytes() == b.quantize("--threads", 3).path.read_bytes()


def test_compile_can_do_both_steps(bench, npuc, tmp_path):
    b = bench(convnet)
    in_two = b.quantize("--scheme", "16a8w").path.with_suffix(".npuc")
    call(npuc, "compile", b.source, "--calibration", b.data, "--scheme", "16a8w", "-o", tmp_path / "one.npuc")

    one, two = (run(npuc, context, b.data)[b.outputs[0]] for context in (tmp_path / "one.npuc", in_two))
    assert np.array_equal(one, two)
