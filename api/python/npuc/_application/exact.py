"""Finds the nodes whose results decide a shape. A rounding error there would change the length of the output."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import onnx

from npuc._application.graph import Graph, Node, declared_shape, is_random, subgraphs_of

# The operands whose values set the sizes of the result.
SIZE_OPERANDS: dict[str, Sequence[int]] = {
    "AffineGrid": [1],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "ConstantOfShape": [0],
    "DFT": [1],
    "Expand": [1],
    "Loop": [0],
    "MaxUnpool": [2],
    "OneHot": [1],
    "Pad": [1],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [2, 3],
    "STFT": [1, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "SplitToSequence": [1],
    "Tile": [1],
    "TopK": [1],
    **{f"{kind}Window": [0] for kind in ("Blackman", "Hamming", "Hann")},
}

# They keep the elements that pass a test, so how many depends on the data.
SELECTORS = {"Compress", "NonMaxSuppression", "NonZero", "Unique"}


def size_operands(node: Node) -> list[str]:
    return [node.inputs[i] for i in SIZE_OPERANDS.get(node.op, []) if i < len(node.inputs) and node.inputs[i]]


def reads_values(node: Node) -> bool:
    return node.op not in ("Shape", "Size", "RandomNormalLike", "RandomUniformLike", "EyeLike")


def deciding_tensors(node: Node) -> list[str]:
    """Those that it reads, directly or in a subgraph, and whose values decide a size."""
    names = size_operands(node)
    for body in subgraphs_of(node.proto):
        inner = Graph(onnx.ModelProto(graph=body))
        deciding = [name for each in inner.nodes for name in deciding_tensors(each)]
        if node.op == "Loop":
            deciding.append(body.output[0].name)  # Whether to go on.
        reached = {*deciding, *(name for each in inner.ancestors(deciding, reads_values) for name in each.reads)}
        names += [name for name in node.reads if name in reached]
        if reached & set(list(inner.inputs)[2 if node.op == "Loop" else 0 :]):
            names += [name for name in node.reads if name not in names]
    return names


def leading_to(graph: Graph, operands: Iterable[tuple[Node, Sequence[str]]]) -> dict[Node, Node]:
    """Each node whose values reach one of the operands, with the first node that takes them."""
    found: dict[Node, Node] = {}

    def is_new(node: Node) -> bool:
        return reads_values(node) and node not in found

    for taker, names in operands:
        found.update(dict.fromkeys(graph.ancestors(names, is_new), taker))
    return found


def size_deciders(graph: Graph) -> dict[Node, Node]:
    return leading_to(graph, ((node, deciding_tensors(node)) for node in graph.nodes))


def selection_deciders(graph: Graph) -> dict[Node, Node]:
    selectors = [node for node in graph.nodes if node.op in SELECTORS]
    return leading_to(graph, ((node, node.inputs[1:] if node.op == "Compress" else node.reads) for node in selectors))


def rigid_tensors(graph: Graph) -> set[str]:
    """Those whose shape is the same for every input that the model takes."""
    rigid = set(graph.initializers)
    known = set(rigid)  # Their values are the same too.
    for name, value in graph.inputs.items():
        if (shape := declared_shape(value)) is not None and all(isinstance(size, int) for size in shape):
            rigid.add(name)
    for node in graph.nodes:
        is_plain = "." not in node.op and node.op not in SELECTORS and not subgraphs_of(node.proto)
        is_plain = is_plain and "Sequence" not in node.op
        if is_plain and rigid.issuperset(node.reads) and known.issuperset(size_operands(node)):
            rigid.update(node.outputs)
            if node.op in ("Shape", "Size") or (known.issuperset(node.reads) and not is_random(node.proto)):
                known.update(node.outputs)
    return rigid
