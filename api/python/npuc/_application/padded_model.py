"""Writes a region as a model that gives right results on an input that is padded at its end.

Each layer of the source sees zeros past its own input's end, where a padded run has what the layer before made of the
padding. So the model gets masks as inputs, which are 1 up to a true length and then 0, and clears what is read there.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from npuc._application.graph import Node
from npuc._application.lengths import Form, Length, Reach
from npuc._application.region import Region
from npuc._application.rules import Fill
from npuc._application.shape_values import is_concrete
from npuc._application.sizes import Sizes

LENGTH = "length"  # The dimension that a bucket's size is given for.
HIDDEN_SCORE = {2: -1e4, 4: -1e9, 8: -1e9}  # By the float's bytes. Its exponential is exactly 0.

KEEP_KEYS = ("Cast", "Div", "Mul", "Reshape", "Transpose")

# The operand at which a zero or a negative number gives no finite result.
DOMAINS = {"Div": 1, "Log": 0, "Pow": 0, "Reciprocal": 0, "Sqrt": 0}


def product_behind(region: Region, scores: str) -> Node | None:
    """The MatMul that these scores come from."""
    node = region.trace.graph.producer.get(scores)
    if node is None or node not in region.effects or node.op not in ("MatMul", "Add", "Where", *KEEP_KEYS):
        return None
    if node.op == "MatMul":
        return node
    return next(filter(None, (product_behind(region, name) for name in node.inputs if name in region.forms)), None)


def keys_of(region: Region, softmax: Node) -> tuple[Node, int] | None:
    """The operand that holds an attention's keys, before they are parted into heads."""
    forms, masked = region.forms, [fill.axis for fill in region.effects[softmax].fills]
    if softmax.op != "Softmax" or masked != [len(forms[softmax.outputs[0]].dims) - 1]:
        return None
    found, node, index = None, product_behind(region, softmax.inputs[0]), 1
    while node is not None and (form := forms.get(node.inputs[index])) and len(form.open) == 1 and not form.zeros:
        if found is None and len(form.dims) - 1 not in form.open:
            break
        producer = region.trace.graph.producer[node.inputs[index]]
        if producer.op == "DequantizeLinear":
            break
        found = (node, index)
        is_plain = producer.op in KEEP_KEYS and not any(name in forms for name in producer.inputs[1:])
        node, index = producer if is_plain and region.effects[producer].reach == Reach() else None, 0
    return found


