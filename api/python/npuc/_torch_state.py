"""The buffers that a module updates, as state of the program. PyTorch's exporter would make them constants."""

from __future__ import annotations

import json
from collections import Counter

import numpy as np
from onnxscript import ir
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.utils import _pytree as pytree

from npuc._torch_names import unique


def return_updates(program: ExportedProgram) -> list[str]:
    """Makes a decomposed program give its buffers' new values, before its own outputs. Gives the buffers' names."""
    buffers = []
    for spec in program.graph_signature.output_specs:
        if spec.kind == OutputKind.BUFFER_MUTATION:
            buffers.append(str(spec.target))
            spec.kind, spec.target = OutputKind.USER_OUTPUT, None
    signature = program.module_call_graph[0].signature
    assert signature is not None
    signature.out_spec = pytree.tree_structure((0,) * len(program.graph_signature.user_outputs))
    return buffers


class StateLinker:
    def __init__(self, graph: ir.Graph) -> None:
        self.graph = graph
        inner = (value for node in graph.all_nodes() for value in node.outputs)
        self.taken = {value.name or "" for value in (*graph.inputs, *graph.initializers.values(), *inner)}
        self.pairs: list[tuple[str, str]] = []
        self.has_started: ir.Value | None = None

    def name(self, wanted: str) -> str:
        return unique(wanted, self.taken, Counter())

    def node(self, name: str, op: str, *inputs: ir.Value, value: float | None = None) -> ir.Value:
        """The nodes are left out of order, for sort()."""
        attributes = {} if value is None else {"value": ir.tensor(np.full(1, value, np.float32))}
        node = ir.node(op, inputs, attributes, name=self.name(name))
        node.outputs[0].name = node.name
        self.graph.append(node)
        return node.outputs[0]

    def link(self, given: ir.Value, update: ir.Value) -> None:
        result = self.node(f"{given.name}_out", "Identity", update)
        result.type, result.shape = given.type, given.shape
        self.graph.inputs.append(given)
        self.graph.outputs.append(result)
        self.pairs.append((str(result.name), str(given.name)))

    def started(self) -> ir.Value:
        """State starts as zeros, and a buffer may not. So one more piece of state marks the first run."""
        if self.has_started is None:
            flag = ir.Value(name=self.name("started"), type=ir.TensorType(ir.DataType.FLOAT), shape=ir.Shape([1]))
            self.link(flag, self.node("started/one", "Constant", value=1))
            is_set = self.node("started/Greater", "Greater", flag, self.node("started/half", "Constant", value=0.5))
            self.has_started = self.node("started/Squeeze", "Squeeze", is_set)
        return self.has_started

    def add(self, buffer: str, update: ir.Value) -> None:
        initial = self.graph.initializers.get(buffer)
        if initial is None or initial.const_value is None:
            return  # It is written and never read.
        del self.graph.initializers[buffer]
        given = ir.Value(name=buffer, type=ir.TensorType(initial.const_value.dtype), shape=initial.const_value.shape)
        readers = list(initial.uses())
        current = given
        if initial.const_value.numpy().any():
            initial.name = self.name(f"{buffer}/initial")
            self.graph.register_initializer(initial)
            current = self.node(f"{buffer}/Where", "Where", self.started(), given, initial)
        for reader, slot in readers:
            reader.replace_input_with(slot, current)
        self.link(given, update)


def link_state(model: ir.Model, buffers: list[str]) -> None:
    """Takes the export of a program that return_updates() has changed."""
    graph = model.graph
    updates = [graph.outputs.pop(0) for _ in buffers]
    linker = StateLinker(graph)
    # Through a node, so that an update that is another buffer follows that one's replacement.
    copies = [linker.node(f"{buffer}/update", "Identity", each) for buffer, each in zip(buffers, updates, strict=True)]
    for buffer, update in zip(buffers, copies, strict=True):
        linker.add(buffer, update)
    graph.sort()
    model.metadata_props["npuc.state"] = json.dumps(linker.pairs)
