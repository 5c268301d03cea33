"""A graph that grows one seeded step at a time, with tensors and constants shared at random."""

import numpy as np
from onnx import TensorProto, helper

from tests.acceptance.net import Weight


class NotApplicable(Exception):
    """The step does not fit its operand."""


def need(condition):
    if not condition:
        raise NotApplicable


class Growing:
    """A step draws the same numbers in float and quantized, so that the float graph can calibrate the other."""

    def __init__(self, net, skips_pairs, has_odd_weights):
        self.net, self.skips_pairs, self.has_odd_weights = net, skips_pairs, has_odd_weights
        self.rng = np.random.default_rng(0)
        self.tensors, self.shapes, self.weights = [], {}, {}
        self.jumps = False  # Whether a small change to a tensor may change another by much.

    def integer(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def integers(self, least, most, count):
        return [self.integer(least, most) for _ in range(count)]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def word(self, words):
        return self.choice(*words.split())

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
        return self.values(*sizes)

    def values(self, *shape):
        return self.net.input(*shape) if self.chance(0.15) else self.net.operand(self.net.random(*shape))

    def floats(self, *shape):
        """A constant that no flavour quantizes."""
        return self.net.const(self.net.random(*shape) * 0.5)

    def indices(self, values):
        values = np.asarray(values, np.int64)
        return self.net.plain_input(values) if self.chance(0.3) else self.net.const(values, np.int64)

    def stored(self, values, element_type):
        name = f"c{len(self.net.constants)}"
        values = np.asarray(values)
        self.net.constants.append(helper.make_tensor(name, element_type, values.shape, values.ravel().tolist()))
        return name

    def weight(self, *shape, axis=0):
        if (shape, axis) not in self.weights or self.chance():
            is_odd = self.has_odd_weights and self.chance(0.7)
            self.weights[shape, axis] = self.odd_weight(shape, axis) if is_odd else self.net.weight(*shape, axis=axis)
        return self.weights[shape, axis]

    def odd_weight(self, shape, axis):
        """4 to 16 bits, with zero points, on any axis or in blocks, as LPBQ, or quantized at run time."""
        net = self.net
        name, bits = self.choice(("INT4", 4), ("UINT4", 4), ("INT8", 8), ("UINT8", 8), ("INT16", 16), ("UINT16", 16))
        element_type, least = getattr(TensorProto, name), 0 if name[0] == "U" else -(2 ** (bits - 1))
        form = self.word("tensor axis axis other_axis blocks lpbq float")
        attributes, scale_shape = {}, []
        if form in ("axis", "other_axis"):
            attributes["axis"] = axis if form == "axis" else self.axis(shape)
            scale_shape = [shape[attributes["axis"]]]
        elif form in ("blocks", "lpbq"):
            attributes = {"axis": 1 - axis, "block_size": self.choice(2, 3, 8)}
            scale_shape = [
                -(-size // attributes["block_size"]) if i == 1 - axis else size for i, size in enumerate(shape)
            ]
        step = 3 / 2**bits / np.sqrt(np.prod(shape) / shape[axis])
        scale = np.asarray(self.rng.uniform(0.5, 1.5, scale_shape) * step, np.float32)
        scale_name = net.const(scale)
        if form == "lpbq":
            multipliers = net.const(self.rng.integers(1, 17, scale_shape), np.uint8)
            channels = net.const(self.rng.uniform(0.5, 1.5, shape[axis]) * step / 8)
            scale_name = net.raw("DequantizeLinear", multipliers, channels, axis=axis)
        offsets = self.rng.integers(-2, 3, scale_shape) * self.chance(0.3)
        parameters = scale_name, self.stored(least + 2 ** (bits - 1) + offsets, element_type)
        if form == "float":
            integers = net.raw("QuantizeLinear", net.const(net.random(*shape) * scale * 2**bits / 4), *parameters)
        else:
            integers = self.stored(self.rng.integers(least, least + 2**bits, shape), element_type)
        is_usual = net.flavour.activations and form in ("tensor", "axis", "float")
        return Weight(net.raw("DequantizeLinear", integers, *parameters, **attributes), scale if is_usual else None)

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
        how = self.net.move if self.chance(0.8) else self.op
        return how(op_type, *inputs, **attributes)

    def jump(self, op_type, *inputs, **attributes):
        self.jumps = True
        return self.net.raw(op_type, *inputs, **attributes)

    def as_float(self, x):
        return self.op("Cast", x, to=TensorProto.FLOAT)

    def positive(self, x):
        return self.op("Add", self.op("Abs", x), self.net.operand(1.0))
