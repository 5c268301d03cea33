"""Evaluates arithmetic on shapes, where an element is a number, a Length, or None if it is not understood."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npuc._application.graph import Node
from npuc._application.lengths import Length

Symbolic = NDArray[np.object_]


def symbolic(elements: Any, shape: Sequence[int]) -> Symbolic:
    array = np.empty(len(elements), object)
    array[:] = elements
    return array.reshape(shape)


def is_number(element: Any) -> bool:
    return element is not None and not isinstance(element, Length)


def is_concrete(value: Symbolic) -> bool:
    return all(map(is_number, value.flat))


def combined(op: str, a: Any, b: Any, is_integer: bool) -> Any:
    """Of two elements that are not both numbers."""
    if op in ("Add", "Mul", "Equal") and isinstance(b, Length):
        a, b = b, a
    if not isinstance(a, Length) or not is_number(b) or b != int(b):
        return None
    b = int(b)
    if op == "Equal":
        return False if b < 0 else None
    if op in ("Add", "Sub"):
        return a.then(plus=b if op == "Add" else -b)
    if b > 0 and (op == "Mul" or is_integer):
        return a.then(times=b) if op == "Mul" else a.then(over=b)
    return None


def evaluate(node: Node, inputs: Sequence[Symbolic | None], traced: NDArray[Any]) -> Symbolic:
    """`traced` is the result in one run. It has the right value wherever no length went into an element."""
    known = traced.ravel().tolist()
    given = [value for value in inputs if value is not None]
    if all(map(is_concrete, given)):
        return symbolic(known, traced.shape)
    op, data = node.op, given[0]
    elements: Any = [None] * len(known)
    if op == "Shape":
        elements = known
    elif op == "Concat":
        elements = np.concatenate(given, node.attribute("axis")).ravel()
    elif op in ("Add", "Sub", "Mul", "Div", "Equal"):
        pairs = zip(*(each.flat for each in np.broadcast_arrays(*given)), known, strict=True)
        is_integer = traced.dtype.kind != "f"
        elements = [c if is_number(a) and is_number(b) else combined(op, a, b, is_integer) for a, b, c in pairs]
    elif op == "Where":
        choices = zip(*(each.flat for each in np.broadcast_arrays(*given)), strict=True)
        elements = [(a if condition else b) if is_number(condition) else None for condition, a, b in choices]
    elif not all(map(is_concrete, given[1:])):
        pass
    elif op in ("Reshape", "Squeeze", "Unsqueeze", "Identity", "Flatten"):
        elements = data.ravel()
    elif op in ("Cast", "Floor", "Ceil") and traced.dtype.itemsize >= 4:
        elements = [new if is_number(old) else old for old, new in zip(data.flat, known, strict=True)]
    elif op == "Gather":
        elements = np.take(data, given[1].astype(np.int64).ravel(), node.attribute("axis", 0)).ravel()
    elif op == "Slice" and data.ndim == 1:
        step = given[-1].item() if len(inputs) == 5 and inputs[4] is not None else 1
        elements = data[given[1].item() : given[2].item() : step]
    return symbolic(elements if len(elements) == len(known) else [None] * len(known), traced.shape)
