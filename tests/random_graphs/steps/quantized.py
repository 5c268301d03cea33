"""Quantized forms other than a Q/DQ pair after each op. They keep their own encodings in every flavour."""

import numpy as np

from tests.random_graphs.graph import need
from tests.random_graphs.steps.windows import groups_for, sliding_window

CONTRIB = {"domain": "com.microsoft"}


def encoding(g, dtype=np.uint8):
    middle = 128 if dtype is np.uint8 else 0
    return g.net.const(g.rng.uniform(0.01, 0.05)), g.net.const(middle + g.integer(-20, 20), dtype)


def integers(g, x, dtype=np.uint8):
    """With their scale and zero point."""
    parameters = encoding(g, dtype)
    return g.jump("QuantizeLinear", x, *parameters), *parameters


def weight(g, shape, channels=None):
    """Seven bits, or ONNX Runtime's sums of pairs would saturate on a CPU without VNNI."""
    sizes = [channels] if channels and g.chance() else []
    values, scale = g.rng.integers(-63, 64, shape), g.rng.uniform(0.001, 0.004, sizes)
    return g.net.const(values, np.int8), g.net.const(scale), g.net.const(np.zeros(sizes), np.int8)


def dequantized(g, op_type, *inputs, dtype=np.uint8, after=(), **attributes):
    parameters = encoding(g, dtype)
    return g.net.raw("DequantizeLinear", g.net.raw(op_type, *inputs, *parameters, *after, **attributes), *parameters)


def requantize(g, x, shape):
    net = g.net
    if g.chance(0.7):
        return net.qdq(net.raw("Identity", x), net.encodings.get(x) if g.chance() else None)
    axis, attributes = g.axis(shape), CONTRIB if g.chance(0.3) else {}
    parameters = (
        net.const(g.rng.uniform(0.01, 0.05, shape[axis])),
        net.const(g.rng.integers(100, 150, shape[axis]), np.uint8),
    )
    stored = g.jump("QuantizeLinear", x, *parameters, axis=axis, **attributes)
    return net.raw("DequantizeLinear", stored, *parameters, axis=axis, **attributes)


def on_stored_values(g, x, shape):
    stored, *parameters = integers(g, x, g.choice(np.uint8, np.int8))
    if len(shape) == 4 and g.chance():
        moved = g.net.raw("MaxPool", stored, kernel_shape=[1, min(2, shape[3])])
    elif g.chance():
        moved = g.net.raw("Pad", stored, g.net.ints(*g.integers(0, 1, 2 * len(shape))), g.choice("", parameters[1]))
    else:
        moved = g.net.raw("Transpose", stored)
    return g.net.raw("DequantizeLinear", moved, *(parameters if g.chance(0.8) else [g.net.const(0.02), parameters[1]]))


def weighted_operator(g, x, shape):
    need(len(shape) >= 2)
    if 2 < len(shape) <= 5 and g.chance():
        kernel, attributes = sliding_window(g, shape[2:])
        group = groups_for(g, shape[1])
        taps = weight(g, (2 * group, shape[1] // group, *kernel), 2 * group)
        bias = [g.net.const(g.rng.integers(-999, 999, 2 * group), np.int32)]
        return dequantized(g, "QLinearConv", *integers(g, x), *taps, after=bias, group=group, **attributes)
    if len(shape) == 2 and g.chance():
        bias = g.net.const(g.rng.integers(-999, 999, 3), np.int32)
        return dequantized(g, "QGemm", *integers(g, x), *weight(g, (3, shape[1])), bias, transB=1, **CONTRIB)
    return dequantized(g, "QLinearMatMul", *integers(g, x), *weight(g, (shape[-1], 3), 3))


def other_operator(g, x, shape):
    need(shape)
    dtype, op_type = (
        g.choice(np.uint8, np.int8),
        "QLinear" + g.word("Add Mul Sigmoid LeakyRelu AveragePool GlobalAveragePool Concat Where"),
    )
    operands, attributes = [*integers(g, x, dtype)], {}
    if op_type in ("QLinearAdd", "QLinearMul"):
        operands += integers(g, g.partner(shape), dtype)
    elif op_type == "QLinearWhere":
        operands = [g.net.plain_input(g.rng.random(shape) < 0.5), *operands, *integers(g, x, dtype)]
    elif op_type == "QLinearConcat":
        parameters = encoding(g, dtype)
        joined = g.net.raw(op_type, *parameters, *operands, *integers(g, x, dtype), axis=g.axis(shape), **CONTRIB)
        return g.net.raw("DequantizeLinear", joined, *parameters)
    elif op_type.endswith("Pool"):
        need(len(shape) == 4)
        attributes = {"kernel_shape": [1, min(2, shape[3])]} if op_type == "QLinearAveragePool" else {}
    return dequantized(g, op_type, *operands, dtype=dtype, **attributes, **CONTRIB)


def dynamic(g, x, shape):
    need(len(shape) >= 2)
    net, form, g.jumps = g.net, g.integer(0, 2), True
    stored, scale, zero = net.raw_many(3, "DynamicQuantizeLinear", x)
    taps = weight(g, (2, shape[1], 1, 1) if form == 0 and len(shape) == 4 else (shape[-1], 3))
    if form == 1:
        return g.op("MatMulIntegerToFloat", stored, taps[0], scale, taps[1], zero, taps[2], **CONTRIB)
    sums = net.raw("ConvInteger" if form == 0 and len(shape) == 4 else "MatMulInteger", stored, taps[0], zero, taps[2])
    return g.op("Mul", net.raw("Cast", sums, to=1), net.raw("Mul", scale, taps[1]))


def packed_bits(g, x, shape):
    need(len(shape) >= 2)
    net, blocks, outputs = g.net, -(-shape[-1] // 16), g.choice(1, 4, 9)
    operands = [net.const(g.rng.integers(0, 256, (outputs, blocks, 8)), np.uint8)]
    operands += [net.const(g.rng.uniform(0.01, 0.05, outputs * blocks))]
    operands += [net.const(g.rng.integers(0, 256, outputs * -(-blocks // 2)), np.uint8)] if g.chance() else []
    return g.op("MatMulNBits", x, *operands, K=shape[-1], N=outputs, bits=4, block_size=16, **CONTRIB)


WEIGHTS = {requantize: 3, on_stored_values: 1, weighted_operator: 2, other_operator: 2, dynamic: 1, packed_bits: 1}
