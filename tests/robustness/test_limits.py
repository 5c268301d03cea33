"""A small file takes little memory and little stack, whatever it asks for."""

import os
import resource
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.frontend.workbench import parse, single

MIB = 1 << 20
BIG = 1 << 30

# Linux counts the parent's memory in a child's peak, so the child needs a small parent.
MEASURE = """import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, timeout=100).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10)"""


def confined(npuc, *words, stack=8 * MIB):
    """The exit status, the message, and the most memory that it held."""

    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (3 * BIG, 3 * BIG))
        resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))

    command = [sys.executable, "-S", "-c", MEASURE, npuc, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=confine, check=True)
    status, peak = map(int, done.stdout.split())
    assert status in (0, 1), done.stderr
    assert "internal error" not in done.stderr
    assert "not enough memory" not in done.stderr
    assert "out of memory" not in done.stderr
    return status, done.stderr, peak


def ones(*shape):
    return np.ones(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def commands(bench, model, feeds):
    source, data = bench.path_of(model), bench.folder / "data.npz"
    np.savez(data, **feeds)
    return {
        "compile": ["compile", source, "-o", bench.context, "--emit-onnx", bench.legal],
        "run": ["run", bench.context, "--input", data, "-o", bench.folder / "out.npz"],
        "reference": ["run", bench.context, "--input", data, "-o", bench.folder / "out.npz", "--kernels", "reference"],
        "bench": ["bench", bench.context, "--runs", 1],
        "verify": ["check", source, "--verify"],
        "quantize": ["quantize", source, "--calibration", data, "-o", bench.folder / "quantized.onnx"],
        "validate": ["validate", source, source, "--data", data],
    }


HUGE_RESULTS = {
    "Expand": ({"x": ones(1), "shape": ints(1 << 18, 1 << 18)}, {}),
    "Tile": ({"x": ones(1, 1), "repeats": ints(1 << 18, 1 << 18)}, {}),
    "Pad": ({"x": ones(1, 1), "pads": ints(0, 0, 250_000, 250_000)}, {}),
    "Resize": ({"x": ones(1, 1, 1, 1), "roi": None, "scales": None, "sizes": ints(1, 1, 1 << 18, 1 << 18)}, {}),
    "ConvTranspose": ({"x": ones(1, 1, 2, 2), "w": ones(1, 1, 1, 1)}, {"strides": [250_000] * 2}),
    "OneHot": ({"x": np.zeros(4000, np.int64), "depth": ints(1 << 24), "values": ones(2)}, {}),
}


@pytest.mark.parametrize("op_type", HUGE_RESULTS)
@pytest.mark.parametrize("command", ["compile", "verify", "quantize", "validate"])
def test_a_tensor_larger_than_the_machine_is_refused_by_name(bench, op_type, command):
    inputs, attributes = HUGE_RESULTS[op_type]
    status, message, peak = confined(bench.npuc, *commands(bench, *single(op_type, inputs, **attributes))[command])
    assert status == 1
    assert f"{op_type} 'op' gives" in message
    assert "this machine has" in message
    assert peak < 50 * MIB


@pytest.mark.parametrize("command", ["run", "bench"])
def test_a_context_that_needs_more_than_the_machine_has_is_refused(bench, command):
    words = commands(bench, *single("Expand", HUGE_RESULTS["Expand"][0]))
    assert confined(bench.npuc, *words["compile"], "--max-memory", "1T")[0] == 0
    status, message, peak = confined(bench.npuc, *words[command])
    assert (status, peak < 50 * MIB) == (1, True)
    assert "a run needs 256.0 GiB" in message


@pytest.mark.parametrize("command", ["compile", "run", "bench", "verify", "quantize", "validate"])
def test_every_command_keeps_to_max_memory(bench, command):
    text = "(float[1] x) => (float[1] y) { a = Expand(x, size)  b = Sin(a)  c = Mul(a, b)  y = ReduceMax(c) }"
    words = commands(bench, parse(text, size=ints(MIB)), {"x": ones(1)})
    assert confined(bench.npuc, *words["compile"])[0] == 0
    assert confined(bench.npuc, *words[command], "--max-memory", "64M")[0] == 0
    status, message, _ = confined(bench.npuc, *words[command], "--max-memory", "3M" if command == "compile" else "6M")
    assert status == 1
    assert "the limit is" in message


IMAGE = ones(1, 1, 2, 2)
FAR = {"pads": [BIG] * 4, "strides": [BIG] * 2}
HUGE_PARAMETERS = {
    "dilation": ("ConvTranspose", {"x": IMAGE, "w": IMAGE}, {"dilations": [60_000] * 2, "pads": [30_000] * 4}),
    "3-D dilation": (
        "Conv",
        {"x": IMAGE[None], "w": ones(1, 1, 2, 2, 2)},
        {"dilations": [2000] * 3, "pads": [1000] * 6},
    ),
    "conv dilation": ("Conv", {"x": IMAGE, "w": IMAGE}, {"dilations": [2 * BIG] * 2, "pads": [BIG] * 4}),
    "conv padding": ("Conv", {"x": IMAGE, "w": IMAGE}, FAR),
    "depthwise padding": ("Conv", {"x": ones(1, 2, 2, 2), "w": ones(2, 1, 2, 2)}, FAR | {"group": 2}),
    "deconv stride": ("ConvTranspose", {"x": IMAGE, "w": IMAGE}, {"strides": [BIG] * 2, "pads": [BIG // 2] * 4}),
    "groups": ("ConvTranspose", {"x": ones(1, 30_000, 1, 1, 1), "w": ones(30_000, 1, 1, 1, 1)}, {"group": 30_000}),
    "max window": ("MaxPool", {"x": IMAGE}, {"kernel_shape": [BIG + 1] * 2, **FAR}),
    "mean window": ("AveragePool", {"x": IMAGE}, {"kernel_shape": [BIG + 1] * 2, **FAR}),
    "counted padding": ("AveragePool", {"x": IMAGE}, {"kernel_shape": [BIG + 1] * 2, "count_include_pad": 1, **FAR}),
    "norm window": ("LRN", {"x": IMAGE}, {"size": 8 * BIG + 1}),
    "samples": ("RoiAlign", {"x": IMAGE, "boxes": ones(1, 4), "batch": ints(0)}, {"sampling_ratio": BIG}),
    "box": ("RoiAlign", {"x": IMAGE, "boxes": np.float32([[0, 0, 1e9, 1e9]]), "batch": ints(0)}, {}),
    "empty resize": ("Resize", {"x": ones(0, 1, 1), "roi": None, "scales": np.float32([1, 1, 8 * BIG])}, {}),
    "empty tile": ("Tile", {"x": ones(0, 1), "repeats": ints(1, 8 * BIG)}, {}),
    "empty product": ("MatMul", {"x": ones(0, 0), "w": ones(0, 8 * BIG)}, {}),
    "empty weight": ("Conv", {"x": ones(0, 0, 1, 1), "w": ones(8 * BIG, 0, 1, 1)}, {}),
    "empty softmax": ("Softmax", {"x": ones(0, 8 * BIG)}, {}),
    "parts": ("Split", {"x": ones(4)}, {"num_outputs": BIG}),
}


@pytest.mark.parametrize("case", HUGE_PARAMETERS)
def test_a_huge_parameter_is_refused_or_costs_nothing(bench, case):
    op_type, inputs, attributes = HUGE_PARAMETERS[case]
    for name, words in commands(bench, *single(op_type, inputs, **attributes)).items():
        assert confined(bench.npuc, *words)[2] < 200 * MIB, name


def test_many_constants_made_from_shapes_are_not_all_made(bench):
    sizes = {f"size{i}": ints(4 * MIB - i) for i in range(400)}
    nodes = "".join(f"a{i} = Expand(one, size{i})  b{i} = Gather(a{i}, x)  " for i in range(400))
    outputs = ", ".join(f"float[1] b{i}" for i in range(400))
    model = bench.path_of(parse(f"(int64[1] x) => ({outputs}) {{ {nodes} }}", one=ones(1), **sizes))
    status, _, peak = confined(bench.npuc, "check", model)
    assert (status, peak < 900 * MIB) == (0, True)
    assert confined(bench.npuc, "check", model, "--max-memory", "1M")[2] < 50 * MIB


def test_a_constant_cannot_grow_step_by_step(bench):
    nodes = "".join(f"a{i + 1} = Tile(a{i}, eight)  " for i in range(10))
    model = parse(f"(int64[1] x) => (float[1] y) {{ {nodes} y = Gather(a10, x) }}", a0=ones(1), eight=ints(8))
    assert confined(bench.npuc, "check", bench.path_of(model), "--max-memory", "1T")[2] < 900 * MIB


LINKS = {
    "arithmetic": [("Add", ["one"], {}), ("Mul", ["one"], {}), ("Tanh", [], {})],
    "products": [("Mul", ["one"], {})],
    "views": [("Transpose", [], {"perm": [0, 2, 1]}), ("Reshape", ["shape"], {})],
    "layouts": [("Conv", ["w"], {}), ("Relu", [], {})],
    "pairs": [("QuantizeLinear", ["scale"], {}), ("DequantizeLinear", ["scale"], {}), ("Abs", [], {})],
    "fallbacks": [("Erf", [], {}), ("Neg", [], {})],
}


@pytest.mark.parametrize("kind", LINKS)
def test_no_command_needs_a_stack_as_deep_as_the_graph(bench, kind):
    """128 KiB leave under 45 bytes for each node."""
    depth, links = 3000, LINKS[kind]
    constants = {"one": ones(1), "shape": ints(1, 2, 2), "w": ones(2, 2, 1) / 2, "scale": np.float32(0.1)}
    model = parse(f"(float[1,2,2] t0) => (float[1,2,2] y) {{ y = Neg(t{depth}) }}", **constants)
    for i in range(depth):
        op_type, others, attributes = links[i % len(links)]
        model.graph.node.append(helper.make_node(op_type, [f"t{i}", *others], [f"t{i + 1}"], **attributes))
    for name, words in commands(bench, model, {"t0": ones(1, 2, 2)}).items():
        status, message, _ = confined(bench.npuc, *words, stack=128 << 10)
        assert status == 0 or "already quantized" in message, name


def test_branches_nested_without_end(bench):
    def field(number, body):
        length = bytearray()
        for shift in range(0, len(body).bit_length() or 1, 7):
            length.append(len(body) >> shift & 0x7F | (0x80 if len(body) >> shift > 0x7F else 0))
        return bytes([number << 3 | 2, *length]) + body

    graph = b""
    for _ in range(5000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    path = bench.folder / "deep.onnx"
    path.write_bytes(onnx.ModelProto(ir_version=2).SerializeToString() + field(7, graph))
    assert confined(bench.npuc, "check", path, stack=MIB)[0] == 1


def test_encodings_nested_without_end(bench):
    (bench.folder / "deep.json").write_text('{"version": "2.0.0", "encodings": ' + "[" * 200_000 + "]" * 200_000 + "}")
    model = bench.path_of(single("Abs", {"x": ones(1)})[0])
    words = "quantize", model, "--encodings", bench.folder / "deep.json", "-o", os.devnull
    assert confined(bench.npuc, *words, stack=MIB)[0] == 1
