"""An ONNX graph with the look-ups that the analysis needs."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import onnx
from onnx import helper

from npuc._errors import Error

T = TypeVar("T", bound=Hashable)

Port = dict[str, Any]  # An input or output, as the manifest has it: its name, type and shape.

RANDOM_OPS = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
CONTRIB_TWINS = {"QuantizeLinear", "DequantizeLinear", "Gelu", "Trilu"}  # com.microsoft's mean what ONNX's do.


def subgraphs_of(proto: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in proto.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """With those of its subgraphs."""
    for proto in graph.node:
        yield proto
        for inner in subgraphs_of(proto):
            yield from all_nodes(inner)


def names_read(proto: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from outside."""
    names = [name for name in proto.input if name]
    for graph in subgraphs_of(proto):
        own = {each.name for each in (*graph.input, *graph.initializer)} | {o for n in graph.node for o in n.output}
        inner = [name for node in graph.node for name in names_read(node)] + [each.name for each in graph.output]
        names += [name for name in inner if name not in own]
    return list(dict.fromkeys(names))


def op_of(proto: onnx.NodeProto) -> str:
    is_standard = proto.domain in ("", "ai.onnx") or (
        proto.domain == "com.microsoft" and proto.op_type in CONTRIB_TWINS
    )
    return proto.op_type if is_standard else f"{proto.domain}.{proto.op_type}"


def is_random(proto: onnx.NodeProto) -> bool:
    return op_of(proto) in RANDOM_OPS or any(is_random(node) for graph in subgraphs_of(proto) for node in graph.node)


@dataclass(eq=False, repr=False)
class Node:
    proto: onnx.NodeProto

    def __post_init__(self) -> None:
        self.name, self.op = self.proto.name, op_of(self.proto)
        self.inputs = list(self.proto.input)  # An empty name is an operand that is left out.
        self.outputs = [name for name in self.proto.output if name]
        self.reads = names_read(self.proto)

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.proto.attribute:
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def __repr__(self) -> str:
        return f"{self.proto.op_type} {self.name!r}"


def in_order(items: Sequence[T], predecessors: Callable[[T], Iterable[T]]) -> list[T]:
    """Each after its predecessors, and otherwise as they are."""
    position = {item: index for index, item in enumerate(items)}
    waiting, followers = [], defaultdict(list)
    for index, item in enumerate(items):
        before = {position[other] for other in predecessors(item)} - {index}
        waiting.append(len(before))
        for other in before:
            followers[other].append(index)
    ready, order = [index for index, count in enumerate(waiting) if count == 0], []
    while ready:
        order.append(heapq.heappop(ready))
        for index in followers[order[-1]]:
            waiting[index] -= 1
            if waiting[index] == 0:
                heapq.heappush(ready, index)
    if len(order) < len(items):
        raise Error(f"the graph has a cycle, through {items[next(i for i, count in enumerate(waiting) if count)]!r}")
    return [items[index] for index in order]


def sorted_nodes(protos: Iterable[onnx.NodeProto]) -> list[Node]:
    nodes = [Node(proto) for proto in protos]
    producer = {name: node for node in nodes for name in node.outputs}
    return in_order(nodes, lambda node: [producer[name] for name in node.reads if name in producer])


class Graph:
    """The nodes that the outputs need, in an order in which they can run."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        self.opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)
        self.initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        self.inputs = {each.name: each for each in model.graph.input if each.name not in self.initializers}
        self.outputs = {each.name: each for each in model.graph.output}
        nodes = sorted_nodes(model.graph.node)
        self.producer = {name: node for node in nodes for name in node.outputs if name not in self.inputs}
        needed = self.ancestors(self.outputs)
        self.nodes = [node for node in nodes if node in needed]
        self.position = {node: index for index, node in enumerate(self.nodes)}
        self.readers: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for name in node.reads:
                self.readers[name].append(node)

    def ancestors(self, names: Iterable[str], passes: Callable[[Node], bool] = lambda node: True) -> set[Node]:
        """The nodes that these tensors come from, as far as `passes` lets the walk go."""
        found: set[Node] = set()
        pending = list(names)
        while pending:
            node = self.producer.get(pending.pop())
            if node is not None and node not in found and passes(node):
                found.add(node)
                pending += node.reads
        return found

    def sorted(self, nodes: Iterable[Node]) -> list[Node]:
        return sorted(nodes, key=self.position.__getitem__)

    def model_of(
        self,
        protos: Sequence[onnx.NodeProto],
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
        constants: Sequence[onnx.TensorProto] = (),
    ) -> onnx.ModelProto:
        """A model of these nodes, with the initializers that they read."""
        read = dict.fromkeys([*(name for proto in protos for name in names_read(proto)), *(o.name for o in outputs)])
        model = onnx.ModelProto(ir_version=max(self.model.ir_version, 4), opset_import=self.model.opset_import)
        model.graph.name = self.model.graph.name or "graph"
        model.graph.node.extend(protos)
        model.graph.input.extend(inputs)
        model.graph.output.extend(outputs)
        model.graph.initializer.extend([*(self.initializers[n] for n in read if n in self.initializers), *constants])
        return model


def port_of(value: onnx.ValueInfoProto) -> Port:
    element = value.type.tensor_type.elem_type
    dtype = helper.tensor_dtype_to_np_dtype(element).name if element not in (0, onnx.TensorProto.STRING) else "other"
    return {"name": value.name, "type": dtype, "shape": declared_shape(value)}


def declared_shape(value: onnx.ValueInfoProto) -> list[int | str | None] | None:
    """A size, the name of an open dimension, or None for one with no name."""
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param.strip("?") or None
        for dim in tensor.shape.dim
    ]
