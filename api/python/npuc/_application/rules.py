"""What each op does to an open axis. An op with no rule here stays with ONNX Runtime where a length varies.

A rule says how long the result is, which elements it reads, and what an operand must hold past its true end for a
padded run to equal the plain one. Whatever it cannot show, it declines.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from npuc._application.graph import Node
from npuc._application.lengths import Declined, Dim, Form, Length, Reach

ENDLESS = 2**31 - 1  # Exporters write "to the end" as the largest int32 or int64.


@dataclass(frozen=True)
class Fill:
    """Past its true end along the axis, the operand must hold the value."""

    operand: int
    axis: int
    value: float = 0


@dataclass
class Effect:
    open: dict[int, Length]  # The open axes of each result.
    zeros: Iterable[int] = ()  # Those along which the result is zero past its true end.
    reach: Reach = field(default_factory=Reach)
    is_local: bool = True
    fills: Sequence[Fill] = ()
    averaged: Fill | None = None  # The op divides by that length, which must be the true one.
    length_operands: Sequence[int] = ()  # Those that may hold a Length.


class Operands(Protocol):
    opset: int

    def form(self, index: int) -> Form: ...
    def has(self, index: int) -> bool: ...
    def is_data(self, index: int) -> bool: ...
    def values(self, index: int, attribute: str = "") -> list[Any] | None: ...
    def result_shape(self) -> tuple[int, ...]: ...
    def is_never_negative(self, index: int) -> bool: ...
    def same(self, a: Length, b: Length) -> Length: ...


Rule = Callable[[Node, Operands], Effect]
RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Declined(otherwise)


def require_fixed(node: Node, given: Operands, first: int = 1) -> None:
    for index in range(first, len(node.inputs)):
        require(not given.has(index) or not given.form(index).open, "has a parameter whose length varies")


def numbers(given: Operands, index: int, attribute: str = "") -> list[Any] | None:
    values = given.values(index, attribute)
    require(not any(isinstance(value, Length) for value in values or []), "uses a length as a number")
    return values


def counted_from_zero(axes: Iterable[int], rank: int) -> list[int]:
    return [axis % rank for axis in axes]


def one_open_axis(form: Form) -> tuple[int, Length]:
    require(len(form.open) == 1, "has a parameter whose length varies, or more than one open axis")
    return next(iter(form.open.items()))


def untouched(form: Form, axes: Iterable[int], keeps_zeros: bool = False) -> Effect:
    """For an op that works along these axes, and keeps the rank."""
    require(not set(counted_from_zero(axes, len(form.dims))) & set(form.open), "works along the open axis")
    return Effect(form.open, form.zeros if keeps_zeros else ())


def without(form: Form, removed: Sequence[int], added: int = 0) -> dict[int, int]:
    """Where each open axis goes when others are removed, and `added` new ones take their place."""
    return {a: a - sum(b < a for b in removed) + added * (a > min(removed)) for a in form.open if a not in removed}


def moved(form: Form, places: dict[int, int], keeps_zeros: bool = True) -> Effect:
    zeros = [place for axis, place in places.items() if keeps_zeros and axis in form.zeros]
    return Effect({place: form.open[axis] for axis, place in places.items()}, zeros)


# Elementwise ops

KEEP_ZERO = {
    "Abs",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Cast",
    "Ceil",
    "Celu",
    "Elu",
    "Erf",
    "Floor",
    "Gelu",
    "HardSwish",
}
KEEP_ZERO |= {"Identity", "LeakyRelu", "Mish", "Neg", "Relu", "Round", "Selu", "Sign", "Sin", "Sinh", "Softsign"}
KEEP_ZERO |= {"Sqrt", "Swish", "Tan", "Tanh", "com.microsoft.QuickGelu"}
UNARY = KEEP_ZERO | {"Acos", "Acosh", "CastLike", "Clip", "Cos", "Cosh", "Exp", "HardSigmoid", "IsInf", "IsNaN", "Log"}
UNARY |= {"Not", "Reciprocal", "Shrink", "Sigmoid", "Softplus", "ThresholdedRelu"}
BINARY = {"Add", "And", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Mean", "Min", "Mul"}
BINARY |= {"Or", "PRelu", "Pow", "Sub", "Sum", "Where", "Xor", "com.microsoft.BiasGelu", "com.microsoft.FastGelu"}


@rule(*UNARY)
def unary(node: Node, given: Operands) -> Effect:
    require_fixed(node, given)
    return Effect(given.form(0).open, given.form(0).zeros if node.op in KEEP_ZERO else ())


@rule("Dropout")
def dropout(node: Node, given: Operands) -> Effect:
    require(not given.has(2) or numbers(given, 2) == [False], "is random")
    return Effect(given.form(0).open)


@rule("QuantizeLinear", "DequantizeLinear")
def conversion(node: Node, given: Operands) -> Effect:
    require_fixed(node, given)
    is_per_tensor = math.prod(given.form(1).at(1)) == 1
    return untouched(given.form(0), [] if is_per_tensor else [node.attribute("axis", 1)])


def broadcast(forms: Sequence[Form], given: Operands) -> tuple[dict[int, Length], list[set[int]]]:
    """The result's open axes, and those along which each operand is zero past the end."""
    rank = max(len(form.dims) for form in forms)
    found: dict[int, Length] = {}
    for axis in range(rank):
        dims = [form.dims[axis - rank] for form in forms if len(form.dims) >= rank - axis]
        for dim in dims:
            if isinstance(dim, Length):
                found[axis] = given.same(found.get(axis, dim), dim)
        require(axis not in found or all(isinstance(d, Length) or d == 1 for d in dims), "fits one length only")
    return found, [{axis + rank - len(form.dims) for axis in form.zeros} for form in forms]


