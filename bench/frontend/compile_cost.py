"""Measures what compiling costs: time and memory on one model, and how time grows with the number of nodes.

usage: python -m bench.frontend.compile_cost MODEL.onnx [--nodes N]
Times are CPU seconds, the least of several runs, so that a busy machine disturbs them less.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper

from tests.acceptance.command import DEFAULT_NPUC, require
from tests.acceptance.net import Flavour, Net

MOST_TIME = 2.0  # times ONNX Runtime's session creation
MOST_MEMORY = 3.0  # times the model's size
MOST_GROWTH = 2.0  # of the time for each node, over ten times the nodes; a quadratic step gives 10
SHAPE = 1, 4, 8, 8
ENCODING = np.array(0.05, np.float32), np.array(128, np.uint8)


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


def compile_cost(npuc: Path, source: Path, scratch: Path, runs: int) -> Cost:
    costs = []
    for _ in range(runs):
        child = subprocess.Popen([npuc, "compile", source, "-o", scratch / "model.npuc"], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        require(child.returncode == 0, f"compiling {source} failed")
        costs.append(Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024))
    return min(costs, key=lambda cost: cost.seconds)


def session_seconds(source: Path) -> float:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    start = time.process_time()
    session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    seconds = time.process_time() - start
    del session
    return seconds


def residual_blocks(net: Net, x: str, nodes: int) -> str:
    while len(net.nodes) < nodes:
        scaled = net.raw("Mul", net.raw_conv(x, 4, 4, 3, 3, pads=[1] * 4), net.const(0.5))
        x = net.raw("Add", x, net.raw("Relu", scaled))
    return x


def quantized_chain(net: Net, x: str, nodes: int) -> str:
    scale, zero = net.const(ENCODING[0]), net.const(ENCODING[1], np.uint8)
    while len(net.nodes) < nodes:
        for op_type, attributes in (("Sigmoid", {}), ("MaxPool", {"kernel_shape": [1, 1]}), ("Identity", {})):
            stored = net.raw("QuantizeLinear", net.raw(op_type, x, **attributes), scale, zero)
            x = net.raw("DequantizeLinear", stored, scale, zero)
    return x


def copies(net: Net, x: str, nodes: int) -> str:
    while len(net.nodes) < nodes:
        x = net.raw("Identity", net.raw("Transpose", x, perm=[0, 1, 3, 2]))
    return net.raw("Tanh", x)


def fan_out(net: Net, x: str, nodes: int) -> str:
    return net.raw("Concat", *(net.raw("Mul", x, net.const(index + 2)) for index in range(nodes)), axis=1)


def fallbacks(net: Net, x: str, nodes: int) -> str:
    while len(net.nodes) < nodes:
        x = net.raw("Erf", net.raw("Tanh", x))
    return x


def write_graph(build: Callable[[Net, str, int], str], nodes: int, path: Path) -> None:
    net = Net(Flavour(), 0)
    output = helper.make_empty_tensor_value_info(build(net, "x", nodes))
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, SHAPE)]
    onnx.save(helper.make_model(helper.make_graph(net.nodes, build.__name__, inputs, [output], net.constants)), path)


def report(what: str, ratio: float, most: float, detail: str) -> bool:
    print(f"{'ok  ' if ratio <= most else 'FAIL'} {what}: {ratio:.2f}x, at most {most} ({detail})", flush=True)
    return ratio <= most


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="such as resnet50/float.onnx from bench.models.make")
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        # First, since a child's peak memory is at least that of the process that started it.
        ours = compile_cost(args.npuc, args.model, scratch, 5)
        theirs, size = min(session_seconds(args.model) for _ in range(5)), args.model.stat().st_size
        held = [
            report("time", ours.seconds / theirs, MOST_TIME, f"{ours.seconds:.2f} s; ONNX Runtime {theirs:.2f} s"),
            report("memory", ours.peak_bytes / size, MOST_MEMORY, f"{ours.peak_bytes >> 20} MiB; model {size >> 20}"),
        ]
        for build in (residual_blocks, quantized_chain, copies, fan_out, fallbacks):
            seconds = []
            for nodes in (args.nodes // 10, args.nodes):
                write_graph(build, nodes, scratch / "graph.onnx")
                seconds.append(compile_cost(args.npuc, scratch / "graph.onnx", scratch, 2).seconds)
            detail = f"{seconds[0]:.2f} s, then {seconds[1]:.2f} s for {args.nodes} nodes"
            held.append(report(f"growth of {build.__name__}", seconds[1] / seconds[0] / 10, MOST_GROWTH, detail))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
