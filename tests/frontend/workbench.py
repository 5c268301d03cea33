"""Small models in ONNX's text syntax, taken through the command and held against ONNX Runtime."""

import json
import subprocess
from collections import Counter

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.acceptance.command import PLUMBING, call, inspect, run
from tests.acceptance.net import evaluate


def parse(text, opset=21, domains=(), **constants):
    """`text` is "(inputs) => (outputs) { nodes }", and may go on with functions."""
    imports = "".join(f', "{domain}" : 1' for domain in domains)
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}{imports}]> test {text}')
    for name, values in constants.items():
        is_proto = isinstance(values, onnx.TensorProto)
        tensor = model.graph.initializer.add()
        tensor.CopyFrom(values if is_proto else numpy_helper.from_array(np.asarray(values)))
        tensor.name = name
    return model


def single(op_type, inputs, outputs=1, opset=21, fed=("x",), **attributes):
    """One node. `inputs` maps names to arrays, or to None for a gap; those not in `fed` are constants."""
    domain, _, op_type = op_type.rpartition(".")
    given = {name: np.asarray(values) for name, values in inputs.items() if values is not None}
    results = [f"y{index}" for index in range(outputs)]
    node = helper.make_node(
        op_type, [name * (name in given) for name in inputs], results, "op", domain=domain, **attributes
    )
    feeds = {name: values for name, values in given.items() if name in fed}
    graph = helper.make_graph(
        [node],
        "test",
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for n, v in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(values, name) for name, values in given.items() if name not in fed],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def assert_close(actual, expected, atol=1e-5, rtol=1e-4):
    assert actual.keys() == expected.keys()
    for name, want in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (want.dtype, want.shape), name
        np.testing.assert_allclose(actual[name].astype(np.float64), want, rtol, atol, err_msg=name)


class Workbench:
    def __init__(self, npuc, folder, seed):
        self.npuc, self.folder, self.rng = npuc, folder, np.random.default_rng(seed)
        self.context, self.legal = folder / "model.npuc", folder / "legal.onnx"

    def random(self, *shape, scale=1.0):
        return (scale * self.rng.standard_normal(shape)).astype(np.float32)

    def integers(self, dtype, *shape):
        return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def feeds_for(self, model):
        constants = {tensor.name for tensor in model.graph.initializer}
        types = {edge.name: edge.type.tensor_type for edge in model.graph.input if edge.name not in constants}
        return {
            name: self.random(*(dim.dim_value for dim in tensor.shape.dim)).astype(
                helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            )
            for name, tensor in types.items()
        }

    def path_of(self, model):
        if not isinstance(model, onnx.ModelProto):
            return model
        onnx.save(model, self.folder / "model.onnx")
        return self.folder / "model.onnx"

    def compile(self, model, *flags):
        return call(self.npuc, "compile", self.path_of(model), "-o", self.context, *flags)

    def run(self, feeds, *flags):
        np.savez(self.folder / "inputs.npz", **feeds)
        return run(self.npuc, self.context, self.folder / "inputs.npz", "--threads", 1, *flags)

    def matches(self, model, feeds=None, *flags, expected=None, **tolerances):
        """Both the context and the emitted ONNX give what ONNX Runtime gives for the model."""
        feeds = feeds or self.feeds_for(model)
        expected = expected or evaluate(model, feeds)
        self.compile(model, "--emit-onnx", self.legal, *flags)
        assert_close(self.run(feeds), expected, **tolerances)
        assert_close(evaluate(str(self.legal), feeds), expected, **tolerances)

    def graph(self):
        return inspect(self.npuc, self.context)

    def ops(self, device=None):
        partitions = self.graph()["partitions"]
        return [op for part in partitions if device in (None, part["device"]) for op in part["ops"]]

    def work(self, device=None):
        """The ops of the last context, without those that only move or requantize."""
        return Counter(op["type"] for op in self.ops(device) if op["type"] not in PLUMBING)

    def warnings(self, model, *flags):
        decisions = json.loads(call(self.npuc, "check", self.path_of(model), "--json", *flags))["decisions"]
        return {decision["topic"]: decision for decision in decisions if decision["kind"] == "warning"}

    def failure(self, *words, status=1):
        """The message of a command that must fail and leave no file behind."""
        before = set(self.folder.iterdir())
        done = subprocess.run([self.npuc, *map(str, words)], capture_output=True, text=True, timeout=60, check=False)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        assert "internal error" not in done.stderr
        assert set(self.folder.iterdir()) == before
        return done.stderr

    def refusal(self, model, *flags, status=1):
        return self.failure("compile", self.path_of(model), "-o", self.folder / "refused.npuc", *flags, status=status)

    def run_refusal(self, feeds):
        np.savez(self.folder / "inputs.npz", **feeds)
        return self.failure("run", self.context, "--input", self.folder / "inputs.npz", "-o", self.folder / "no.npz")
