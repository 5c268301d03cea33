"""Arithmetic, activations, comparisons and casts."""

import numpy as np
from onnx import TensorProto

from tests.random_graphs.graph import need

ANYWHERE = "Sigmoid Tanh Gelu HardSwish HardSigmoid LeakyRelu Elu Celu Selu Softplus Softsign Mish Abs Neg Atan Erf"
PARAMETERS = {
    "Gelu": {"approximate": ["none", "tanh"]},
    "HardSigmoid": {"alpha": [0.2, 1 / 6, -0.4], "beta": [0.5, 0.1]},
    "LeakyRelu": {"alpha": [0.01, 0.3, -0.5, 2.0]},
    "Elu": {"alpha": [1.0, 0.4]},
    "Celu": {"alpha": [1.0, 2.5]},
    "Selu": {"alpha": [1.67, 0.5], "gamma": [1.05, 2.0]},
    "Swish": {"alpha": [1.0, 1.7]},
    "ThresholdedRelu": {"alpha": [1.0, -0.3]},
    "Shrink": {"bias": [0.0, 0.3], "lambd": [0.5, 1.0]},
}


def parameters(g, op_type):
    return {name: g.choice(*values) for name, values in PARAMETERS.get(op_type, {}).items() if g.chance(0.7)}


def arithmetic(g, x, shape):
    operands = [x, g.partner(shape)]
    op_type = g.word("Add Add Add Sub Mul Mul Mul Max Min PRelu Sum Mean")
    if op_type in ("Sum", "Max", "Min", "Mean") and g.chance(0.3):
        operands.append(g.partner(shape))
    return g.op(op_type, *(operands[::-1] if op_type != "PRelu" and g.chance(0.3) else operands))


def divide(g, x, shape):
    sizes = [size if g.chance(0.3) else 1 for size in shape]
    if g.chance(0.3):
        return g.op("Div", g.partner(shape), g.positive(x))
    divisor = g.net.operand((np.abs(g.net.random(*sizes)) + 0.5) * g.choice(1, -1))
    return g.net.qdq(g.jump("Mod", x, divisor, fmod=1)) if g.chance(0.15) else g.op("Div", x, divisor)


def activation(g, x, shape):
    op_type = g.word(f"{ANYWHERE} Sigmoid Tanh Sin Cos Asinh Swish")
    return g.op(op_type, x, **parameters(g, op_type))


def on_a_domain(g, x, shape):
    if g.chance(0.3):
        return g.op("Pow", x, g.net.const(g.choice(1.0, 2.0, 2.0, 3.0)))
    if g.chance(0.15):
        return g.op("Pow", g.positive(x), g.net.operand(g.choice(0.5, -1.0, 1.3)))
    if g.chance(0.3):
        return g.op(g.word("Log Sqrt Reciprocal"), g.positive(x))
    small = g.op("Mul", g.op("Tanh", x), g.net.operand(0.8))
    op_type = g.word("Exp Exp Asin Acos Atanh Tan Sinh Cosh Acosh")
    return g.op(op_type, g.op("Add", small, g.net.operand(2.0)) if op_type == "Acosh" else small)


def clamp(g, x, shape):
    low, high = g.choice((0.0, 6.0), (-1.0, 1.0), (0.25, 0.75), (-2.0, -0.5), (1.0, 0.5))
    how = g.move if g.chance(0.3) else g.op
    if g.chance(0.6):
        return how("Relu", x)
    bounds = [
        g.choice(g.net.const, g.net.const, g.net.operand)(bound) if g.chance(0.85) else "" for bound in (low, high)
    ]
    return how("Clip", x, *bounds)


def rounding(g, x, shape):
    op_type = g.word("Floor Ceil Round Sign ThresholdedRelu Shrink")
    return g.net.qdq(g.jump(op_type, x, **parameters(g, op_type)))


def condition(g, x, shape):
    if g.chance(0.15):
        return g.jump(g.word("IsNaN IsInf"), x)
    return g.jump(g.word("Greater GreaterOrEqual Less LessOrEqual Equal"), x, g.partner(shape))


def choose(g, x, shape):
    mask = condition(g, x, shape) if g.chance(0.7) else g.net.plain_input(np.asarray(g.rng.random(shape[-1:]) < 0.5))
    if g.chance(0.3):
        mask = (
            g.net.raw("Not", mask) if g.chance(0.3) else g.net.raw(g.word("And Or Xor"), mask, condition(g, x, shape))
        )
    other = g.partner(shape)
    return g.as_float(mask) if g.chance(0.2) else g.op("Where", mask, *g.choice((x, other), (other, x)))


def through_integers(g, x, shape):
    dtype, code = g.choice((np.int32, TensorProto.INT32), (np.int64, TensorProto.INT64))
    whole = g.jump("Cast", x, to=code)
    other = g.net.const(g.rng.integers(1, 4, shape[-1:]) * g.choice(1, -1), dtype)
    op_type = g.word("Add Sub Mul Div Mod Max Min Neg Abs Sign Clip CumSum ReduceSum ReduceMax Transpose")
    operands = [other] if op_type in ["Add", "Sub", "Mul", "Div", "Mod", "Max", "Min"] else []
    if op_type in ("Clip", "CumSum"):
        operands = [g.net.const(-1, dtype)]
    return g.as_float(g.net.raw(op_type, whole, *operands))


def through_a_type(g, x, shape):
    like = g.net.const(0, g.choice(np.float16, np.float64, np.bool_))
    return g.as_float(g.jump("CastLike", x, like))


def made_from_shapes(g, x, shape):
    need(shape)
    net = g.net
    form = g.integer(0, 3)
    if form == 0:
        return g.op("Add", x, net.raw("ConstantOfShape", net.raw("Shape", x, start=g.axis(shape))))
    if form == 1:
        return g.op("Div", x, net.raw("Cast", net.raw("Size", x), to=TensorProto.FLOAT))
    if form == 2:
        return g.op("Add", x, net.raw("Range", net.const(-1.0), net.const(shape[-1] / 4 - 1), net.const(0.25)))
    need(len(shape) == 2)
    return g.op(
        "Mul", net.raw("EyeLike", x, k=g.integer(-1, 1)), net.raw("Add", x, net.raw("Constant", value_float=2.0))
    )


WEIGHTS = {
    arithmetic: 16,
    divide: 3,
    activation: 7,
    on_a_domain: 4,
    clamp: 10,
    rounding: 1,
    choose: 3,
    through_integers: 2,
    through_a_type: 1,
    made_from_shapes: 1,
}
