"""A region: nodes whose shapes all follow from one length, or are all fixed."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

from npuc._application.exact import SELECTORS, size_operands
from npuc._application.graph import Node, is_random, subgraphs_of
from npuc._application.lengths import Declined, Dim, Form, Length
from npuc._application.rules import RULES, Effect, require
from npuc._application.shape_values import Symbolic, evaluate, is_concrete, symbolic
from npuc._application.trace import Trace

NEVER_NEGATIVE = {"Abs", "Exp", "HardSigmoid", "Relu", "Sigmoid", "Softmax", "Softplus", "Sqrt"}
DATA_DEPENDENT = "has a shape that depends on the data"


@dataclass
class Assumptions:
    """What a region takes from outside. The driver checks them in each run."""

    inputs: dict[str, Form] = field(default_factory=dict)
    shapes: dict[str, list[Dim | None]] = field(default_factory=dict)  # The results of Shape nodes.
    equal: list[tuple[Length, Length]] = field(default_factory=list)


class Region:
    """Grows a node at a time. The first open axis that it reads has the length that all others are functions of."""

    def __init__(self, trace: Trace, nodes: Iterable[Node] = ()) -> None:
        self.trace = trace
        self.nodes: list[Node] = []
        self.effects: dict[Node, Effect] = {}
        self.forms: dict[str, Form] = {}  # Of its inputs, and of what it computes.
        self.values: dict[str, Symbolic] = {}  # Of shapes, and of arithmetic on them.
        self.computed: set[str] = set()
        self.assumed = Assumptions()
        self.reference: tuple[str, int] | None = None  # An input and its axis.
        self.lengths: dict[Length, None] = {}
        for node in nodes:
            try:
                self.add(node)
            except Declined as reason:
                raise Declined(f"{node!r} {reason}") from None

    def add(self, node: Node) -> None:
        """Raises Declined, and is then as it was."""
        attempt = Attempt(self, node)
        if node.op == "Shape" and node.inputs[0] in self.computed:
            dims = self.forms[node.inputs[0]].dims[node.attribute("start") : node.attribute("end")]
            self.values[node.outputs[0]] = symbolic(dims, [len(dims)])
        else:
            self.effects[node], results = attempt.analyze()
            self.reference = attempt.reference
            self.forms |= attempt.assumed.inputs | results
            self.values |= attempt.evaluated
            self.assumed.inputs |= attempt.assumed.inputs
            self.assumed.shapes |= attempt.assumed.shapes
            self.assumed.equal += [pair for pair in attempt.assumed.equal if pair not in self.assumed.equal]
            for form in (*attempt.assumed.inputs.values(), *results.values()):
                self.lengths |= dict.fromkeys(form.open.values())
        self.nodes.append(node)
        self.computed.update(node.outputs)

    def is_local(self, node: Node) -> bool:
        if node not in self.effects:
            return True
        read = [len(self.forms[name].open) for name in node.inputs if name in self.forms]
        written = len(self.effects[node].open)
        return self.effects[node].is_local and max(read, default=0) <= written <= 1

    @property
    def traced_lengths(self) -> list[int]:
        """Of the reference, in each run."""
        if self.reference is None:
            return []
        return [shape[self.reference[1]] for shape in self.trace.shapes(self.reference[0])]

    # What follows is for a region that has stopped growing.

    @cached_property
    def kind(self) -> str:
        if self.reference is None:
            return "fixed"
        return "windows" if all(map(self.is_local, self.nodes)) else "buckets"

    @cached_property
    def results(self) -> list[str]:
        """All that the rest of the application reads."""
        graph, trace, own = self.trace.graph, self.trace, set(self.nodes)
        read = {
            name for node in graph.nodes if node not in own and node not in trace.copied for name in trace.needs(node)
        }
        for name in graph.outputs:
            producer = graph.producer.get(name)
            read.update(trace.needs(producer) if producer is not None and producer in trace.copied else [name])
        return [name for node in self.nodes for name in node.outputs if name in read]

    @property
    def outputs(self) -> list[str]:
        """The results that the NPU gives. The others are shapes, which the driver knows."""
        return [name for name in self.results if name in self.forms]

    @cached_property
    def unit(self) -> int:
        """Moving the input by this moves every tensor by a whole number of elements."""
        return math.lcm(1, *(length.period for length in self.lengths))

    @cached_property
    def shortest(self) -> int:
        """The least length at which no tensor is empty."""
        least = 1
        for length in self.lengths:
            least = max(least, math.floor(Fraction(-length(0)) / length.rate) - length.period)
            while length(least) < 1:
                least += 1
        return least

    def takes(self, n: int) -> bool:
        return n >= self.shortest and all(a(n) == b(n) for a, b in self.assumed.equal)

    def next_length(self, n: int) -> int:
        """The first from there on that the model takes."""
        while not self.takes(n):
            n += 1
        return n

    def right_parts(self, n: int) -> dict[str, tuple[int, int]]:
        """In a window of that length, far from both ends, the elements that equal the whole run's."""
        parts = {name: (0, length(n)) for name, form in self.assumed.inputs.items() for length in form.open.values()}
        for node, effect in self.effects.items():
            read = [parts[name] for name in node.inputs if name in parts]
            for length in effect.open.values():
                part = (0, length(n))
                if read:
                    part = effect.reach.right_part(max(each[0] for each in read), min(each[1] for each in read))
                parts |= dict.fromkeys(node.outputs, (part[0], min(part[1], length(n))))
        return parts


