"""Finds the regions, and the order in which they and the CPU's nodes run.

A region starts at a node that has multiply-adds, and takes every later node that it can. A node that needs one of the
CPU's, which needs the region, must wait for a later region.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from npuc._application.exact import selection_deciders, size_deciders
from npuc._application.graph import Node, in_order
from npuc._application.lengths import Declined
from npuc._application.region import Region
from npuc._application.rules import UNARY
from npuc._application.sizes import total
from npuc._application.split import split
from npuc._application.trace import Trace
from npuc._application.work import Work

SHARE_ALWAYS_TAKEN = 0.1
LEAST_SHARE, WORK_WHATEVER_ITS_SHARE = 0.01, 200_000_000
WORK_OF_A_TRIP = 1_000_000  # Multiply-adds of a phone's CPU, as `compile` reckons for a partition.
WORK_OF_AN_ELEMENT = 32  # The same, for converting and copying one.
SHARE_KEPT_EXACT = 0.25  # The most that stays on the CPU so that a selection is exact.

# They go with the layer before them.
ENDS_OF_LAYERS = UNARY - {"Cast", "CastLike", "Exp", "Log", "Reciprocal", "Ceil", "Floor", "Round", "Sign"}
ENDS_OF_LAYERS |= {"Add", "Sub", "Mul", "Div", "PRelu", "BatchNormalization", "LayerNormalization", "Transpose"}
ENDS_OF_LAYERS |= {"Reshape", "Squeeze", "Unsqueeze", "MaxPool", "AveragePool", "GlobalAveragePool", "QuantizeLinear"}

Part = Node | Region


@dataclass
class Partition:
    stages: list[Region | list[Node]]  # A list is for the CPU.
    reasons: dict[Node, str] = field(default_factory=dict)  # Why a node is in no region.

    @property
    def regions(self) -> list[Region]:
        return [stage for stage in self.stages if isinstance(stage, Region)]


def exact_nodes(trace: Trace, work: Work) -> dict[Node, str]:
    """A detector's whole network decides which boxes are kept. That alone does not keep it from the NPU."""
    sizes, selections = size_deciders(trace.graph), selection_deciders(trace.graph)
    selecting = sum(sum(counts) for node, counts in work.items() if node in selections and node not in sizes)
    is_cheap = selecting <= SHARE_KEPT_EXACT * sum(map(sum, work.values()))
    deciders = (selections if is_cheap else {}) | sizes
    return {node: f"decides the shape of {taker!r}, and so stays exact" for node, taker in deciders.items()}


