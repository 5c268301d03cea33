"""Counts each node's multiply-adds on the samples."""

from __future__ import annotations

import json
import math
import os
import tempfile
from collections.abc import Sequence

from npuc._application.cpu import CpuSession
from npuc._application.graph import Graph, Node, all_nodes, subgraphs_of
from npuc._application.trace import Shape, Trace
from npuc._models import serialized
from npuc._options import Arrays

Work = dict[Node, list[int]]  # For each sample. Only the nodes that have any.

WEIGHT_OF_CONV = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3, "DeformConv": 1, "FusedConv": 1}
PRODUCTS = {"MatMul", "MatMulInteger", "QLinearMatMul", "MatMulNBits", "FusedMatMul", "DynamicQuantizeMatMul"}
PRODUCTS |= {"MatMulIntegerToFloat"}
RECURRENT = {"LSTM", "GRU", "RNN", "DynamicQuantizeLSTM"}
ATTENTION = {"Attention", "MultiHeadAttention", "GroupQueryAttention"}
COUNTED = {*WEIGHT_OF_CONV, *PRODUCTS, *RECURRENT, *ATTENTION, "ConvTranspose", "Gemm", "QGemm", "Einsum"}


def multiply_adds(node: Node, inputs: Sequence[Shape], output: Shape) -> int:
    op, data = node.proto.op_type, inputs[0]
    if op in WEIGHT_OF_CONV:
        return math.prod(output) * math.prod(inputs[WEIGHT_OF_CONV[op]][1:])
    if op == "ConvTranspose":
        return math.prod(data) * math.prod(inputs[1][1:])
    if op in PRODUCTS:
        return math.prod(output) * data[-2 if node.attribute("transA") else -1]
    if op in ("Gemm", "QGemm"):
        return math.prod(data) * output[-1]
    if op in RECURRENT:
        return math.prod(data[:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))
    if node.op == "com.microsoft.Attention":  # It has its own projections.
        return math.prod(data) * (inputs[1][-1] + 2 * data[-2])
    if op in ATTENTION:
        return 2 * math.prod(output) * (inputs[1][-2] if len(inputs) > 1 and len(inputs[1]) in (3, 4) else data[1])
    sizes: dict[str, int] = {}
    for term, shape in zip(node.attribute("equation").replace(" ", "").split("->")[0].split(","), inputs, strict=True):
        left, _, right = term.partition("...")
        labels = [*left, *(str(n) for n in reversed(range(len(shape) - len(left) - len(right)))), *right]
        sizes |= {label: max(size, sizes.get(label, 0)) for label, size in zip(labels, shape, strict=True)}
    return math.prod(sizes.values()) if len(inputs) > 1 else 0


def work_in_subgraphs(graph: Graph, samples: Sequence[Arrays], threads: int) -> Work:
    """No tensor of a subgraph can be fetched, but ONNX Runtime's profile has the shapes of each node that ran."""
    inner = {
        proto.name: (node, Node(proto))
        for node in graph.nodes
        for subgraph in subgraphs_of(node.proto)
        for proto in all_nodes(subgraph)
        if proto.op_type in COUNTED
    }
    if not inner:
        return {}
    work: Work = {outer: [0] * len(samples) for outer, _ in inner.values()}
    model = serialized(
        graph.model_of([n.proto for n in graph.nodes], [*graph.inputs.values()], [*graph.outputs.values()])
    )
    with tempfile.TemporaryDirectory() as folder:
        profiled = CpuSession(model, threads, is_optimized=False, profile=os.path.join(folder, "profile"))
        for sample in samples:
            profiled.run(None, sample)
        with open(profiled.session.end_profiling(), "rb") as file:
            events = json.load(file)
    run = 0
    for event in events:
        run += event["name"] == "model_run"
        if (name := event["name"].removesuffix("_kernel_time")) in inner and "input_type_shape" in event["args"]:
            outer, node = inner[name]
            inputs, outputs = (
                [tuple(*each.values()) for each in event["args"][key]]
                for key in ("input_type_shape", "output_type_shape")
            )
            work[outer][run] += multiply_adds(node, inputs, outputs[0])
    return work


def count_work(trace: Trace, samples: Sequence[Arrays], threads: int) -> Work:
    work = work_in_subgraphs(trace.graph, samples, threads)
    for node in trace.graph.nodes:
        if node.proto.op_type in COUNTED and node not in trace.copied:
            shapes = [trace.shapes(name) if trace.is_tensor(name) else [()] * trace.runs for name in node.inputs]
            outputs = trace.shapes(node.outputs[0])[: trace.samples]
            work[node] = [multiply_adds(node, [each[run] for each in shapes], out) for run, out in enumerate(outputs)]
    return {node: counts for node, counts in work.items() if any(counts)}
