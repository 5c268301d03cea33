"""Matrix products, attention and recurrent layers."""

import numpy as np

from tests.random_graphs.graph import need


def linear(g, x, shape):
    need(shape and shape[-1] <= 300)
    outputs = g.choice(1, 3, 8, 19, 65)
    if len(shape) != 2 or g.chance():
        return g.op("MatMul", x, g.weight(shape[-1], outputs, axis=1).name)
    flips_a, flips_b = g.chance(0.2), g.chance()
    depth = shape[0 if flips_a else 1]
    weight = g.weight(outputs, depth) if flips_b else g.weight(depth, outputs, axis=1)
    rest = g.bias(outputs, x, weight) if g.chance(0.8) else [g.partner((shape[int(flips_a)], outputs))]
    factors = {"alpha": g.choice(1.0, 1.0, -0.5), "beta": g.choice(1.0, 1.0, 2.0)}
    return g.op("Gemm", x, weight.name, *rest, transA=int(flips_a), transB=int(flips_b), **factors)


def product(g, x, shape):
    need(len(shape) >= 2 and shape[-2] <= 50)
    form = g.integer(0, 3)
    if form == 0:
        return g.op("MatMul", x, g.move("Transpose", x, perm=[*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]))
    if form == 1:
        return g.op("MatMul", x, g.values(*g.choice((), shape[-3:-2]), shape[-1], *g.choice((2,), (5,))))
    if form == 2:
        return g.op("MatMul", *g.choice((x, g.values(shape[-1])), (g.values(shape[-2]), x)))
    return g.op("MatMul", g.net.input(*shape[g.integer(0, len(shape) - 2) : -2], 3, shape[-2]), x)


def einsum(g, x, shape):
    need(0 < len(shape) <= 4)
    sizes = dict(zip("abcd", shape, strict=False)) | {"z": 3}
    first = "abcd"[: len(shape)]
    second = "".join(g.rng.permutation([letter for letter in sizes if g.chance()]))
    result = "".join(g.rng.permutation([letter for letter in sorted(set(first + second)) if g.chance(0.7)]))
    if not second:
        return g.op("Einsum", x, equation=f"{first}->{result}")
    return g.op("Einsum", x, g.values(*(sizes[letter] for letter in second)), equation=f"{first},{second}->{result}")


def attention(g, x, shape):
    need(len(shape) == 4 and g.net.opset >= 23)
    batch, heads, length, size = shape
    if size % 2 == 0 and g.chance():
        tables = [g.floats(batch, length, size // 2) for _ in range(2)]
        return g.op("RotaryEmbedding", x, *tables, interleaved=g.integer(0, 1))
    keys, key_heads = g.integer(1, 4), g.choice(1, heads)
    operands = [g.values(batch, key_heads, keys, size) for _ in range(2)]
    if g.chance():
        return g.op("Attention", x, *operands, g.floats(length, keys), scale=g.choice(0.3, 1.0))
    return g.op("Attention", x, *operands, is_causal=int(keys == length), softcap=g.choice(0.0, 2.0))


def recurrent(g, x, shape):
    need(len(shape) == 3 and shape[0] <= 6)
    op_type, gates = g.choice(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, hidden = g.word("forward reverse bidirectional"), g.integer(1, 4)
    ways, attributes = 1 + (direction == "bidirectional"), {"direction": direction, "hidden_size": hidden}
    lengths = g.net.const(g.rng.integers(1, shape[0] + 1, shape[1]), np.int32)
    optional = [g.floats(ways, 2 * gates * hidden), lengths, g.floats(ways, shape[1], hidden)]
    if op_type == "LSTM":
        optional += [g.floats(ways, shape[1], hidden), g.floats(ways, 3 * hidden)]
    if op_type == "GRU":
        attributes["linear_before_reset"] = g.integer(0, 1)
    weights = g.floats(ways, gates * hidden, shape[2]), g.floats(ways, gates * hidden, hidden)
    inputs = x, *weights, *(name if g.chance() else "" for name in optional)
    return g.net.qdq(g.choice(*g.net.raw_many(2 + (op_type == "LSTM"), op_type, *inputs, **attributes)))


def fused(g, x, shape):
    """As ONNX Runtime's optimizer writes them."""
    need(len(shape) == 3)
    op_type = g.word("FusedMatMul SkipLayerNormalization SkipSimplifiedLayerNormalization BiasGelu FastGelu QuickGelu")
    operands, attributes = [g.floats(shape[2])], {}
    if op_type == "FusedMatMul":
        flips = g.chance()
        operands = [g.floats(*((3, shape[2]) if flips else (shape[2], 3)))]
        attributes = {"transB": int(flips), "alpha": g.choice(1.0, 0.5)}
    elif op_type.startswith("Skip"):
        operands, attributes = [g.net.const(np.ones(shape)), *operands, g.floats(shape[2])], {"epsilon": 0.1}
    return g.op(op_type, x, *(operands if op_type != "QuickGelu" else []), domain="com.microsoft", **attributes)


WEIGHTS = {linear: 9, product: 4, einsum: 2, attention: 3, recurrent: 2, fused: 2}
