"""Rewrites that keep the float result, need no data, and make the graph cheaper or easier to quantize."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from npuc._decoder.graph import HEADS_FIRST, TOKENS, VIEWS, Graph, Node


def change_outputs(node: Node, change: Tensor) -> None:
    """Multiplies what a linear layer or a norm writes by a factor, or by one for each channel."""
    node.change_weight(lambda weight: weight * change.reshape(-1, *[1] * (weight.dim() - 1)))
    node.bias = None if node.bias is None else node.bias * change


def select_outputs(node: Node, rows: slice | Tensor) -> None:
    node.change_weight(lambda weight: weight[rows])
    node.bias = None if node.bias is None else node.bias[rows]


def split_fused_layers(graph: Graph) -> None:
    """GPT-2's queries, keys and values get a layer each, and so a range each."""
    for node in graph.of("slice"):
        if (fused := node.inputs[0]).op == "linear":
            start = node.attributes["start"]
            part = replace(fused, name=f"{fused.name}.{start // node.shape[-1]}", shape=node.shape)
            select_outputs(part, slice(start, start + node.shape[-1]))
            graph.replace(node, part)


def find_rotaries(graph: Graph) -> None:
    """x * cos + concat(-x2, x1) * sin becomes one node. The sign goes into the table, which all layers share.

    It goes before the Transpose of heads and tokens, which ONNX Runtime would else move into a form that HTP refuses.
    """
    tables: dict[tuple[Node, bool], Node] = {}

    def table_for(view: Node, is_sine: bool) -> Node:
        lookup = view.behind_views()
        if (lookup, is_sine) not in tables:
            if is_sine:
                sign = torch.tensor([-1, 1]).repeat_interleave(view.shape[-1] // 2)
                lookup.change_weight(lambda table: table * sign)
            tables[lookup, is_sine] = Node("reshape", view.name, [lookup], (1, TOKENS, 1, view.shape[-1]))
        return tables[lookup, is_sine]

    for node in graph.of("add"):
        match node.inputs:
            case [
                Node(op="mul", inputs=[x, cos]),
                Node(op="mul", inputs=[Node(op="concat", inputs=[Node(op="neg", inputs=[second]), first]), sin]),
            ] if first.inputs == second.inputs == [x] and 2 * second.attributes["start"] == x.shape[-1]:
                if x.op == "transpose" and x.attributes["order"] == HEADS_FIRST:
                    inputs = [x.inputs[0], table_for(cos, False), table_for(sin, True)]
                    node.inputs = [Node("rotary", f"{node.name}/rotary", inputs, x.inputs[0].shape)]
                    node.op, node.attributes = "transpose", x.attributes
    graph.sort()


def fold_scales(graph: Graph) -> None:
    """The factor of the attention scores goes into the weight that makes the queries."""
    for node in graph.of("scale"):
        source = node.inputs[0]
        while source.op in (*VIEWS, "rotary") and len(graph.readers[source]) == 1:
            source = source.inputs[0]
        if source.op in ("linear", "norm") and len(graph.readers[source]) == 1:
            change_outputs(source, torch.tensor(float(node.attributes["factor"])))
            graph.replace(node, node.inputs[0])


def simplify(graph: Graph) -> None:
    split_fused_layers(graph)
    find_rotaries(graph)
    fold_scales(graph)


def fold_norm(graph: Graph, norm: Node) -> None:
    """Its scale and bias go into the linear layers that read it."""
    scale = norm.read_weight()
    for reader in graph.readers[norm]:
        if norm.bias is not None:
            reader.bias = reader.read_weight() @ norm.bias + (0 if reader.bias is None else reader.bias)
        reader.change_weight(lambda weight: weight * scale)
    norm.weight = norm.bias = None


def random_rotation(size: int) -> Tensor:
    """It leaves the vector of ones as it is, so it commutes with LayerNorm as well as with RMSNorm."""
    generator = torch.Generator().manual_seed(size)
    bases = []
    for _ in range(2):
        matrix = torch.randn(size, size, generator=generator)
        matrix[:, 0] = 1
        bases.append(torch.linalg.qr(matrix).Q)
    return bases[0] @ bases[1].T


def rotator(size: int) -> Callable[[Tensor], Tensor]:
    """Rotates along the last axis. A wide one takes a Kronecker product, whose cost for a weight does not grow."""
    inner = size if size <= 1024 else max(part for part in range(1, 257) if size % part == 0)
    within, across = random_rotation(inner), random_rotation(size // inner)

    def rotate(x: Tensor) -> Tensor:
        rotated = x.reshape(-1, inner) @ within
        return (across @ rotated.unflatten(0, (-1, len(across))) if inner < size else rotated).reshape(x.shape)

    return rotate


def rotate_stream(graph: Graph, sums: list[Node]) -> None:
    """Spreads the few huge channels of a residual stream over all of them, as QuaRot does."""
    writers = [each for node in sums for each in node.inputs if each not in sums]
    readers = {reader for node in [*sums, *writers] for reader in graph.readers[node] if reader not in sums}
    if any(norm.op != "norm" or any(each.op != "linear" for each in graph.readers[norm]) for norm in readers):
        return
    size = sums[0].shape[-1]
    rotate = rotator(size)
    for norm in readers:
        fold_norm(graph, norm)
        for reader in graph.readers[norm]:
            reader.change_weight(rotate)
    for writer in writers:
        if writer.op == "linear":
            writer.change_weight(lambda weight: rotate(weight.T).T)
            writer.bias = None if writer.bias is None else rotate(writer.bias)
        elif writer.op in ("lookup", "constant"):
            writer.change_weight(rotate)
        else:  # Whisper's convolutions end in a Gelu.
            added = Node("linear", f"{writer.name}/rotation", [writer], writer.shape)
            added.weight = lambda: rotate(torch.eye(size)).T
            graph.replace(writer, added)


def rotate_streams(graph: Graph) -> None:
    for sums in graph.residual_streams():
        rotate_stream(graph, sums)
