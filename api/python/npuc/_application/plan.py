"""A region with its sizes and its padded model, once npuc's compiler has taken that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from onnx import numpy_helper

from npuc._application.exact import rigid_tensors
from npuc._application.graph import Node
from npuc._application.options import Settings
from npuc._application.padded_model import PaddedModel
from npuc._application.partition import Partition, Partitioner, exact_nodes
from npuc._application.region import Region
from npuc._application.sizes import Sizes, buckets_of, window_of
from npuc._application.trace import Trace
from npuc._application.work import Work
from npuc._compile import check
from npuc._errors import Error, UsageError
from npuc._models import serialized


@dataclass
class Plan:
    region: Region
    sizes: Sizes
    padded: PaddedModel
    always_fits: bool  # Its inputs have one shape, whatever the application is given.


def refusal_of(model: Any, options: Mapping[str, Any]) -> str | None:
    try:
        check(serialized(model), **options)
    except UsageError:
        raise
    except Error as error:
        return str(error).splitlines()[0]
    return None


def choices_of_sizes(region: Region, work: Work, settings: Settings) -> list[Sizes]:
    if region.kind == "fixed":
        return [Sizes()]
    return buckets_of(region) if region.kind == "buckets" else [window_of(region, work, settings.window)]


def refusal_of_node(trace: Trace, node: Node, settings: Settings) -> str | None:
    """Alone, at the shapes of the first sample."""
    constants = [name for name in node.reads if name in trace.constants]
    shapes = [numpy_helper.from_array(trace.value(name), name) for name in node.reads if name in trace.shape_values]
    data = [name for name in node.reads if name not in trace.constants and name not in trace.shape_values]
    protos = [each.proto for each in (*trace.with_copies([], constants), node)]
    inputs = [trace.declared(name, trace.shape(name)) for name in data]
    model = trace.graph.model_of(protos, inputs, [trace.declared(name) for name in node.outputs], shapes)
    return refusal_of(model, settings.check)


def refused_nodes(region: Region, settings: Settings) -> dict[Node, str]:
    """Nodes that are alike are tried once."""
    trace, taken, refused = region.trace, set(), {}
    for node in region.effects:
        operands = tuple((trace.dtype(name), trace.shape(name), name in trace.constants) for name in node.reads)
        likeness = (node.op, operands, tuple(each.SerializeToString() for each in node.proto.attribute))
        if likeness not in taken:
            if (refusal := refusal_of_node(trace, node, settings)) is None:
                taken.add(likeness)
            else:
                refused[node] = f"is refused by npuc's compiler: {refusal}"
    return refused


def plan_regions(trace: Trace, work: Work, settings: Settings) -> tuple[Partition, dict[Region, Plan]]:
    """A node that the compiler refuses is left to ONNX Runtime, and the regions are found again around it."""
    barred, rigid = exact_nodes(trace, work), rigid_tensors(trace.graph)
    while True:
        partition, plans = Partitioner(trace, work, barred).run(), {}
        for region in partition.regions:
            for sizes in choices_of_sizes(region, work, settings):
                padded = PaddedModel(region, sizes)
                if (refusal := refusal_of(padded.model, {**settings.check, "dims": padded.dims})) is None:
                    always_fits = rigid.issuperset([*region.assumed.inputs, *measured_outside(region)])
                    plans[region] = Plan(region, sizes, padded, always_fits)
                    break
            else:
                reason = f"is in a region that npuc's compiler refuses: {refusal}"
                barred |= refused_nodes(region, settings) or {node: reason for node in region.nodes if node in work}
        if len(plans) == len(partition.regions):
            return partition, plans


def measured_outside(region: Region) -> list[str]:
    return [region.trace.graph.producer[name].inputs[0] for name in region.assumed.shapes]
