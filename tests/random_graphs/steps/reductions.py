"""Norms, and ops that work along an axis."""

import numpy as np

from tests.random_graphs.graph import need
from tests.random_graphs.steps.windows import groups_for


def batch_norm(g, x, shape):
    need(len(shape) >= 2)
    scale, bias, mean, deviation = g.net.random(4, shape[1])
    return g.op("BatchNormalization", x, *map(g.net.const, (scale, bias, mean, deviation**2 + 0.5)))


def norm(g, x, shape):
    """A large epsilon keeps a norm of nearly equal values from amplifying float noise."""
    need(len(shape) >= 2)
    op_type, axis = g.word("Instance Group Layer Layer Layer RMS") + "Normalization", g.axis(shape)
    if op_type.startswith(("Instance", "Group")):
        need(len(shape) >= 3)
        groups = {"num_groups": groups_for(g, shape[1])} if op_type.startswith("Group") else {}
        return g.op(op_type, x, *map(g.net.operand, g.net.random(2, shape[1])), epsilon=0.1, **groups)
    operands = g.net.random(1 if op_type.startswith("RMS") else g.integer(1, 2), *shape[axis:])
    return g.op(op_type, x, *map(g.net.operand, operands), axis=axis, epsilon=0.1)


def other_norm(g, x, shape):
    if len(shape) == 4 and g.chance():
        return g.op("LRN", x, size=g.choice(1, 3, 5), alpha=g.choice(1e-4, 0.5), beta=0.75, bias=g.choice(1.0, 2.0))
    if len(shape) == 4 and g.chance():
        return g.op("MeanVarianceNormalization", g.net.input(2, shape[1], 3, 4))
    return g.op("LpNormalization", g.positive(x), axis=g.axis(shape), p=g.integer(1, 2))


def along_an_axis(g, x, shape):
    axis, op_type = g.axis(shape), g.word("Softmax Softmax LogSoftmax CumSum TopK")
    if op_type == "CumSum":
        return g.op(op_type, x, g.net.const(axis, np.int64), exclusive=g.integer(0, 1), reverse=g.integer(0, 1))
    if op_type == "TopK":
        k = g.net.ints(g.integer(1, shape[axis]))
        return g.net.qdq(g.net.raw_many(2, op_type, x, k, axis=axis, largest=g.integer(0, 1))[0])
    return g.op(op_type, x, axis=axis)


def positions(g, x, shape):
    axis, op_type, net = g.axis(shape), g.word("ArgMax ArgMin Hardmax TopK"), g.net
    g.jumps = True
    if op_type == "Hardmax":
        return g.op(op_type, x, axis=axis)
    if op_type == "TopK":
        return g.as_float(net.raw_many(2, op_type, x, net.ints(g.integer(1, shape[axis])), axis=axis)[1])
    found = net.raw(op_type, x, axis=axis, keepdims=g.integer(0, 1), select_last_index=g.integer(0, 1))
    if g.chance():
        return g.as_float(found)
    return g.op("OneHot", found, net.const(shape[axis], np.int64), net.const([-0.5, 1]), axis=g.choice(0, -1))


def reduce(g, x, shape):
    axes = sorted({g.axis(shape) % len(shape) for _ in range(2)})
    op_type = "Reduce" + g.word("Sum Sum Mean Mean Mean Max Min L1 L2 SumSquare Prod LogSum LogSumExp")
    operands = [g.positive(x) if op_type == "ReduceLogSum" else x, *([g.net.ints(*axes)] if g.chance(0.9) else [])]
    return g.op(op_type, *operands, keepdims=int(g.chance(0.7)))


WEIGHTS = {batch_norm: 4, norm: 4, other_norm: 2, along_an_axis: 4, positions: 2, reduce: 5}