@rule(*BINARY)
def binary(node: Node, given: Operands) -> Effect:
    found, zeros = broadcast([given.form(i) for i in range(len(node.inputs)) if given.has(i)], given)
    if node.op in ("Mul", "And"):
        return Effect(found, set.union(*zeros))
    if node.op in ("Div", "PRelu"):
        return Effect(found, zeros[0])
    return Effect(found, set.intersection(*zeros) if node.op in ("Add", "Sub", "Sum", "Mean", "Max", "Min") else ())


# Convolutions, pools, pads and slices


def filtered(form: Form, axis: int, result: Length, reach: Reach, value: float = 0) -> Effect:
    fills = [Fill(0, axis, value)] if reach.passes_end(form.open[axis], result) else []
    return Effect(form.open | {axis: result}, reach=reach, fills=fills)


@rule("Conv", "ConvTranspose", "AveragePool", "MaxPool", "LpPool")
def sliding(node: Node, given: Operands) -> Effect:
    require_fixed(node, given)
    form = given.form(0)
    axis, length = one_open_axis(form)
    require(len(node.outputs) == 1, "gives indices, which depend on the length")
    if axis == 0:
        return Effect(form.open)
    require(axis > 1, "has an open number of channels")
    index, count = axis - 2, len(form.dims) - 2
    kernel = (node.attribute("kernel_shape") or given.form(1).at(1)[2:])[index]
    stride = node.attribute("strides", [1] * count)[index]
    span = node.attribute("dilations", [1] * count)[index] * (kernel - 1)
    before, after = node.attribute("pads", [0] * 2 * count)[index::count]
    if (mode := node.attribute("auto_pad", "NOTSET")).startswith("SAME"):
        require(
            node.op != "ConvTranspose" and (stride == 1 or span == 0), "pads by an amount that depends on the length"
        )
        before = span // 2 if mode == "SAME_UPPER" else span - span // 2
        after = span - before
    if node.op == "ConvTranspose":
        require(node.attribute("output_shape") is None, "fits one length only")
        extra = node.attribute("output_padding", [0] * count)[index]
        result = length.then(stride, span + 1 - stride + extra - before - after)
        return filtered(form, axis, result, Reach(before - span, before, up=stride))
    require(not node.attribute("ceil_mode") or stride == 1, "rounds its length up")
    result = length.then(1, before + after - span - 1 + stride, stride)
    effect = filtered(form, axis, result, Reach(-before, span - before, stride))
    pads_with_zeros = {"MaxPool": given.is_never_negative(0), "AveragePool": node.attribute("count_include_pad")}
    require(not effect.fills or pads_with_zeros.get(node.op, True), "leaves its padding out, which no mask can do")
    return effect