class PaddedModel:
    def __init__(self, region: Region, sizes: Sizes, guards_domains: bool = False) -> None:
        """With `guards_domains`, a divisor and the like are 1 in the padding. A mask cannot clear a NaN."""
        self.region, self.trace, self.sizes = region, region.trace, sizes.sizes
        self.masks: dict[str, Form] = {}
        self.protos: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.made: dict[Any, str] = {}
        self.counter = itertools.count()
        self.prefix = "npuc"
        graph = self.trace.graph
        while any(name.startswith(self.prefix) for name in (*graph.producer, *graph.inputs, *graph.initializers)):
            self.prefix += "_"
        self.repeats_first = {place for node in region.effects if (place := keys_of(region, node)) is not None}
        for node in region.effects:
            self.add(node, guards_domains)

        read = [name for proto in self.protos for name in proto.input]
        copies = [node.proto for node in self.trace.with_copies([], read)]
        inputs = [self.trace.declared(name, self.shape_fed(form)) for name, form in region.assumed.inputs.items()]
        for name, form in self.masks.items():
            inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, self.shape_fed(form)))
        outputs = [self.trace.declared(name) for name in region.outputs]
        self.model = graph.model_of([*copies, *self.protos], inputs, outputs, self.constants)

    @property
    def dims(self) -> dict[str, list[int]]:
        return {LENGTH: list(self.sizes)} if len(self.sizes) > 1 else {}

    def shape_fed(self, form: Form) -> list[int | str]:
        """One named dimension makes a graph for each bucket. Other lengths are fed at their largest, and sliced."""
        largest = form.at(max(self.sizes, default=0))
        return [LENGTH if self.dims and dim == Length() else size for dim, size in zip(form.dims, largest, strict=True)]

    def make(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        key = (op, inputs, repr(attributes))
        if output or key not in self.made:
            name = f"{self.prefix}/{op}_{next(self.counter)}"
            self.protos.append(helper.make_node(op, inputs, [output or name], name, **attributes))
            self.made[key] = output or name
        return self.made[key]

    def constant(self, value: Any, dtype: Any = np.int64) -> str:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self.made:
            self.made[key] = f"{self.prefix}/constant_{next(self.counter)}"
            self.constants.append(numpy_helper.from_array(array, self.made[key]))
        return self.made[key]

    def cast(self, name: str, source: Any, dtype: Any) -> str:
        return name if dtype == source else self.make("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def size_of(self, length: Length) -> str:
        """A vector of one element."""
        if not self.dims or self.region.reference is None:
            return self.constant([length(self.sizes[0])])
        name, axis = self.region.reference
        size = self.make("Gather", self.make("Shape", name), self.constant([axis]))
        for stage in length.stages:
            for op, number in zip(("Mul", "Add", "Div"), stage, strict=True):
                size = self.make(op, size, self.constant([number]))
        return size

    def shape_value(self, name: str) -> str:
        value, dtype = self.region.values[name], self.trace.dtype(name)
        if is_concrete(value):
            return self.constant(value.tolist(), dtype) if value.size else self.constant(np.empty(value.shape), dtype)
        parts = [self.size_of(each) if isinstance(each, Length) else self.constant([each]) for each in value.flat]
        shaped = self.make("Reshape", self.make("Concat", *parts, axis=0), self.constant(value.shape))
        return self.cast(shaped, np.int64, dtype)

    def fed(self, name: str, form: Form) -> str:
        for axis, length in form.open.items():
            if self.dims and length != Length():
                name = self.make("Slice", name, self.constant([0]), self.size_of(length), self.constant([axis]))
        return name

    def operand(self, name: str) -> str:
        if name in self.trace.shape_values:
            return self.shape_value(name)
        return self.fed(name, self.region.forms[name]) if name in self.region.assumed.inputs else name

    def mask(self, like: str, axis: int) -> str:
        dims = self.region.forms[like].dims
        form = Form(tuple(dim if place == axis else 1 for place, dim in enumerate(dims)))
        name = next(
            (name for name, known in self.masks.items() if known == form), f"{self.prefix}/mask_{len(self.masks)}"
        )
        self.masks[name] = form
        return self.cast(self.fed(name, form), np.float32, self.trace.dtype(like))

    def filled(self, operand: str, source: str, fill: Fill) -> str:
        """`operand` stands for the tensor `source`."""
        if fill.value == 0 and fill.axis in self.region.forms[source].zeros:
            return operand
        dtype, mask = self.trace.dtype(source), self.mask(source, fill.axis)
        mask = self.encoded_as(mask, source, is_mask=True)
        result = operand if math.isinf(fill.value) else self.make("And" if dtype.kind == "b" else "Mul", operand, mask)
        if fill.value != 0:
            value = self.constant(HIDDEN_SCORE[dtype.itemsize] if math.isinf(fill.value) else fill.value, dtype)
            result = self.make("Add", result, self.make("Mul", self.make("Sub", self.constant(1, dtype), mask), value))
        return self.encoded_as(result, source)

    def encoded_as(self, name: str, source: str, is_mask: bool = False) -> str:
        """In a model that is quantized already, the op goes on reading the same encoding. A mask gets whole numbers."""
        producer = self.trace.graph.producer.get(source)
        if producer is None or producer.op != "DequantizeLinear" or len(producer.inputs) < 3:
            return name
        encoding, attributes = producer.inputs[1:], {"axis": producer.attribute("axis")}
        if is_mask:
            encoding = [
                self.constant(value, self.trace.dtype(each)) for value, each in zip((1, 0), encoding, strict=True)
            ]
        for op in ("QuantizeLinear", "DequantizeLinear"):
            name = self.make(op, name, *encoding, domain=producer.proto.domain, **attributes)
        return name

    def padded_with_first(self, operand: str, source: str) -> str:
        """A padded key then scores as the first one does. So the mask still hides it once it is clamped to -100."""
        (axis,) = self.region.forms[source].open
        first = self.make("Slice", operand, self.constant([0]), self.constant([1]), self.constant([axis]))
        is_true = self.make("Greater", self.mask(source, axis), self.constant(0.5, self.trace.dtype(source)))
        return self.make("Where", is_true, operand, first)

    def domain_fills(self, node: Node) -> list[Fill]:
        if node.op not in DOMAINS or (form := self.region.forms.get(node.inputs[DOMAINS[node.op]])) is None:
            return []
        return [Fill(DOMAINS[node.op], axis, 1) for axis in form.open]

    def add(self, node: Node, guards_domains: bool) -> None:
        effect = self.region.effects[node]
        inputs = [self.operand(name) for name in node.inputs]
        for fill in (*effect.fills, *(self.domain_fills(node) if guards_domains else [])):
            inputs[fill.operand] = self.filled(inputs[fill.operand], node.inputs[fill.operand], fill)
        for index in range(len(inputs)):
            if (node, index) in self.repeats_first:
                inputs[index] = self.padded_with_first(inputs[index], node.inputs[index])
        if effect.averaged is not None and node.op == "InstanceNormalization":
            self.add_instance_normalization(node, inputs, effect.averaged)
            return
        proto = onnx.NodeProto()
        proto.CopyFrom(node.proto)
        proto.input[:] = inputs
        self.protos.append(proto)
        if effect.averaged is not None:
            proto.output[0] = f"{self.prefix}/padded_mean_{next(self.counter)}"
            self.make("Div", proto.output[0], self.true_share(node, effect.averaged), output=node.outputs[0])

    def true_share(self, node: Node, averaged: Fill) -> str:
        return self.make("ReduceMean", self.mask(node.inputs[0], averaged.axis), keepdims=0)

    def add_instance_normalization(self, node: Node, inputs: list[str], averaged: Fill) -> None:
        source, share = node.inputs[0], self.true_share(node, averaged)
        per_channel = self.constant([-1] + [1] * (len(self.region.forms[source].dims) - 2))
        scale, bias = (self.make("Reshape", name, per_channel) for name in inputs[1:])

        def mean(name: str) -> str:
            return self.make("Div", self.make("GlobalAveragePool", name), share)

        centred = self.make("Sub", inputs[0], mean(self.filled(inputs[0], source, averaged)))
        centred = self.make("Mul", centred, self.mask(source, averaged.axis))
        epsilon = self.constant(node.attribute("epsilon", 1e-5), self.trace.dtype(source))
        deviation = self.make("Sqrt", self.make("Add", mean(self.make("Mul", centred, centred)), epsilon))
        scaled = self.make("Mul", centred, self.make("Div", scale, deviation))
        self.make("Add", scaled, bias, output=node.outputs[0])
