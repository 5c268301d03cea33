"""Runs the source on the samples, and keeps every tensor's type and shapes, and the values of the small ones."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from npuc._application.cpu import CpuSession
from npuc._application.graph import Graph, Node, is_random, subgraphs_of
from npuc._models import serialized
from npuc._options import Arrays

Shape = tuple[int, ...]

SMALL = 64  # Elements: enough for any shape, or list of pads.
NUMBERS = {*range(TensorProto.FLOAT, TensorProto.UINT64 + 1)} - {TensorProto.STRING}
CONTAINER_OPS = {"SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceMap"}
CONTAINER_OPS |= {"SplitToSequence", "Optional"}
OWN = "npuc/trace/"


def inferred_types(graph: Graph) -> dict[str, onnx.TypeProto]:
    """Large weights are declared as inputs, which spares copying them."""
    model = graph.model_of([], list(graph.inputs.values()), [])
    model.graph.node.extend(node.proto for node in graph.nodes)
    model.graph.output.extend(graph.outputs.values())
    for name, tensor in graph.initializers.items():
        if math.prod(tensor.dims) <= SMALL:
            model.graph.initializer.append(tensor)
        else:
            model.graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    try:
        inferred = onnx.shape_inference.infer_shapes(model).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return {}
    return {value.name: value.type for value in (*inferred.value_info, *inferred.output)}


class Tracer:
    """A tensor is probed for its shape and its first elements, so that none has to be kept whole."""

    def __init__(self, graph: Graph, threads: int) -> None:
        self.graph, self.types = graph, inferred_types(graph)
        self.names = list(graph.inputs)
        protos = [proto for name in self.names for proto in self.probes(name)]
        for node in graph.nodes:
            probed = [name for name in node.outputs if self.holds_numbers(node, name)]
            protos += [node.proto, *(proto for name in probed for proto in self.probes(name))]
            self.names += probed
        self.fetched = [OWN + part + name for name in self.names for part in ("shape/", "head/")]
        bounds = {"all": -1, "start": 0, "end": SMALL}
        constants = [numpy_helper.from_array(np.array([n], np.int64), OWN + key) for key, n in bounds.items()]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.fetched]
        model = graph.model_of(protos, list(graph.inputs.values()), outputs, constants)
        self.session = CpuSession(serialized(model), threads, is_optimized=False)

    def holds_numbers(self, node: Node, name: str) -> bool:
        known = self.types.get(name, onnx.TypeProto())
        if known.WhichOneof("value") is None:
            return node.op not in CONTAINER_OPS
        return known.HasField("tensor_type") and known.tensor_type.elem_type in NUMBERS | {TensorProto.UNDEFINED}

    @staticmethod
    def probes(name: str) -> list[onnx.NodeProto]:
        flat = OWN + "flat/" + name
        return [
            helper.make_node("Shape", [name], [OWN + "shape/" + name]),
            helper.make_node("Reshape", [name, OWN + "all"], [flat]),
            helper.make_node("Slice", [flat, OWN + "start", OWN + "end"], [OWN + "head/" + name]),
        ]

    def run(self, sample: Arrays) -> dict[str, tuple[Shape, NDArray[Any]]]:
        results = self.session.run(self.fetched, sample)
        pairs = zip(self.names, results[::2], results[1::2], strict=True)
        return {name: (tuple(shape.tolist()), head) for name, shape, head in pairs}


class Trace:
    """The runs on the samples come first, and those on resized samples after them."""

    def __init__(self, graph: Graph, types: dict[str, onnx.TypeProto], samples: int) -> None:
        self.graph, self.types, self.samples, self.runs = graph, types, samples, 0
        self.asked: list[int] = []  # The runs at the lengths that `dims` gives for the buckets.
        self._shapes: dict[str, list[Shape]] = {}
        self._heads: Arrays = {}

    def add(self, run: dict[str, tuple[Shape, NDArray[Any]]]) -> None:
        for name, (shape, head) in run.items():
            if head.dtype.kind in "fiub":
                shapes = self._shapes.setdefault(name, [])
                shapes.append(shapes[0] if shapes and shapes[0] == shape else shape)
                self._heads.setdefault(name, head)
        self.runs += 1

    def finish(self) -> None:
        """Finds the constants and the arithmetic on shapes. Each part of the application gets its own copy of those."""
        self.constants = set(self.graph.initializers)
        self.shape_values: set[str] = set()
        self.copied: set[Node] = set()
        self._needs: dict[Node, list[str]] = {}
        for node in self.graph.nodes:
            sources = [self.graph.producer.get(name) for name in node.reads]
            self._needs[node] = list(
                dict.fromkeys(
                    need
                    for name, source in zip(node.reads, sources, strict=True)
                    if name not in self.constants
                    for need in (self._needs[source] if source is not None and source in self.copied else [name])
                )
            )
            if is_random(node.proto) or (node.op == "Dropout" and len(node.inputs) > 2):
                continue
            if all(name in self.constants for name in node.reads):
                self.constants.update(node.outputs)
                self.copied.add(node)
            elif self.is_shape_arithmetic(node):
                self.shape_values.update(node.outputs)
                self.copied.add(node)
            elif node.op == "Shape" and self.is_tensor(node.inputs[0]) and self.is_small(node.outputs[0]):
                self.shape_values.update(node.outputs)

    def is_shape_arithmetic(self, node: Node) -> bool:
        reads_shapes = all(name in self.constants or name in self.shape_values for name in node.reads)
        return reads_shapes and not subgraphs_of(node.proto) and all(map(self.is_small, node.outputs))

    def needs(self, node: Node) -> list[str]:
        """The tensors that must be there for it and its copied nodes to run."""
        return self._needs[node]

    def with_copies(self, nodes: Iterable[Node], outputs: Sequence[str] = ()) -> list[Node]:
        nodes = set(nodes)
        read = [*outputs, *(name for node in nodes for name in node.reads)]
        return self.graph.sorted(nodes | self.graph.ancestors(read, self.copied.__contains__))

    def is_tensor(self, name: str) -> bool:
        return name in self._shapes or name in self.graph.initializers

    def shapes(self, name: str) -> list[Shape]:
        if name in self.graph.initializers:
            return [tuple(self.graph.initializers[name].dims)] * self.runs
        return self._shapes[name]

    def shape(self, name: str) -> Shape:
        return self.shapes(name)[0]

    def is_fixed(self, name: str) -> bool:
        return self.is_tensor(name) and len(set(self.shapes(name))) == 1

    def is_small(self, name: str) -> bool:
        return self.is_fixed(name) and math.prod(self.shape(name)) <= SMALL

    def elements(self, name: str) -> float:
        """The mean over the samples."""
        return sum(math.prod(shape) for shape in self.shapes(name)[: self.samples]) / self.samples

    def dtype(self, name: str) -> np.dtype[Any]:
        if name in self.graph.initializers:
            return helper.tensor_dtype_to_np_dtype(self.graph.initializers[name].data_type)
        return self._heads[name].dtype

    def is_float(self, name: str) -> bool:
        return self.is_tensor(name) and self.dtype(name).kind == "f"

    def value(self, name: str) -> NDArray[Any]:
        """Of a small tensor, in the first run."""
        if name in self.graph.initializers:
            return numpy_helper.to_array(self.graph.initializers[name])
        return self._heads[name].reshape(self.shape(name))

    def declared(self, name: str, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        """With no shape, any is taken."""
        if not self.is_tensor(name):
            return onnx.ValueInfoProto(name=name, type=self.types.get(name))
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(self.dtype(name)), shape)