@rule("Pad")
def pad(node: Node, given: Operands) -> Effect:
    form, pads = given.form(0), numbers(given, 1) or []
    axes = counted_from_zero(numbers(given, 3) or range(len(form.dims)), len(form.dims))
    padded = {
        axis: pads[i :: len(axes)] for i, axis in enumerate(axes) if axis in form.open and any(pads[i :: len(axes)])
    }
    if not padded:
        return Effect(form.open)
    axis, length = one_open_axis(form)
    before, after = padded[axis]
    mode, (value,) = node.attribute("mode", "constant"), numbers(given, 2) or [0]
    require(mode == "constant" or (after <= 0 and mode != "wrap"), f"pads the end in {mode} mode, which no mask can do")
    require(math.isfinite(value), "pads with infinity")
    result = length.then(plus=before + after)
    # What a reflection puts in front is right only if the elements that it mirrors are.
    effect = filtered(
        form, axis, result, Reach(-before, before if mode == "reflect" and before > 0 else -before), value
    )
    effect.fills = effect.fills if after > 0 else []
    effect.zeros = (
        [axis] if mode == "constant" and value == 0 and (after > 0 or (after == 0 and axis in form.zeros)) else []
    )
    return effect


@rule("Slice")
def slice_(node: Node, given: Operands) -> Effect:
    form, starts, ends = given.form(0), numbers(given, 1) or [], given.values(2) or []
    axes = counted_from_zero(numbers(given, 3) or range(len(starts)), len(form.dims))
    effect = Effect(form.open, form.zeros, length_operands=[2])
    for axis, start, end, step in zip(axes, starts, ends, numbers(given, 4) or [1] * len(axes), strict=True):
        length = form.dims[axis]
        if not isinstance(length, Length) and not isinstance(end, Length):
            continue
        require(start >= 0 and step > 0, "counts from the end of the open axis")
        if not isinstance(length, Length):  # The first rows of a table of positions.
            effect.is_local = False
        elif isinstance(end, Length):
            require(end.rate == length.rate, "ends at a length of another rate")
            excess = end.excess_over(length)
            require(min(excess) >= 0 or max(excess) <= 0, "ends at either of two lengths")
            end = length if min(excess) >= 0 else end
        else:
            require(end < 0 or end >= ENDLESS, "takes a fixed part of the open axis")
            end = length.then(plus=min(end, 0))
        if (start, step, end) != (0, 1, length):
            effect.open = effect.open | {axis: end.then(1, step - 1 - start, step)}
            effect.reach = Reach(start, start, step)
            effect.zeros = set(effect.zeros) - ({axis} if end != length else set())
    return effect


@rule("Resize")
def resize(node: Node, given: Operands) -> Effect:
    form = given.form(0)
    axis, length = one_open_axis(form)
    transform = node.attribute("coordinate_transformation_mode", "half_pixel")
    is_plain = node.attribute("axes") is None and node.attribute("keep_aspect_ratio_policy", "stretch") == "stretch"
    require(is_plain and transform != "tf_crop_and_resize", "resizes in a way that npuc does not follow")
    if sizes := given.values(3):
        require(isinstance(sizes[axis], Length), "resizes the open axis to a fixed size")
        require(sum(isinstance(size, Length) for size in sizes) == 1, "resizes a fixed axis to an open size")
        factor = sizes[axis].rate / length.rate
        require(factor.denominator == 1 and sizes[axis] == length.then(int(factor)), "resizes by no whole factor")
    else:
        factor = (numbers(given, 2) or [])[axis]
    rounding = node.attribute("nearest_mode", "round_prefer_floor")
    repeats = node.attribute("mode", "nearest") == "nearest" and (
        rounding == "floor" if transform == "asymmetric" else "half_pixel" in transform and "round" in rounding
    )
    is_shifted = transform == "tf_half_pixel_for_nn"
    require(not is_shifted and (factor == 1 or (repeats and factor == int(factor))), "interpolates along the open axis")
    up = int(factor)
    return Effect({axis: length.then(up)}, form.zeros, Reach(1 - up, 0, up=up), length_operands=[3])


