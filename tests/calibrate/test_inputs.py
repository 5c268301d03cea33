"""What the samples say of the inputs: which are state, and what shapes they have."""

import json

import numpy as np
import onnx

from tests.acceptance.command import call, run
from tests.acceptance.net import evaluate
from tests.calibrate.bench import convnet, sqnr


def first_only(name, shape):
    return np.random.default_rng(0).standard_normal(shape) if name == "x0" else np.zeros(shape)


def decayed(net, state, x):
    return net.op("Add", net.op("Mul", state, net.const(0.5)), x)


def test_the_state_of_stacked_layers_is_paired_by_what_it_reaches(bench):
    def build(net):
        x, lower, upper = (net.input(1, 16) for _ in range(3))
        first = decayed(net, lower, x)
        return [decayed(net, upper, first), first]

    b = bench(build, first_only)
    said = " ".join(b.quantize().said("found-state"))

    assert f"--state {b.outputs[1]}=x1" in said
    assert f"--state {b.outputs[0]}=x2" in said


def test_state_that_could_be_paired_in_two_ways_is_refused_with_the_flags(bench):
    def build(net):
        summed = decayed(net, *reversed([net.input(1, 16), net.input(1, 16)]))
        return [net.op("Tanh", summed), net.op("Neg", summed)]

    b = bench(build, first_only)
    flags = [f"{output}=x1" for output in b.outputs]

    assert all(f"--state {flag}" in b.refusal() for flag in flags)
    assert b.quantize("--state", flags[0]).said("found-state") == []


def test_a_zero_input_that_no_output_could_feed_is_no_state(bench):
    def build(net):
        x, offset = net.input(4, 16), net.input(1, 16)
        return net.op("Add", x, offset)

    result = bench(build, first_only).quantize()

    assert result.said("found-state") == []
    assert result.said("data") == ["the input 'x1' never varies: it is zero in all 16 samples"]


def with_open_axes(b, **axes):
    model = onnx.load(b.source)
    for name, axis in axes.items():
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, b.folder / "open.onnx")
    return b.folder / "open.onnx"


def test_a_dimension_that_the_samples_pin_needs_no_flag(bench):
    b = bench(convnet)
    result = b.quantize(source=with_open_axes(b, batch=0, height=2, width=3))

    assert "[1,8,12,12]" in result.said("shape-from-data")[0].replace(" ", "")
    assert b.quality(result) == b.quality(b.quantize())


def test_several_shapes_share_their_encodings_and_weights(bench, npuc):
    b = bench(lambda net: net.conv(net.op("Relu", net.conv(net.input(1, 64, 20), 64, 128, 3)), 128, 64, 3))
    source, lengths = with_open_axes(b, time=2), (20, 30)
    samples = {length: b.net.random(1, 64, length) * np.float32(length / 10) for length in lengths}
    files = [b.folder / f"{length}.npy" for length in lengths]
    for file, sample in zip(files, samples.values(), strict=True):
        np.save(file, sample)
    data = [word for file in files for word in ("--calibration", file)]
    both, one = b.folder / "both.npuc", b.folder / "one.npuc"
    call(npuc, "compile", source, *data, "--dim", "time=20,30,40", "-o", both)
    call(npuc, "compile", source, *data[:2], "-o", one)

    graphs = json.loads(call(npuc, "inspect", both, "--json"))["graphs"]
    encodings = [{json.dumps(tensor.get("encoding")) for tensor in graph["tensors"].values()} for graph in graphs]
    assert encodings == [encodings[0]] * 3
    assert both.stat().st_size < 1.5 * one.stat().st_size
    for file, sample in zip(files, samples.values(), strict=True):
        expected = evaluate(str(source), {"x0": sample})[b.outputs[0]]
        assert sqnr(expected, run(npuc, both, file)[b.outputs[0]]) > 28