class Partitioner:
    def __init__(self, trace: Trace, work: Work, barred: Mapping[Node, str]) -> None:
        self.trace, self.graph, self.work = trace, trace.graph, work
        self.nodes = [node for node in self.graph.nodes if node not in trace.copied]
        self.reasons = dict(barred)
        self.barred = set(barred)
        self.region_of: dict[Node, Region] = {}
        self.all_work = sum(map(sum, work.values()))

    def run(self) -> Partition:
        for node in self.nodes:
            if node in self.work and node not in self.barred and node not in self.region_of:
                for region in self.regions_from(node):
                    self.region_of |= dict.fromkeys(region.nodes, region)
        reasons = {node: reason for node, reason in self.reasons.items() if node not in self.region_of}
        return Partition(self.stages(), reasons)

    def sources_of(self, part: Part) -> list[Part]:
        nodes = part.nodes if isinstance(part, Region) else [part]
        producers = (self.graph.producer.get(name) for node in nodes for name in self.trace.needs(node))
        return [self.region_of.get(node, node) for node in producers if node is not None]

    def parts(self) -> list[Part]:
        return in_order(list(dict.fromkeys(self.region_of.get(node, node) for node in self.nodes)), self.sources_of)

    def regions_from(self, seed: Node) -> list[Region]:
        try:
            Region(self.trace).add(seed)
        except Declined as reason:
            self.leave([seed], str(reason))
            return []
        grown = self.grow(seed)
        try:
            regions = split(Region(self.trace, self.trimmed(grown)), self.work)
        except Declined as reason:
            self.leave([seed], f"starts a region in which {reason}")
            return []
        for region in regions:
            if not self.is_worth_the_trip(region):
                self.leave([node for node in region.nodes if node in self.work], "does too little to pay for the trip")
        return [region for region in regions if self.is_worth_the_trip(region)]

    def leave(self, nodes: list[Node], reason: str) -> None:
        self.barred.update(nodes)
        self.reasons |= dict.fromkeys(nodes, reason)

    def grow(self, seed: Node) -> Region:
        region, parts = Region(self.trace), self.parts()
        inside: set[Part] = set()
        behind: set[Part] = set()  # They need the region, and are not in it.
        for part in parts[parts.index(seed) :]:
            sources = self.sources_of(part)
            is_reached = any(source in inside for source in sources)
            if any(source in behind for source in sources):
                behind.add(part)
            elif isinstance(part, Node) and self.joins(region, part, is_reached):
                inside.add(part)
            elif is_reached:
                behind.add(part)
        return region

    def joins(self, region: Region, node: Node, is_reached: bool) -> bool:
        is_beside = node in self.work and (
            not region.nodes or all(map(self.trace.is_fixed, node.reads)) == (region.reference is None)
        )
        if node in self.barred or not (is_reached or is_beside):
            return False
        try:
            region.add(node)
        except Declined as reason:
            if is_reached:
                self.reasons.setdefault(node, str(reason))
            return False
        return True

    def trimmed(self, region: Region) -> list[Node]:
        """Ops after the last layer stay on the NPU only if they end the model. On the CPU they are exact."""
        graph, inside = self.graph, set(region.nodes)
        outside = [node for node in self.nodes if node not in inside and node.op != "Shape"]
        feeds_outside = graph.ancestors(name for node in outside for name in self.trace.needs(node))
        heavy = [node for node in region.nodes if node in self.work]
        kept = inside & graph.ancestors(name for node in heavy for name in node.outputs)
        for node in region.nodes:
            sources = [source for source in self.sources_of(node) if source in inside]
            ends_a_layer = node.op in ENDS_OF_LAYERS and all(
                graph.producer.get(name) in kept or name in self.trace.constants or name in self.trace.shape_values
                for name in node.reads
            )
            if node.op == "DequantizeLinear":  # It goes with the op that reads it.
                ends_a_layer = all(reader in inside for reader in graph.readers[node.outputs[0]])
            is_wanted = node not in feeds_outside or ends_a_layer or node.op == "Shape"
            if is_wanted and all(source in kept for source in sources):
                kept.add(node)
        return graph.sorted(kept | self.conversions_before(kept))

    def conversions_before(self, nodes: set[Node]) -> set[Node]:
        """In a model that is quantized already, an op's operands have their encodings from these."""
        found = {self.graph.producer.get(name) for node in nodes for name in node.reads}
        return {
            node
            for node in found
            if node is not None and node.op == "DequantizeLinear" and node not in self.trace.copied
            if node not in self.region_of and node not in self.barred
            if all(reader in nodes for reader in self.graph.readers[node.outputs[0]])
        }

    def is_worth_the_trip(self, region: Region) -> bool:
        work = total(self.work, region)
        moved = sum(map(self.trace.elements, (*region.assumed.inputs, *region.outputs)))
        pays = work / self.trace.samples >= WORK_OF_A_TRIP + WORK_OF_AN_ELEMENT * moved
        # Each region is one more context to load, and its noise leaves less room for the others'.
        pays = pays and (work >= LEAST_SHARE * self.all_work or work / self.trace.samples >= WORK_WHATEVER_ITS_SHARE)
        return bool(region.outputs) and (pays or work >= SHARE_ALWAYS_TAKEN * self.all_work)

    def stages(self) -> list[Region | list[Node]]:
        """A node of the CPU's runs as late as it can, so that few tensors pass from one stage to another."""
        parts = self.parts()
        regions = [part for part in parts if isinstance(part, Region)]
        due: dict[Part, int] = defaultdict(lambda: len(regions), {region: i for i, region in enumerate(regions)})
        for part in reversed(parts):
            for source in self.sources_of(part):
                if isinstance(source, Node):
                    due[source] = min(due[source], due[part])
        before: dict[int, list[Node]] = defaultdict(list)
        for node in parts:
            if isinstance(node, Node):
                before[due[node]].append(node)
        stages: list[Region | list[Node]] = []
        for index, region in enumerate(regions):
            stages += [before[index], region] if before[index] else [region]
        return [*stages, before[len(regions)]]