# Moves


@rule("Transpose")
def transpose(node: Node, given: Operands) -> Effect:
    form = given.form(0)
    order = list(node.attribute("perm") or reversed(range(len(form.dims))))
    return moved(form, {axis: order.index(axis) for axis in form.open})


@rule("Squeeze")
def squeeze(node: Node, given: Operands) -> Effect:
    form, axes = given.form(0), numbers(given, 1, "axes")
    require(axes, "would drop the open axis whenever its length is 1")
    removed = counted_from_zero(axes or [], len(form.dims))
    untouched(form, removed)
    return moved(form, without(form, removed))


@rule("Unsqueeze")
def unsqueeze(node: Node, given: Operands) -> Effect:
    form, rank = given.form(0), len(given.result_shape())
    added = counted_from_zero(numbers(given, 1, "axes") or [], rank)
    places = [axis for axis in range(rank) if axis not in added]
    return moved(form, {axis: places[axis] for axis in form.open})


def between_open_axes(dims: Sequence[Dim | None]) -> list[int]:
    """The product of the fixed sizes before, between and after the others."""
    products = [1]
    for dim in dims:
        products = [*products[:-1], products[-1] * dim] if isinstance(dim, int) else [*products, 1]
    return products


def reshaped(form: Form, wanted: Sequence[Dim | None], given: Operands) -> Effect:
    """None is an open axis that takes what is left."""
    before, after = between_open_axes(form.dims), between_open_axes(wanted)
    require(before[:-1] == after[:-1], "mixes the open axis with others")
    up, down = before[-1], after[-1]  # The elements of a step, which may change: a pixel shuffle, or framing.
    require(up == down or len(form.open) == 1, "mixes the open axis with others")
    up, down = up // math.gcd(up, down), down // math.gcd(up, down)
    effect = Effect({}, reach=Reach(1 - up, down - 1, down, up), length_operands=[1])
    places = [axis for axis, dim in enumerate(wanted) if not isinstance(dim, int)]
    for place, (axis, length) in zip(places, form.open.items(), strict=True):
        result, stated = length.then(up, 0, down), wanted[place]
        given.same(result.then(down), length.then(up))
        effect.open[place] = given.same(result, stated) if isinstance(stated, Length) else result
        effect.zeros = [*effect.zeros, place] if axis in form.zeros else effect.zeros
    return effect


@rule("Reshape")
def reshape(node: Node, given: Operands) -> Effect:
    form, stated = given.form(0), given.values(1) or []
    wanted: list[Dim | None] = [form.dims[axis] if dim == 0 else dim for axis, dim in enumerate(stated)]
    if -1 in wanted:
        is_open = sum(isinstance(dim, Length) for dim in wanted) < len(form.open)
        wanted[wanted.index(-1)] = None if is_open else given.result_shape()[wanted.index(-1)]
    return reshaped(form, wanted, given)


@rule("Flatten")
def flatten(node: Node, given: Operands) -> Effect:
    form, axis = given.form(0), node.attribute("axis", 1)
    halves = [between_open_axes(half) for half in (form.dims[:axis], form.dims[axis:])]
    return reshaped(form, [half[0] if len(half) == 1 else None for half in halves], given)


