"""Ops that only move or pick elements."""

import numpy as np

from tests.random_graphs.graph import need


def transpose(g, x, shape):
    need(shape)
    rank = len(shape)
    usual = [(0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))] if rank > 2 else []
    return g.move("Transpose", x, perm=list(g.choice(*usual, map(int, g.rng.permutation(rank)))))


def reshape(g, x, shape):
    if g.chance(0.15):
        return g.move("Flatten", x, axis=g.axis(shape))
    sizes = list(shape)
    for _ in range(g.integer(0, 2)):
        at = g.integer(0, len(sizes))
        if at + 1 < len(sizes) and g.chance():
            sizes[at : at + 2] = [sizes[at] * sizes[at + 1]]
        elif at < len(sizes) and sizes[at] % 2 == 0:
            sizes[at : at + 1] = [2, sizes[at] // 2]
        else:
            sizes.insert(at, 1)
    need(0 < len(sizes) <= 7)
    if g.chance(0.3):
        sizes[g.axis(sizes)] = -1
    return g.move("Reshape", x, g.net.ints(*sizes))


def squeeze(g, x, shape):
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    if ones and g.chance():
        return g.move("Squeeze", x, *([g.net.ints(g.choice(*ones))] if g.chance(0.9) else []))
    need(len(shape) < 7)
    if g.chance(0.3):
        return g.move(g.word("Identity Dropout"), x)
    return g.move("Unsqueeze", x, g.net.ints(g.integer(0, len(shape))))


def pad(g, x, shape):
    need(shape)
    mode, first = g.word("constant constant constant reflect edge wrap"), g.choice(0, 2, 2)
    least = -1 if mode == "constant" and g.chance(0.2) else 0
    amounts = [
        g.integer(least, min(2, size - 1)) * (axis >= first) for _ in range(2) for axis, size in enumerate(shape)
    ]
    need(least == 0 or min(shape[first:], default=3) > 2)
    if g.chance(0.1):
        return g.move("CenterCropPad", x, g.net.ints(g.integer(1, 8)), axes=[g.axis(shape)])
    return g.move("Pad", x, g.net.ints(*amounts), g.net.const(g.choice(0.0, 0.0, 0.5)), mode=mode)


def cut(g, x, shape):
    axis = g.axis(shape)
    size = shape[axis]
    if size > 1 and g.chance(0.3):
        first = g.integer(1, size - 1)
        parts = g.net.raw_many(2, "Split", x, g.net.ints(first, size - first), axis=axis)
        return g.net.qdq(g.choice(*parts), g.net.encodings.get(x))
    step = g.choice(1, 1, 2, -1, -3)
    return g.move("Slice", x, *(g.net.ints(value) for value in (g.integer(-size, size - 1), 99_999 * step, axis, step)))


def gather(g, x, shape):
    axis, form = g.axis(shape), g.integer(0, 3)
    size = shape[axis]
    if form == 0:
        sizes = list(shape)
        sizes[axis] = g.integer(1, 3)
        return g.move("GatherElements", x, g.indices(g.rng.integers(-size, size, sizes)), axis=axis)
    if form == 1:
        batch = g.integer(0, min(1, len(shape) - 1))
        indexed = shape[batch : g.integer(batch + 1, len(shape))]
        positions = g.rng.integers(0, indexed, (*shape[:batch], 2, len(indexed)))
        return g.move("GatherND", x, g.indices(positions), batch_dims=batch)
    need(len(shape) < 6)
    return g.move("Gather", x, g.indices(g.rng.integers(-size, size, g.choice((), (1,), (3,), (2, 2)))), axis=axis)


def scatter(g, x, shape):
    axis, reduction = g.axis(shape), g.word("none none add mul max min")
    sizes = list(shape)
    if g.chance():
        rows = g.rng.permutation(shape[0])[:2, None]
        return g.op("ScatterND", x, g.indices(rows), g.values(len(rows), *shape[1:]), reduction=reduction)
    if g.net.opset >= 24 and len(shape) > 2 and g.chance():
        sizes[-2] = 1
        return g.op("TensorScatter", x, g.values(*sizes), g.indices(g.rng.integers(0, shape[-2], shape[0])))
    sizes[axis] = 1
    positions = g.indices(g.rng.integers(-shape[axis], shape[axis], sizes))
    return g.op("ScatterElements", x, positions, g.values(*sizes), axis=axis, reduction=reduction)


def join(g, x, shape):
    axis = g.axis(shape)
    if g.chance(0.15):
        return g.move("Tile", x, g.net.ints(*g.integers(1, 2, len(shape))))
    if g.chance(0.15):
        return g.move("Expand", x, g.net.ints(*(g.integer(1, 3) if size == 1 else 1 for size in (1, *shape))))
    rest = np.delete(shape, axis).tolist()
    others = [n for n in g.tensors if len(g.shapes[n]) == len(shape) and np.delete(g.shapes[n], axis).tolist() == rest]
    parts = [x, *(g.choice(*others) if g.chance(0.8) else g.values(*shape) for _ in range(g.choice(1, 1, 2)))]
    return g.op("Concat", *map(str, g.rng.permutation(parts)), axis=axis)


def rearrange(g, x, shape):
    need(len(shape) >= 2)
    if len(shape) == 4 and shape[1] % 4 == 0:
        return g.move("DepthToSpace", x, blocksize=2, mode=g.word("DCR CRD"))
    if len(shape) == 4 and shape[2] % 2 == shape[3] % 2 == 0:
        return g.move("SpaceToDepth", x, blocksize=2)
    if g.chance():
        return g.move("Trilu", x, g.net.const(g.integer(-2, 2), np.int64), upper=g.integer(0, 1))
    batch = g.integer(0, 1)
    lengths = g.net.const(g.rng.integers(1, shape[1 - batch] + 1, shape[batch]), np.int64)
    return g.move("ReverseSequence", x, lengths, batch_axis=batch, time_axis=1 - batch)


def through_a_sequence(g, x, shape):
    net, axis = g.net, g.axis(shape)
    if g.chance():
        items = net.raw("SplitToSequence", x, axis=axis, keepdims=g.integer(0, 1))
        last = net.raw("Sub", net.raw("SequenceLength", items), net.const(1, np.int64))
        return g.op("SequenceAt", items, last)
    items = net.raw("SequenceConstruct", x, x) if g.chance() else net.raw("SequenceInsert", net.raw("SequenceEmpty"), x)
    items = net.raw("SequenceErase", net.raw("SequenceInsert", items, g.values(*shape), net.const(0, np.int64)))
    return g.op("ConcatFromSequence", items, axis=axis, new_axis=g.integer(0, 1))


WEIGHTS = {
    transpose: 11,
    reshape: 9,
    squeeze: 7,
    pad: 5,
    cut: 4,
    gather: 3,
    scatter: 2,
    join: 5,
    rearrange: 3,
    through_a_sequence: 1,
}
