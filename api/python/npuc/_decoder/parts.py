"""Cuts a graph into the parts that become contexts: Whisper's encoder, and runs of layers that fit a device's limit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from npuc._decoder.graph import Graph, Node
from npuc._decoder.rounding import Rounded


@dataclass
class Part:
    name: str
    is_encoder: bool
    nodes: list[Node]


def downstream(graph: Graph, input_name: str) -> set[Node]:
    found: set[Node] = set()
    for node in graph.nodes:
        if node.name == input_name or not found.isdisjoint(node.inputs):
            found.add(node)
    return found


def cut(nodes: list[Node], ends: set[Node], sizes: Mapping[Node, float], most_bytes: int) -> list[list[Node]]:
    """Only after a residual sum, where little else is live. A block that is over the limit is a part alone."""
    blocks: list[list[Node]] = [[]]
    for node in nodes:
        blocks[-1].append(node)
        if node in ends:
            blocks.append([])
    runs: list[list[Node]] = []
    used = 0.0
    for block in blocks:
        size = sum(sizes.get(node, 0) for node in block)
        if not runs or (size and used and used + size > most_bytes):
            runs.append([])
            used = 0
        runs[-1] += block
        used += size
    return [run for run in runs if run]


def split(graph: Graph, weights: Mapping[Node, Rounded], most_bytes: int) -> list[Part]:
    """What follows from the positions or from constants alone is in no part: each part that needs it computes it."""
    on_tokens, on_audio = downstream(graph, "tokens"), downstream(graph, "features")
    ends = {node for sums in graph.residual_streams() for node in sums}
    sizes = {node: each.stored_bytes for node, each in weights.items()}
    parts = []
    for kind, members in (("encoder", on_audio - on_tokens), ("decoder", on_tokens)):
        nodes = [node for node in graph.nodes if node in members and node.op != "input" and not node.is_embedding]
        runs = cut(nodes, ends, sizes, most_bytes)
        parts += [Part(f"{kind}{i if len(runs) > 1 else ''}", kind == "encoder", run) for i, run in enumerate(runs)]
    return parts