@rule("Concat")
def concat(node: Node, given: Operands) -> Effect:
    *front, last = forms = [given.form(index) for index in range(len(node.inputs))]
    axis = node.attribute("axis") % len(last.dims)
    if all(axis not in form.open for form in forms):
        open_only = [Form(tuple(d if isinstance(d, Length) else 1 for d in form.dims), form.zeros) for form in forms]
        require(all(set(form.open) == set(last.open) for form in forms), "fits one length only")
        found, zeros = broadcast(open_only, given)
        return Effect(found, set.intersection(*zeros))
    require(not any(form.open for form in front) and len(last.open) == 1, "appends to the open axis")
    shift = sum(form.at(1)[axis] for form in front)
    return Effect({axis: last.open[axis].then(plus=shift)}, last.zeros, Reach(-shift, -shift))


@rule("Split")
def split(node: Node, given: Operands) -> Effect:
    return untouched(given.form(0), [node.attribute("axis", 0)], keeps_zeros=True)


@rule("Tile")
def tile(node: Node, given: Operands) -> Effect:
    repeated = [axis for axis, times in enumerate(numbers(given, 1) or []) if times != 1]
    return untouched(given.form(0), repeated, keeps_zeros=True)


@rule("Gather")
def gather(node: Node, given: Operands) -> Effect:
    form, indices = given.form(0), given.form(1)
    axis = node.attribute("axis", 0) % len(form.dims)
    untouched(form, [axis])
    if indices.open:
        require(not form.open, "has a parameter whose length varies")
        return Effect({axis + place: length for place, length in indices.open.items()})
    return moved(form, without(form, [axis], len(indices.dims)))


# Ops that make a tensor from a shape


@rule("ConstantOfShape")
def constant_of_shape(node: Node, given: Operands) -> Effect:
    from onnx import numpy_helper

    found, value = Form(tuple(given.values(0) or [])).open, node.attribute("value")
    return Effect(found, found if value is None or not numpy_helper.to_array(value).any() else (), length_operands=[0])


@rule("Expand")
def expand(node: Node, given: Operands) -> Effect:
    found, zeros = broadcast([given.form(0), Form(tuple(given.values(1) or []))], given)
    return Effect(found, zeros[0], length_operands=[1])


@rule("Range")
def range_(node: Node, given: Operands) -> Effect:
    (start,), (limit,) = numbers(given, 0) or [], given.values(1) or []
    require(numbers(given, 2) == [1] and start == int(start), "counts in steps other than 1")
    return Effect({0: limit.then(plus=-int(start))}, is_local=False, length_operands=[1])


# Ops along an axis


@rule("Trilu")
def trilu(node: Node, given: Operands) -> Effect:
    numbers(given, 1)
    return Effect(given.form(0).open, given.form(0).zeros, is_local=False)


@rule("CumSum")
def cumulative_sum(node: Node, given: Operands) -> Effect:
    form = given.form(0)
    (axis,) = counted_from_zero(numbers(given, 1) or [], len(form.dims))
    fills = [Fill(0, axis)] if axis in form.open and node.attribute("reverse") else []
    return Effect(form.open, is_local=axis not in form.open, fills=fills)


@rule("BatchNormalization", "LRN", "LpNormalization", "LayerNormalization", "RMSNormalization")
def normalization(node: Node, given: Operands) -> Effect:
    require_fixed(node, given)
    require(not node.attribute("training_mode") and len(node.outputs) == 1, "gives statistics")
    form = given.form(0)
    axis = 1 if node.op in ("BatchNormalization", "LRN") else node.attribute("axis", -1) % len(form.dims)
    return untouched(form, range(axis, len(form.dims)) if node.op.startswith(("Layer", "RMS")) else [axis])


@rule("Softmax", "LogSoftmax")
def softmax(node: Node, given: Operands) -> Effect:
    form = given.form(0)
    axis = node.attribute("axis", -1 if given.opset >= 13 else 1) % len(form.dims)
    axes = [axis] if given.opset >= 13 else list(range(axis, len(form.dims)))
    if node.op == "LogSoftmax" or not (masked := [axis for axis in axes if axis in form.open]):
        return untouched(form, axes)
    return Effect(form.open, masked, is_local=False, fills=[Fill(0, axis, -math.inf) for axis in masked])


