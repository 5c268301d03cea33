"""The manifest's steps. docs/applications.md describes their fields, and _drivers/run_application.py reads them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx

from npuc._application.graph import Node
from npuc._application.lengths import Dim, Form, Length
from npuc._application.region import Region
from npuc._application.sizes import Sizes
from npuc._application.trace import Trace

Step = dict[str, Any]


def plain_model(trace: Trace, nodes: Sequence[Node], outputs: Sequence[str]) -> onnx.ModelProto:
    """The source's own nodes, for ONNX Runtime."""
    graph, copied = trace.graph, trace.with_copies(nodes, outputs)
    written = {name for node in copied for name in node.outputs} | set(graph.initializers)
    read = [name for name in dict.fromkeys(name for node in copied for name in node.reads) if name not in written]
    inputs = [graph.inputs[name] if name in graph.inputs else trace.declared(name) for name in read]
    return graph.model_of([node.proto for node in copied], inputs, [trace.declared(name) for name in outputs])


def ports_of(model: onnx.ModelProto) -> Step:
    return {"reads": [each.name for each in model.graph.input], "writes": [each.name for each in model.graph.output]}


def region_step(region: Region, sizes: Sizes, masks: Mapping[str, Form]) -> Step:
    names: dict[Length, str] = {Length(): "n"} if region.reference else {}

    def listed(dims: Iterable[Dim | None]) -> list[int | str | None]:
        return [names.setdefault(dim, f"n{len(names)}") if isinstance(dim, Length) else dim for dim in dims]

    parts = region.right_parts(sizes.sizes[0]) if region.kind == "windows" else {}
    step: Step = {
        "kind": region.kind,
        "inputs": {name: listed(form.dims) for name, form in region.assumed.inputs.items()},
        "masks": {name: listed(form.dims) for name, form in masks.items()},
        "outputs": {name: listed(region.forms[name].dims) for name in region.outputs},
        "skips": {name: parts[name][0] if name in parts else 0 for name in region.outputs},
        "shapes_read": {name: listed(dims) for name, dims in region.assumed.shapes.items()},
        "shapes_written": {name: listed(region.values[name]) for name in region.results if name in region.values},
        "equal": [listed(pair) for pair in region.assumed.equal],
        "length_of": region.reference and list(region.reference),
        "shortest": region.shortest,
    }
    step["lengths"] = {
        name: {
            "stages": [list(stage) for stage in length.stages],
            "hop": int(sizes.hop * length.rate),
            "fed": [size if name == "n" else length(sizes.sizes[-1]) for size in sizes.sizes],
        }
        for length, name in names.items()
    }
    return step
