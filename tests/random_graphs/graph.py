"""A graph that grows one seeded step at a time, with tensors and constants shared at random."""

import numpy as np
import onnx
from onnx import helper

MOST_ELEMENTS = 20_000


class NotApplicable(Exception):
    """The step does not fit its operand. It is raised before the step adds a node."""


def need(condition):
    if not condition:
        raise NotApplicable


class Growing:
    def __init__(self, net, skips_pairs):
        self.net, self.skips_pairs = net, skips_pairs
        self.rng = np.random.default_rng(0)
        self.tensors, self.shapes, self.weights = [], {}, {}

    def integer(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def integers(self, least, most, count):
        return [self.integer(least, most) for _ in range(count)]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def axis(self, shape):
        """Counted from either end."""
        need(shape)
        return self.integer(-len(shape), len(shape) - 1)

    def pick(self):
        """Mostly the newest, so that there are chains for rewrites to match."""
        return self.tensors[-1] if self.chance(0.7) else self.choice(*self.tensors)

    def partner(self, shape):
        """A second operand that broadcasts to the shape: a tensor of the graph, a new input or a constant."""
        alike = [name for name in self.tensors if self.shapes[name] == shape]
        if alike and self.chance(0.4):
            return self.choice(*alike)
        kept = self.choice({1}, {len(shape) - 1}, set(), {axis for axis in range(len(shape)) if self.chance()})
        sizes = [size if axis in kept else 1 for axis, size in enumerate(shape)]
        while sizes and sizes[0] == 1 and self.chance(0.7):
            sizes.pop(0)
        return self.net.input(*sizes) if self.chance(0.15) else self.net.operand(self.net.random(*sizes))

    def weight(self, *shape, axis=0):
        if (shape, axis) not in self.weights or self.chance():
            self.weights[shape, axis] = self.net.weight(*shape, axis=axis)
        return self.weights[shape, axis]

    def bias(self, size, x, weight):
        if self.chance(0.3):
            return []
        is_usual = self.chance(0.8) and (x in self.net.encodings or weight.scale is None)
        return [self.net.bias(size, x, weight) if is_usual else self.net.const(self.net.random(size) * 0.3)]

    def op(self, op_type, *inputs, **attributes):
        """With a Q/DQ pair of its own after it, which some graphs leave out here and there."""
        if self.skips_pairs and self.chance(0.3):
            return self.net.raw(op_type, *inputs, **attributes)
        return self.net.op(op_type, *inputs, **attributes)

    def move(self, op_type, *inputs, **attributes):
        return (
            self.net.move(op_type, *inputs, **attributes)
            if self.chance(0.8)
            else self.op(op_type, *inputs, **attributes)
        )

    def add(self, name):
        net = self.net
        inputs = [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for k, v in net.feeds.items()
        ]
        graph = helper.make_graph(net.nodes, "part", inputs, [], net.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", net.opset)])
        inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
        (value,) = [value for value in (*inferred.value_info, *inputs) if value.name == name]
        shape = tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim)
        if 0 < np.prod(shape) <= MOST_ELEMENTS:
            self.tensors.append(name)
            self.shapes[name] = shape