@rule("InstanceNormalization")
def instance_normalization(node: Node, given: Operands) -> Effect:
    require_fixed(node, given)
    axis, length = one_open_axis(given.form(0))
    require(axis != 1, "has an open number of channels")
    return Effect({axis: length}, is_local=axis == 0, averaged=Fill(0, axis) if axis > 0 else None)


SUMS = {"ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"}
MEANS = {"ReduceMean", "GlobalAveragePool"}
MAXIMA = {"ReduceMax", "GlobalMaxPool"}


@rule(*SUMS, *MEANS, *MAXIMA, "ReduceMin")
def reduction(node: Node, given: Operands) -> Effect:
    form = given.form(0)
    every = range(0 if node.attribute("noop_with_empty_axes") else len(form.dims))
    stated = every[2:] if node.op.startswith("Global") else numbers(given, 1, "axes") or every
    axes = counted_from_zero(stated, len(form.dims))
    kept = {axis: axis for axis in form.open if axis not in axes}
    effect = moved(form, kept if node.attribute("keepdims", 1) or not axes else without(form, axes))
    if fills := [Fill(0, axis) for axis in axes if axis in form.open]:
        is_mean = node.op in MEANS and len(fills) == 1
        is_maskable = is_mean or node.op in SUMS or (node.op in MAXIMA and given.is_never_negative(0))
        require(is_maskable, "reduces the open axis in a way that no mask makes exact")
        effect.is_local, effect.fills, effect.averaged = False, fills, fills[0] if is_mean else None
    return effect


# Products


def product(terms: Sequence[Sequence[Any]], result: Sequence[Any], given: Operands) -> Effect:
    """Each axis has a label, as in an Einsum. Those that the result lacks are summed over."""
    forms = [given.form(index) for index in range(len(terms))]
    places: dict[Any, list[tuple[int, int]]] = {}
    for index, term in enumerate(terms):
        require(len(set(term)) == len(term) == len(forms[index].dims), "multiplies in a way that npuc does not follow")
        for axis, label in enumerate(term):
            places.setdefault(label, []).append((index, axis))
    effect = Effect({})
    for label, found in places.items():
        length = broadcast([Form((forms[index].dims[axis],)) for index, axis in found], given)[0].get(0)
        if length is None:
            continue
        is_zero = any(axis in forms[index].zeros for index, axis in found)
        if label in result:
            effect.open[result.index(label)] = length
            effect.zeros = [*effect.zeros, result.index(label)] if is_zero else effect.zeros
        else:
            index, axis = next((index, axis) for index, axis in found if axis in forms[index].open)
            effect.is_local, effect.fills = False, [*effect.fills, *([] if is_zero else [Fill(index, axis)])]
    return effect


@rule("MatMul")
def matmul(node: Node, given: Operands) -> Effect:
    a, b = (len(given.form(index).dims) for index in (0, 1))
    rows, columns = ["row"] * (a > 1), ["column"] * (b > 1)
    terms = [[*range(2 - a, 0), *rows, "sum"], [*range(2 - b, 0), "sum", *columns]]
    return product(terms, [*range(2 - max(a, b), 0), *rows, *columns], given)


@rule("Gemm")
def gemm(node: Node, given: Operands) -> Effect:
    require_fixed(node, given, 2)
    terms = ["km" if node.attribute("transA") else "mk", "nk" if node.attribute("transB") else "kn"]
    effect = product(terms, "mn", given)
    if given.has(2):
        broadcast([Form(tuple(effect.open.get(axis, 1) for axis in (0, 1))), given.form(2)], given)
        effect.zeros = ()
    return effect


@rule("Einsum")
def einsum(node: Node, given: Operands) -> Effect:
    terms, arrow, result = node.attribute("equation").replace(" ", "").partition("->")
    require(arrow, "multiplies in a way that npuc does not follow")

    def labels(term: str, rank: int) -> list[Any]:
        left, _, right = term.partition("...")
        return [*left, *range(len(left) + len(right) - rank, 0), *right]

    operands = [labels(term, len(given.form(index).dims)) for index, term in enumerate(terms.split(","))]
    return product(operands, labels(result, len(given.result_shape())), given)
