"""The subgraphs that rewrites look for, and near misses that they must leave alone."""

import numpy as np

from tests.random_graphs.graph import need
from tests.random_graphs.steps.elementwise import arithmetic, clamp
from tests.random_graphs.steps.products import linear
from tests.random_graphs.steps.windows import conv, deconv


class Pattern:
    """Mostly in float, since no fusion looks through a Q/DQ pair."""

    def __init__(self, g):
        self.g, self.make = g, g.op if g.chance(0.2) else g.net.raw

    def number(self, value):
        return self.g.net.const(value * (1.1 if self.g.chance(0.08) else 1))

    def __call__(self, op_type, *inputs, **attributes):
        is_swapped = len(inputs) == 2 and self.g.chance(0.5 if op_type in ("Add", "Mul") else 0.03)
        return self.make(
            op_type, *(inputs[::-1] if is_swapped and op_type in ("Add", "Mul", "Sub") else inputs), **attributes
        )

    def product(self, *factors):
        first, second, third = map(str, self.g.rng.permutation(factors))
        return self.g.net.qdq(self.g.net.raw("Mul", self("Mul", first, second), third))


def gelu(g, x, shape):
    p = Pattern(g)
    if g.chance():
        curve = p("Erf", p("Div", x, p.number(2**0.5)) if g.chance() else p("Mul", x, p.number(0.5**0.5)))
    else:
        cube = p("Pow", x, g.net.const(3.0)) if g.chance() else p("Mul", x, p("Mul", x, x))
        curve = p("Tanh", p("Mul", p("Add", x, p("Mul", cube, p.number(0.044715))), p.number((2 / np.pi) ** 0.5)))
    return p.product(x, p("Add", curve, p.number(1.0)), p.number(0.5))


def gate(g, x, shape):
    p = Pattern(g)
    if g.chance():
        return p.product(x, p("Clip", p("Add", x, p.number(3.0)), p.number(0.0), p.number(6.0)), p.number(1 / 6))
    attributes = {"alpha": g.choice(1 / 6, 1 / 6, 0.2), "beta": 0.5}
    return g.op("Mul", x, p("HardSigmoid", x, **attributes) if g.chance() else p("Sigmoid", x))


def layer_norm(g, x, shape):
    need(shape)
    p, first = Pattern(g), g.axis(shape) % len(shape)
    axes = list(range(first, g.choice(first + 1, len(shape))))

    def mean(value):
        return p("ReduceMean", value, g.net.ints(*(axes if g.chance(0.9) else [g.axis(shape)])))

    centred = p("Sub", x, mean(x)) if g.chance(0.7) else x
    square = p("Pow", centred, g.net.const(2.0)) if g.chance() else p("Mul", centred, centred)
    deviation = p("Sqrt", p("Add", mean(square), p.number(1.0)))
    y = p("Div", centred, deviation) if g.chance() else p("Mul", centred, p("Reciprocal", deviation))
    for op_type in ("Mul", "Add"):
        sizes = [size if axis in axes or g.chance(0.1) else 1 for axis, size in enumerate(shape)]
        y = p(op_type, y, g.floats(*sizes[g.integer(0, first) :])) if g.chance(0.7) else y
    return g.op("Neg", y)


def channel_shuffle(g, x, shape):
    need(3 <= len(shape) <= 4 and shape[1] % 2 == 0)
    split = g.move("Reshape", x, g.net.ints(shape[0], *g.choice((2, -1), (-1, 2)), *shape[2:]))
    order = [0, 2, 1, *range(3, len(shape) + 1)] if g.chance(0.8) else [0, 1, *range(len(shape), 1, -1)]
    return g.move("Reshape", g.move("Transpose", split, perm=order), g.net.ints(*shape))


def slice_assignment(g, x, shape):
    need(shape)
    depth = g.integer(1, min(3, len(shape)))
    ranges = [
        np.arange(g.integer(0, size - 1), size, g.choice(1, 1, 1, 2))[: g.integer(1, 4)] for size in shape[:depth]
    ]
    box = np.stack(np.meshgrid(*(r[::-1] if g.chance(0.1) else r for r in ranges), indexing="ij"), axis=-1)
    return g.op("ScatterND", x, g.net.const(box, np.int64), g.values(*box.shape[:-1], *shape[depth:]))


def layer(g, x, shape):
    """A weighted op, with what may fold into it on either side."""
    need(len(shape) >= 2)
    if g.chance(0.3):
        x = arithmetic(g, x, (1, shape[1], *[1] * (len(shape) - 2)))
    y = g.choice(conv, conv, deconv, linear)(g, x, shape)
    for _ in range(g.integer(0, 2)):
        y = g.op(g.word("Add Sub Mul Div"), y, g.net.operand(g.choice(2.0, -0.5)))
    return clamp(g, y, shape)


WEIGHTS = {gelu: 2, gate: 2, layer_norm: 3, channel_shuffle: 2, slice_assignment: 1, layer: 4}
