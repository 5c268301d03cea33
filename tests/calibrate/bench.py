"""A float model with samples, quantized through the command and judged by ONNX Runtime."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.acceptance.command import PLUMBING, call, inspect, run
from tests.acceptance.net import Flavour, Net, session_for


def sqnr(expected, actual):
    expected = np.asarray(expected, np.float64)
    return 10 * np.log10(np.sum(expected**2) / max(np.sum((expected - actual) ** 2), 1e-30))


@dataclass
class Result:
    path: Path
    report: dict
    compiled: dict
    graph: dict

    @property
    def ops(self):
        return [op for partition in self.graph["partitions"] for op in partition["ops"]]

    def op(self, source):
        (found,) = [op for op in self.ops if source in op["sources"] and op["type"] not in PLUMBING]
        return found

    def tensor(self, source, slot=None):
        """An input of the op, or its output."""
        op = self.op(source)
        return self.graph["tensors"][op["outputs"][0] if slot is None else op["inputs"][slot]]

    def count(self, op_type):
        return sum(op["type"] == op_type for op in self.ops)

    def said(self, topic):
        return [decision["message"] for decision in self.report["decisions"] if decision["topic"] == topic]

    def complaints(self):
        """What compiling the result had to repair, leave on the CPU or warn of."""
        return [d["message"] for d in self.compiled["decisions"] if d["kind"] not in ("rewrite", "declined")]

    def initializer_values(self):
        return [numpy_helper.to_array(tensor) for tensor in onnx.load(self.path).graph.initializer]


class Bench:
    """`build` takes a Net and gives the outputs. `draw` makes an input's samples; by default they are Gaussian."""

    def __init__(self, npuc, folder, build, draw=None, count=16, flags=()):
        self.npuc, self.folder, self.made, self.flags = npuc, folder, 0, flags
        self.net = net = Net(Flavour(), 0)
        outputs = build(net)
        self.outputs = [outputs] if isinstance(outputs, str) else outputs
        self.source, self.data = folder / "float.onnx", folder / "calibration.npz"
        onnx.save(net.model(self.outputs), self.source)
        draw = draw or (lambda name, shape: net.random(*shape) + np.float32(0.5))
        self.calibration, self.unseen = (
            {name: draw(name, (n, *like.shape)).astype(like.dtype) for name, like in net.feeds.items()}
            for n in (count, 8)
        )
        np.savez(self.data, **self.calibration)

    def quantize(self, *flags, data=True, source=None, target="v73"):
        """At 8a8w, unless the flags name a scheme."""
        flags = (*self.flags, *flags) if "--scheme" in flags else ("--scheme", "8a8w", *self.flags, *flags)
        self.made += 1
        path, context = self.folder / f"quantized{self.made}.onnx", self.folder / f"quantized{self.made}.npuc"
        given = ("--calibration", self.data) if data else ()
        report = call(
            self.npuc, "quantize", source or self.source, *given, "-o", path, "--json", "--target", target, *flags
        )
        onnx.checker.check_model(str(path), full_check=True)
        compiled = call(self.npuc, "compile", path, "-o", context, "--json", "--target", target)
        return Result(path, json.loads(report), json.loads(compiled), inspect(self.npuc, context))

    def refusal(self, *flags, status=1, data=True):
        output = self.folder / "refused.onnx"
        given = ("--calibration", self.data) if data else ()
        command = [self.npuc, "quantize", self.source, *given, "-o", output, *flags]
        done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
        assert (done.returncode, output.exists()) == (status, False), done.stderr
        return done.stderr

    def results(self, path, samples=None):
        samples = samples or self.unseen
        count = len(next(iter(samples.values())))
        session = session_for(str(path))
        runs = [session.run(self.outputs, {name: values[i] for name, values in samples.items()}) for i in range(count)]
        return {name: np.stack(arrays) for name, arrays in zip(self.outputs, zip(*runs, strict=True), strict=True)}

    def quality(self, result, samples=None):
        """The worst output's SQNR, on samples that the quantizer has not seen, in ONNX Runtime and in npuc."""
        expected, theirs = self.results(self.source, samples), self.results(result.path, samples)
        np.savez(self.folder / "unseen.npz", **(samples or self.unseen))
        ours = run(self.npuc, result.path.with_suffix(".npuc"), self.folder / "unseen.npz")
        return min(
            sqnr(want, found[name].reshape(want.shape)) for name, want in expected.items() for found in (theirs, ours)
        )


def node_of(tensor):
    return tensor.rsplit("_out", 1)[0]


def convnet(net):
    x = net.op("Relu", net.conv(net.input(1, 8, 12, 12), 8, 32, 3, 3, pads=[1] * 4))
    x = net.op("Add", x, net.conv(x, 32, 32, 3, 3, pads=[1] * 4, group=32))
    x = net.op("MaxPool", net.op("Relu", net.conv(x, 32, 32, 1, 1, bias=False)), kernel_shape=[2, 2], strides=[2, 2])
    x = net.deconv(x, 32, 4, 4, 4, strides=[2, 2], pads=[1] * 4)
    return net.raw_linear(net.op("Flatten", x), 4 * 12 * 12, 64)
