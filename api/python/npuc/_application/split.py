"""Splits a region where its parts are better off alone.

Convolutions beside attention take any length in windows, and need no bucket. A window must be longer than the receptive
field, so a stage that sees far, such as a voice's flow, is parted from one that does much work, such as its vocoder.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from npuc._application.graph import Node
from npuc._application.lengths import Declined
from npuc._application.region import Region
from npuc._application.rules import UNARY
from npuc._application.sizes import OVERLAPS_IN_A_WINDOW, WORK_OF_A_WINDOW, total
from npuc._application.work import Work

SHARE_FOR_WINDOWS = 0.2  # Of a region that also needs buckets.
WORK_OF_AN_ELEMENT_MOVED = 1000  # Multiply-adds that the NPU could do while one goes to the CPU and back.
GAIN_OF_A_SPLIT = 1.5

FUSED_WITH_PRODUCER = UNARY | {"Add", "BatchNormalization", "PRelu", "QuantizeLinear"}


@dataclass(frozen=True)
class Cut:
    position: int  # The number of nodes before it.
    tensor: str


def cuts_of(region: Region) -> list[Cut]:
    """The places that only one tensor crosses."""
    graph = region.trace.graph
    last_read = {name: index for index, node in enumerate(region.nodes) for name in node.reads if node.op != "Shape"}
    live: set[str] = set()
    cuts = []
    for position, node in enumerate(region.nodes, 1):
        live = {name for name in (*live, *node.outputs) if name in region.forms and last_read.get(name, -1) >= position}
        if len(live) != 1 or position == len(region.nodes) or region.nodes[position].op == "Shape":
            continue
        (name,) = live
        readers = [reader.op for reader in graph.readers[name] if reader.op != "Shape"]
        is_fused = len(readers) == 1 and readers[0] in FUSED_WITH_PRODUCER and graph.producer[name].op != "Add"
        if len(region.forms[name].open) == 1 and not is_fused and graph.producer[name].op != "DequantizeLinear":
            cuts += [] if "QuantizeLinear" in readers else [Cut(position, name)]
    return cuts


def part_of(region: Region, begin: int, end: int) -> Region:
    """A Shape goes with the tensor that it measures."""
    nodes = [node for node in region.nodes[begin:end] if node in region.effects]
    written = {name for node in nodes for name in node.outputs}
    shapes = [node for node in region.nodes if node not in region.effects and node.inputs[0] in written]
    return Region(region.trace, region.trace.graph.sorted([*nodes, *shapes]))


def window_cuts(region: Region, work: Work) -> list[int]:
    """Where to split a local region, so that its shortest windows together do much less work."""
    n, elements = region.unit * 2**20, sum(region.traced_lengths[: region.trace.samples])
    parts = region.right_parts(n)
    done = [0, *itertools.accumulate(sum(work.get(node, ())) / elements for node in region.nodes)]

    def overlap(name: str) -> float:
        (length,) = region.forms[name].open.values()
        return n - (parts[name][1] - parts[name][0]) / float(length.rate)

    def cost(begin: tuple[int, float], end: tuple[int, float]) -> float:
        return max(OVERLAPS_IN_A_WINDOW * (end[1] - begin[1]) * (done[end[0]] - done[begin[0]]), WORK_OF_A_WINDOW)

    def best_cuts(begin: tuple[int, float], end: tuple[int, float]) -> list[int]:
        choices = []
        for cut in cuts:
            if begin[0] < cut.position < end[0]:
                middle = (cut.position, overlap(cut.tensor))
                moved = region.trace.elements(cut.tensor) * region.trace.samples / elements * WORK_OF_AN_ELEMENT_MOVED
                slowdown = 1 + moved / max(done[end[0]] - done[begin[0]], 1)
                choices.append(((cost(begin, middle) + cost(middle, end)) * slowdown, middle))
        if not choices or min(choices)[0] * GAIN_OF_A_SPLIT > cost(begin, end):
            return []
        middle = min(choices)[1]
        return [*best_cuts(begin, middle), middle[0], *best_cuts(middle, end)]

    cuts = cuts_of(region)
    whole = max((overlap(name) for name in parts), default=0)
    return best_cuts((0, 0), (len(region.nodes), whole))


def parts_at(region: Region, positions: list[int]) -> list[Region]:
    bounds = sorted({0, *positions, len(region.nodes)})
    return [region] if len(bounds) == 2 else [part_of(region, *pair) for pair in itertools.pairwise(bounds)]


def in_windows(region: Region, work: Work) -> list[Region]:
    try:
        return parts_at(region, window_cuts(region, work))
    except Declined:  # The second part has an input whose length follows from the first part's only.
        return [region]


def local_stretches(region: Region) -> list[tuple[int, int]]:
    bounds = [0, *(cut.position for cut in cuts_of(region)), len(region.nodes)]
    stretches = []
    pieces = itertools.pairwise(bounds)
    for is_local, group in itertools.groupby(
        pieces, lambda each: all(map(region.is_local, region.nodes[slice(*each)]))
    ):
        if is_local:
            joined = list(group)
            stretches.append((joined[0][0], joined[-1][1]))
    return stretches


def is_convolution(node: Node, region: Region) -> bool:
    return node.op in ("Conv", "ConvTranspose") and region.effects[node].reach.first != region.effects[node].reach.last


def split(region: Region, work: Work) -> list[Region]:
    if region.kind == "fixed":
        return [region]
    if region.kind == "windows":
        return in_windows(region, work)
    least = SHARE_FOR_WINDOWS * total(work, region)
    position = {node: index for index, node in enumerate(region.nodes) if node in region.effects}
    positions: list[int] = []
    try:
        for begin, end in local_stretches(region):
            if sum(sum(work.get(node, ())) for node in region.nodes[begin:end]) < least:
                continue
            parts = in_windows(part_of(region, begin, end), work)
            starts = [begin, *(position[part.nodes[0]] for part in parts[1:]), end]
            for part, bounds in zip(parts, itertools.pairwise(starts), strict=True):
                if total(work, part) >= least and any(is_convolution(node, part) for node in part.effects):
                    positions += bounds
        return parts_at(region, positions)
    except Declined:
        return [region]
