"""Compiles and runs one case through the command line, and holds it to ONNX Runtime and to its expected structure."""

from __future__ import annotations

import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tests.acceptance.cases import Case
from tests.acceptance.command import PLUMBING, WEIGHTED, call, inspect, require, run
from tests.acceptance.net import FLAVOURS, Arrays, Net, build, evaluate


def compare(what: str, actual: Arrays, expected: Arrays, net: Net, steps: int) -> None:
    require(set(actual) == set(expected), f"{what}: outputs are {sorted(actual)}, not {sorted(expected)}")
    for name, want in expected.items():
        got = actual[name]
        require((got.shape, got.dtype) == (want.shape, want.dtype), f"{what}: {name} is {got.dtype}{got.shape}")
        error = got.astype(np.float64) - want
        if name in net.encodings:
            error /= float(net.encodings[name][0])
            worst, changed = np.abs(error).max(), np.mean(np.abs(error) > 0.5)
            require(worst <= steps + 0.02, f"{what}: {name} is off by {worst:.1f} steps")
            require(changed <= 0.1 * steps, f"{what}: {changed:.0%} of {name} is off by a step")
        else:
            worst = np.abs(error).max() / max(np.abs(want).max(), 1e-6)
            require(worst <= 1e-4, f"{what}: {name} is off by {worst:.2g} of its range")


def check_structure(graph: dict[str, Any], case: Case, net: Net) -> None:
    devices = Counter(partition["device"] for partition in graph["partitions"])
    ops = [op for partition in graph["partitions"] for op in partition["ops"]]
    types = Counter(op["type"].replace("DepthWise", "") for op in ops)
    on_cpu = [op for partition in graph["partitions"] if partition["device"] == "cpu" for op in partition["ops"]]
    require(all(op.get("reason") for op in on_cpu), "a CPU op has no reason")
    require(case.npu_partitions or not on_cpu, f"on the CPU: {[op['type'] for op in on_cpu]}")
    require(devices["npu"] <= (case.npu_partitions or 1), f"{devices['npu']} NPU partitions")
    if case.cpu_ops:
        fallen = [op["type"] for op in on_cpu if op["type"] not in PLUMBING]
        require(sorted(fallen) == sorted(case.cpu_ops.split()), f"on the CPU: {fallen}, not {case.cpu_ops}")
    if case.ops:
        found = Counter({name: count for name, count in types.items() if name not in PLUMBING})
        require(found == Counter(case.ops.split()), f"ops are {dict(found)}, not {case.ops}")
        require(types["Convert"] <= types["MatMul"], "a Convert that no rule asks for")
    if case.transposes is not None:
        require(types["Transpose"] <= case.transposes, f"{types['Transpose']} transposes, over {case.transposes}")
    if net.flavour.activations and not case.npu_partitions:
        require(types["Quantize"] <= len(net.feeds), "part of a fully quantized graph runs in float")
    for op in (op for op in ops if op["type"] in WEIGHTED):
        source = graph["tensors"][op["inputs"][0]]
        require(op["sources"], f"{op['type']} names no source node")
        require("2d" not in op["type"] or len(source["shape"]) == 4, f"{op['type']} reads {source['shape']}")
        require(not net.flavour.activations or "int" in source["dtype"], f"{op['type']} reads {source['dtype']}")


def check_legal_onnx(model: onnx.ModelProto, quantized: bool) -> None:
    onnx.checker.check_model(model, full_check=True)
    graph = onnx.shape_inference.infer_shapes(model).graph
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in [*graph.value_info, *graph.input]}
    producers = {name: node.op_type for node in graph.node for name in node.output}
    for node in graph.node:
        if node.op_type in ("Conv", "ConvTranspose"):
            require(ranks[node.input[0]] >= 4, f"emitted {node.op_type} is still 1-D")
        if node.op_type == "ConvTranspose":
            ints = {attribute.name: list(attribute.ints) for attribute in node.attribute}
            require(set(ints.get("dilations", [])) <= {1}, "emitted ConvTranspose is still dilated")
            extras = zip(ints.get("output_padding", []), ints.get("strides", [1] * 3), strict=False)
            require(all(extra < stride for extra, stride in extras), "emitted output_padding reaches the stride")
        if quantized and node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul", "Unsqueeze", "Squeeze", "Reshape"):
            users = {user.op_type for user in graph.node if node.output[0] in user.input}
            require(producers.get(node.input[0]) == "DequantizeLinear", f"emitted {node.op_type} has no DQ before it")
            require(users == {"QuantizeLinear"}, f"emitted {node.op_type} has no Q after it")


def check_case(npuc: Path, case: Case, flavour: str, seed: int, folder: Path) -> None:
    net, model = build(case.graph, FLAVOURS[flavour], seed)
    source, context, legal, inputs = (folder / name for name in ("model.onnx", "model.npuc", "legal.onnx", "in.npz"))
    onnx.save(model, source)
    np.savez(inputs, allow_pickle=False, **net.feeds)
    expected = evaluate(model, net.feeds)

    call(npuc, "compile", source, "-o", context, "--emit-onnx", legal)
    actual = run(npuc, context, inputs)
    compare("run", actual, expected, net, case.steps)
    plain = run(npuc, context, inputs, "--kernels", "reference")
    compare("reference kernels", plain, expected, net, case.steps)
    require(
        all(np.array_equal(actual[name], plain[name]) for name in actual if name in net.encodings), "kernels differ"
    )
    compare("emitted ONNX", evaluate(str(legal), net.feeds), expected, net, case.steps)
    check_structure(inspect(npuc, context), case, net)
    check_legal_onnx(onnx.load(legal), bool(net.flavour.activations))
    if case.cpu_ops:
        strict = subprocess.run([npuc, "compile", source, "-o", context, "--strict"], capture_output=True, check=False)
        require(strict.returncode == 1, f"--strict exited {strict.returncode}")
