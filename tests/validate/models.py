"""Small float models, and a plain quantizer whose faults and habits a test can choose."""

import json
import subprocess
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.acceptance.net import encoding_for, evaluate, quantize


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs, [output], name=f"{output}.node", **attributes)


def make_model(nodes, inputs, outputs, constants=None):
    """`inputs` has an example of each."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for k, v in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return onnx.shape_inference.infer_shapes(model)


def classifier(**changed):
    nodes = [
        node("Conv", ["x", "w1", "b1"], "conv1", pads=[1] * 4),
        node("Relu", ["conv1"], "relu1"),
        node("MaxPool", ["relu1"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["pool", "w2"], "conv2", pads=[1] * 4),
        node("Relu", ["conv2"], "relu2"),
        node("Conv", ["relu2", "w3"], "conv3"),
        node("Add", ["conv3", "pool"], "sum"),
        node("Tanh", ["sum"], "tanh"),
        node("Flatten", ["tanh"], "flat"),
        node("Gemm", ["flat", "w4"], "logits", transB=1),
    ]
    constants = {
        "w1": random(8, 3, 3, 3) / 8,
        "b1": random(8) / 4,
        "w2": random(12, 8, 3, 3) / 8,
        "w3": random(8, 12, 1, 1) / 4,
        "w4": random(10, 8 * 6 * 5) / 12,
    }
    return make_model(nodes, {"x": random(1, 3, 12, 10)}, ["logits"], constants | changed)


IMAGES = {"x": random(12, 1, 3, 12, 10)}


def samples_of(data):
    return [dict(zip(data, values, strict=True)) for values in zip(*data.values(), strict=True)]


def activations(model, data):
    """Every input and node output, from ONNX Runtime, with the samples stacked."""
    opened = onnx.ModelProto()
    opened.CopyFrom(model)
    del opened.graph.output[:]
    opened.graph.output.extend(helper.make_empty_tensor_value_info(n.output[0]) for n in model.graph.node)
    runs = [evaluate(opened, sample) for sample in samples_of(data)]
    return data | {name: np.stack([run[name] for run in runs]) for name in runs[0]}


def quantized(model, data, dtype=np.uint8, *, times=None, per_channel=True, keep_relu=False):
    """Min-max Q/DQ. `times` multiplies scales. A Relu is left to the encoding, and its input keeps its own name.

    The real value of the tensor T after its Q and DQ is named T.dq, unless it is an output.
    """
    seen, times = activations(model, data), times or {}
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    relus = {} if keep_relu else {n.input[0]: n.output[0] for n in model.graph.node if n.op_type == "Relu"}
    outputs = [output.name for output in model.graph.output]
    nodes, real, encodings = [], {}, {}

    def add_pair(name, source, like=None):
        if seen[name].dtype != np.float32:
            return
        scale, zero = encodings.get(like) or encoding_for(seen[relus.get(name, name)], dtype)
        encodings[name] = (scale * np.float32(times.get(name, 1)), zero)
        constants[f"{name}.scale"], constants[f"{name}.zero"] = encodings[name]
        real[name] = name if name in outputs else f"{name}.dq"
        nodes.append(node("QuantizeLinear", [source, f"{name}.scale", f"{name}.zero"], f"{name}.q"))
        nodes.append(node("DequantizeLinear", [f"{name}.q", f"{name}.scale", f"{name}.zero"], real[name]))
        nodes[-1].name = f"{name}.dequantize"

    def add_constant(name, is_weight):
        value = constants.pop(name)
        if is_weight:
            largest = np.abs(value).reshape(len(value), -1).max(1) if per_channel else np.abs(value).max()
            scale, zero = largest / np.float32(127), np.zeros(largest.shape, np.int8)
        else:
            scale, zero = encoding_for(value, dtype)
        spread = np.reshape(scale, [-1] + [1] * (value.ndim - 1)) if is_weight else scale
        constants[f"{name}.q"] = quantize(value, spread, 0 if is_weight else zero, zero.dtype)
        constants[f"{name}.scale"], constants[f"{name}.zero"], real[name] = scale, zero, f"{name}.dq"
        nodes.append(node("DequantizeLinear", [f"{name}.q", f"{name}.scale", f"{name}.zero"], real[name], axis=0))

    for port in model.graph.input:
        add_pair(port.name, port.name)
    for original in model.graph.node:
        name, is_weighted = original.output[0], original.op_type in ("Conv", "Gemm")
        if original.op_type == "Relu" and not keep_relu:
            real[name], encodings[name] = real[original.input[0]], encodings[original.input[0]]
            continue
        for operand in original.input[: 2 if is_weighted else None]:
            if operand in constants and np.asarray(constants[operand]).dtype == np.float32:
                add_constant(operand, is_weighted)
        copy = onnx.NodeProto()
        copy.CopyFrom(original)
        copy.input[:] = [real.get(operand, operand) for operand in original.input]
        copy.output[0] = f"{name}.real" if name in outputs and seen[name].dtype == np.float32 else name
        nodes.append(copy)
        add_pair(name, copy.output[0], original.input[0] if original.op_type in ("MaxPool", "Flatten") else None)
    return make_model(nodes, samples_of(data)[0], outputs, constants)


def renamed(model, rename):
    """With every tensor and node renamed."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    for item in (*graph.node, *graph.initializer, *graph.input, *graph.output, *graph.value_info):
        item.name = rename(item.name)
    for each in graph.node:
        each.input[:], each.output[:] = list(map(rename, each.input)), list(map(rename, each.output))
    return result


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def report(self):
        assert self.out, self.err
        return json.loads(self.out, parse_constant=lambda word: 1 / 0)  # NaN and Infinity are not JSON.


def command(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=120, check=False, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)