class Attempt:
    """One node's view of a region, with what the region would have to assume for it."""

    def __init__(self, region: Region, node: Node) -> None:
        self.region, self.node, self.trace = region, node, region.trace
        self.opset = self.trace.graph.opset
        self.reference = region.reference
        self.assumed = Assumptions()
        self.evaluated: dict[str, Symbolic] = {}

    def analyze(self) -> tuple[Effect, dict[str, Form]]:
        node, trace = self.node, self.trace
        require(not is_random(node.proto), "is random")
        require(not subgraphs_of(node.proto), "is control flow")
        require(all(map(trace.is_tensor, (*node.reads, *node.outputs))), "has a value that is no tensor of numbers")
        require(node.op not in SELECTORS, DATA_DEPENDENT)
        require(
            all(name in trace.constants or name in trace.shape_values for name in size_operands(node)), DATA_DEPENDENT
        )
        given = [index for index in range(len(node.inputs)) if self.has(index)]
        is_open = any([self.form(index).open for index in given])
        shapes = {i: self.symbolic(node.inputs[i]) for i in given if node.inputs[i] in trace.shape_values}
        require(all(None not in value.ravel().tolist() for value in shapes.values()), "uses a length as a number")
        with_lengths = {index for index, value in shapes.items() if not is_concrete(value)}

        effect = Effect({})
        if is_open or with_lengths:
            require(node.op in RULES, "has no form that is known to be exact on part of a sequence, or on a padded one")
            effect = RULES[node.op](node, self)
            require(with_lengths <= set(effect.length_operands), "uses a length as a number")
        results = {}
        for name in node.outputs:
            form = Form(tuple(effect.open.get(*each) for each in enumerate(trace.shape(name))), frozenset(effect.zeros))
            require([tuple(form.at(n)) for n in self.reference_sizes()] == trace.shapes(name), DATA_DEPENDENT)
            require(all(0 not in shape for shape in trace.shapes(name)), "has an empty result")
            results[name] = form
        return effect, results

    def reference_sizes(self) -> list[int]:
        if self.reference is None:
            return [0] * self.trace.runs
        return [shape[self.reference[1]] for shape in self.trace.shapes(self.reference[0])]

    def dim_with(self, sizes: list[int]) -> Dim | None:
        """The dimension that had these sizes in the runs. The node's other operands have the likeliest."""
        if len(set(sizes)) == 1:
            return sizes[0]
        beside = [self.region.forms[name] for name in self.node.inputs if name in self.region.forms]
        known = [*(length for form in beside for length in form.open.values()), Length(), *self.region.lengths]
        references = self.reference_sizes()
        return next((length for length in known if list(map(length, references)) == sizes), None)

    def form(self, index: int) -> Form:
        name = self.node.inputs[index]
        if not self.is_data(index):
            return Form(self.trace.shape(name))
        if name not in self.region.forms and name not in self.assumed.inputs:
            shapes = self.trace.shapes(name)
            require(len(set(map(len, shapes))) == 1 and all(0 not in shape for shape in shapes), DATA_DEPENDENT)
            sizes = [list(each) for each in zip(*shapes, strict=True)]
            varying = [axis for axis, each in enumerate(sizes) if len(set(each)) > 1]
            if varying and self.reference is None and not self.region.nodes:
                self.reference = (name, varying[0])
            dims = [self.dim_with(each) for each in sizes]
            require(
                None not in dims, "has two lengths that vary apart" if self.reference else "has a shape that varies"
            )
            self.assumed.inputs[name] = Form(tuple(dim for dim in dims if dim is not None), frozenset(varying))
        return self.region.forms.get(name) or self.assumed.inputs[name]

    def symbolic(self, name: str) -> Symbolic:
        if name in self.region.values or name in self.evaluated:
            return self.region.values[name] if name in self.region.values else self.evaluated[name]
        trace = self.trace
        require(trace.is_small(name), "uses a length as a number")
        traced, producer = trace.value(name), trace.graph.producer.get(name)
        if name in trace.constants or producer is None:
            return symbolic(traced.ravel().tolist(), traced.shape)
        if producer in trace.copied:
            inputs = [self.symbolic(each) if each else None for each in producer.inputs]
            self.evaluated[name] = evaluate(producer, inputs, traced)
        else:
            part = slice(producer.attribute("start"), producer.attribute("end"))
            sizes = zip(*(shape[part] for shape in trace.shapes(producer.inputs[0])), strict=True)
            self.assumed.shapes[name] = dims = [self.dim_with(list(each)) for each in sizes]
            self.evaluated[name] = symbolic(dims, traced.shape)
        return self.evaluated[name]

    def has(self, index: int) -> bool:
        return index < len(self.node.inputs) and self.node.inputs[index] != ""

    def is_data(self, index: int) -> bool:
        name = self.node.inputs[index]
        return name not in self.trace.constants and name not in self.trace.shape_values

    def values(self, index: int, attribute: str = "") -> list[Any] | None:
        if not self.has(index):
            return self.node.attribute(attribute)
        require(not self.is_data(index), "has a parameter that depends on the data")
        return self.symbolic(self.node.inputs[index]).ravel().tolist()

    def result_shape(self) -> tuple[int, ...]:
        return self.trace.shape(self.node.outputs[0])

    def is_never_negative(self, index: int) -> bool:
        producer = self.trace.graph.producer.get(self.node.inputs[index])
        while producer is not None and producer.op in ("MaxPool", "Transpose", "Reshape", "Squeeze", "Unsqueeze"):
            producer = self.trace.graph.producer.get(producer.inputs[0])
        return producer is not None and producer.op in NEVER_NEGATIVE

    def same(self, a: Length, b: Length) -> Length:
        """The model itself fails where they differ, as a U-Net does at a length that its strides do not divide."""
        if a != b:
            require(a.rate == b.rate and all(a(n) == b(n) for n in self.reference_sizes()), "joins unequal lengths")
            self.assumed.equal.append((a, b))
        return a
