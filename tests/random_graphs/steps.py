"""Each step takes the graph, a tensor and its shape, and gives a new float tensor.

Ops that jump, such as Floor or a comparison, read only new inputs: elsewhere one step of rounding would flip them.
"""

import numpy as np

from tests.random_graphs.graph import need


def window(g, sizes, dilates=True):
    kernel = g.integers(1, 3, len(sizes))
    dilations = g.integers(1, 3, len(sizes)) if dilates and g.chance(0.4) else [1] * len(sizes)
    pads = [g.integer(0, size - 1) for size in kernel * 2] if g.chance(0.6) else [0] * 2 * len(sizes)
    return kernel, {"strides": g.integers(1, g.choice(1, 3), len(sizes)), "dilations": dilations, "pads": pads}


def fits(sizes, kernel, attributes):
    ends = zip(attributes["pads"], attributes["pads"][len(sizes) :], strict=False)
    return all(
        size + sum(pads) > (k - 1) * d
        for size, pads, k, d in zip(sizes, ends, kernel, attributes["dilations"], strict=True)
    )


def groups_for(g, channels):
    return g.choice(1, g.choice(*(group for group in range(1, channels + 1) if channels % group == 0)))


def conv(g, x, shape):
    need(3 <= len(shape) <= 5 and shape[1] <= 64)
    kernel, attributes = window(g, shape[2:])
    need(fits(shape[2:], kernel, attributes))
    if set(attributes["dilations"]) == {1} and max(attributes["strides"]) <= min(kernel) and g.chance(0.2):
        attributes = {"strides": attributes["strides"], "auto_pad": g.choice("SAME_UPPER", "SAME_LOWER")}
    group = groups_for(g, shape[1])
    outputs = group * g.choice(1, 1, 2, 3, 17 if group == 1 else 1)
    weight = g.weight(outputs, shape[1] // group, *kernel)
    return g.op("Conv", x, weight.name, *g.bias(outputs, x, weight), group=group, **attributes)


def deconv(g, x, shape):
    need(3 <= len(shape) <= 5 and shape[1] <= 32 and min(shape[2:]) > 0)
    kernel, attributes = window(g, shape[2:])
    reach = [
        (size - 1) * s + (k - 1) * d + 1
        for size, s, k, d in zip(shape[2:], attributes["strides"], kernel, attributes["dilations"], strict=True)
    ]
    need(all(size > attributes["pads"][i] + attributes["pads"][i + len(reach)] for i, size in enumerate(reach)))
    attributes["output_padding"] = [g.integer(0, stride - 1) for stride in attributes["strides"]]
    group, per_group = groups_for(g, shape[1]), g.integer(1, 3)
    weight = g.weight(shape[1], per_group, *kernel, axis=1)
    return g.op("ConvTranspose", x, weight.name, *g.bias(group * per_group, x, weight), group=group, **attributes)


def pool(g, x, shape):
    need(3 <= len(shape) <= 5)
    if g.chance(0.2):
        return g.op(g.choice("GlobalAveragePool", "GlobalMaxPool"), x)
    kernel, attributes = window(g, shape[2:], dilates=False)
    need(fits(shape[2:], kernel, attributes))
    # ONNX's shape inference and ONNX Runtime disagree on a last window that starts past the input.
    overlaps = max(attributes["strides"]) <= min(kernel) and not any(attributes["pads"])
    attributes |= {"kernel_shape": kernel, "ceil_mode": int(overlaps and g.chance())}
    if g.chance():
        return g.move("MaxPool", x, **attributes)
    return g.op("AveragePool", x, count_include_pad=int(not attributes["ceil_mode"] and g.chance()), **attributes)


def linear(g, x, shape):
    need(shape and shape[-1] <= 300)
    outputs = g.choice(1, 3, 8, 19)
    if len(shape) != 2 or g.chance():
        return g.op("MatMul", x, g.weight(shape[-1], outputs, axis=1).name)
    flips_a, flips_b = g.chance(0.2), g.chance()
    depth = shape[0 if flips_a else 1]
    weight = g.weight(outputs, depth) if flips_b else g.weight(depth, outputs, axis=1)
    factors = {"alpha": g.choice(1.0, 1.0, -0.5), "beta": g.choice(1.0, 1.0, 2.0)}
    return g.op(
        "Gemm", x, weight.name, *g.bias(outputs, x, weight), transA=int(flips_a), transB=int(flips_b), **factors
    )


def product(g, x, shape):
    need(len(shape) >= 2 and shape[-2] <= 50)
    if g.chance():
        swap = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        return g.op("MatMul", x, g.move("Transpose", x, perm=swap))
    return g.op("MatMul", g.net.input(*shape[g.integer(0, len(shape) - 2) : -2], 3, shape[-2]), x)


def arithmetic(g, x, shape):
    operands = [x, g.partner(shape)]
    op_type = g.choice("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "PRelu", "Sum")
    if op_type in ("Sum", "Max") and g.chance(0.3):
        operands.append(g.partner(shape))
    return g.op(op_type, *(operands[::-1] if op_type != "PRelu" and g.chance(0.3) else operands))


def divide(g, x, shape):
    sizes = [size if g.chance(0.3) else 1 for size in shape]
    return g.op("Div", x, g.net.operand((np.abs(g.net.random(*sizes)) + 0.5) * g.choice(1, -1)))


def activation(g, x, shape):
    smooth = "Sigmoid Tanh Gelu HardSwish HardSigmoid LeakyRelu Elu Celu Selu Softplus Softsign Mish Abs Neg Atan Erf"
    return g.op(g.choice(*smooth.split()), x)


def clamp(g, x, shape):
    low, high = g.choice((0.0, 6.0), (-1.0, 1.0), (0.25, 0.75), (-2.0, -0.5))
    how = g.move if g.chance(0.3) else g.op
    return (
        how("Relu", x)
        if g.chance(0.6)
        else how("Clip", x, g.net.const(low), g.net.const(high) if g.chance(0.8) else "")
    )


def batch_norm(g, x, shape):
    need(len(shape) >= 2)
    scale, bias, mean, deviation = g.net.random(4, shape[1])
    return g.op("BatchNormalization", x, *map(g.net.const, (scale, bias, mean, deviation**2 + 0.5)))


def norm(g, x, shape):
    need(len(shape) >= 2)
    if g.chance(0.3) and len(shape) >= 3:
        return g.op("InstanceNormalization", x, *map(g.net.operand, g.net.random(2, shape[1])), epsilon=0.1)
    axis = g.axis(shape)
    return g.op("LayerNormalization", x, *map(g.net.operand, g.net.random(2, *shape[axis:])), axis=axis, epsilon=0.1)


def along_an_axis(g, x, shape):
    axis, op_type = g.axis(shape), g.choice("Softmax", "Softmax", "LogSoftmax", "CumSum", "TopK")
    if op_type == "CumSum":
        return g.op(op_type, x, g.net.const(axis, np.int64), exclusive=g.integer(0, 1), reverse=g.integer(0, 1))
    if op_type == "TopK":
        k = g.net.ints(g.integer(1, shape[axis]))
        return g.net.qdq(g.net.raw_many(2, op_type, x, k, axis=axis, largest=g.integer(0, 1))[0])
    return g.op(op_type, x, axis=axis)


def reduce(g, x, shape):
    axes = sorted({g.axis(shape) % len(shape) for _ in range(2)})
    op_type = "Reduce" + g.choice("Sum", "Mean", "Mean", "Max", "Min", "L1", "L2", "SumSquare")
    return g.op(op_type, x, g.net.ints(*axes), keepdims=int(g.chance(0.7)))


def transpose(g, x, shape):
    need(shape)
    rank = len(shape)
    usual = [(0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))] if rank > 2 else []
    return g.move("Transpose", x, perm=list(g.choice(*usual, map(int, g.rng.permutation(rank)))))


def reshape(g, x, shape):
    sizes = list(shape)
    for _ in range(g.integer(0, 2)):
        at = g.integer(0, len(sizes))
        if at + 1 < len(sizes) and g.chance():
            sizes[at : at + 2] = [sizes[at] * sizes[at + 1]]
        elif at < len(sizes) and sizes[at] % 2 == 0:
            sizes[at : at + 1] = [2, sizes[at] // 2]
        else:
            sizes.insert(at, 1)
    need(0 < len(sizes) <= 6)
    return g.move("Reshape", x, g.net.ints(*sizes))


def squeeze(g, x, shape):
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    if ones and g.chance():
        return g.move("Squeeze", x, g.net.ints(g.choice(*ones)))
    need(len(shape) < 6)
    return g.move("Unsqueeze", x, g.net.ints(g.integer(0, len(shape)))) if g.chance(0.7) else g.move("Identity", x)


def pad(g, x, shape):
    need(shape)
    mode, first = g.choice("constant", "constant", "constant", "reflect", "edge"), g.choice(0, 2, 2)
    amounts = [g.integer(0, min(2, size - 1)) * (axis >= first) for _ in range(2) for axis, size in enumerate(shape)]
    return g.move("Pad", x, g.net.ints(*amounts), g.net.const(g.choice(0.0, 0.0, 0.5)), mode=mode)


def take(g, x, shape):
    axis = g.axis(shape)
    size = shape[axis]
    if g.chance(0.4):
        positions = g.rng.integers(-size, size, g.choice((), (1,), (3,), (2, 2)))
        need(len(shape) < 6 and size > 1)  # --verify feeds indices of 0 and 1.
        return g.move(
            "Gather",
            x,
            g.net.plain_input(np.asarray(positions)) if g.chance(0.3) else g.net.const(positions, np.int64),
            axis=axis,
        )
    step = g.choice(1, 1, 2, -1)
    return g.move("Slice", x, *(g.net.ints(value) for value in (g.integer(0, size - 1), 99_999 * step, axis, step)))


def join(g, x, shape):
    axis = g.axis(shape)
    if g.chance(0.2):
        return g.move("Tile", x, g.net.ints(*g.integers(1, 2, len(shape))))
    others = [
        name
        for name in g.tensors
        if len(g.shapes[name]) == len(shape) and np.array_equal(np.delete(g.shapes[name], axis), np.delete(shape, axis))
    ]
    other = g.choice(*others) if g.chance(0.8) else g.net.operand(g.net.random(*shape))
    return g.op("Concat", *g.choice((x, other), (other, x)), axis=axis)


def resample(g, x, shape):
    need(len(shape) in (3, 4))
    if len(shape) == 4 and shape[1] % 4 == 0 and g.chance():
        return g.move("DepthToSpace", x, blocksize=2, mode=g.choice("DCR", "CRD"))
    scales = g.net.const([1, 1, *g.integers(1, 3, len(shape) - 2)])
    coordinates = g.choice("half_pixel", "asymmetric")
    return g.move(
        "Resize", x, "", scales, mode=g.choice("nearest", "linear"), coordinate_transformation_mode=coordinates
    )


def choose(g, x, shape):
    fresh = g.net.input(*shape[g.integer(0, len(shape)) :])
    if g.chance(0.3):
        return g.op("Add", x, g.op(g.choice("Floor", "Ceil", "Round", "Sign"), fresh))
    return g.op("Where", g.net.raw(g.choice("Greater", "LessOrEqual"), fresh, g.net.const(0.3)), x, g.partner(shape))


def requantize(g, x, shape):
    return g.net.qdq(g.net.raw("Identity", x), g.net.encodings.get(x) if g.chance() else None)


COMMON = conv, deconv, arithmetic, clamp, transpose, reshape, squeeze, linear
RARE = pool, product, divide, activation, batch_norm, norm, along_an_axis, reduce, pad, take, join, resample, choose
STEPS = (*COMMON, *COMMON, conv, arithmetic, *RARE, requantize)
