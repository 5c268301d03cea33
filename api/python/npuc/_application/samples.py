"""Reads samples whose shapes may differ, and makes resized ones where they do not."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from npuc import _native
from npuc._application.cpu import CpuSession
from npuc._application.graph import Graph, Port, declared_shape
from npuc._data import Samples
from npuc._errors import Error, UsageError
from npuc._models import serialized
from npuc._options import Arrays

T = TypeVar("T")
Axes = list[tuple[str, int]]  # Each is an input's name and an axis of it.

MOST_SAMPLES = 256
MOST_BYTES = 2**30
BATCH = re.compile("batch.*|.*_batch|bs?|n", re.IGNORECASE)


def evenly(items: Sequence[T], count: int) -> list[T]:
    """At most that many, with the first and the last."""
    if len(items) <= count:
        return list(items)
    return [items[round(index * (len(items) - 1) / max(count - 1, 1))] for index in range(count)]


def size_of(sample: Arrays) -> int:
    return sum(array.nbytes for array in sample.values())


class SampleReader:
    def __init__(self, inputs: Sequence[Port], state: Mapping[str, str] | None = None, model: Any = None) -> None:
        """State is fed back by running the model."""
        self.state, self.model = state or {}, model
        self.shapes = {port["name"]: port["shape"] for port in inputs}
        self.dtypes = {port["name"]: np.dtype(port["type"]) for port in inputs}
        self.required = [name for name in self.shapes if name not in self.state.values()]
        self.files: list[str] = []

    def read(self, given: Samples) -> list[Arrays]:
        """All of a small set. Of a large one an even spread, and the largest."""
        kept: list[Arrays] = []
        largest: Arrays = {}
        stride = 1
        for index, sample in enumerate(self.with_state(self.streams(given), given.separate_streams)):
            largest = max(largest, sample, key=size_of)
            if index % stride == 0:
                kept.append(sample)
            if len(kept) > MOST_SAMPLES or (len(kept) > 8 and sum(map(size_of, kept)) > MOST_BYTES):
                kept, stride = kept[::2], stride * 2
        if not kept:
            raise UsageError("delegate needs samples: it finds the regions by running the model on them")
        return kept if not largest or any(sample is largest for sample in kept) else [*kept, largest]

    def streams(self, given: Samples) -> Iterator[Iterator[Arrays]]:
        items = self.items(given)
        head = list(itertools.islice(items, 2))
        for where, item in itertools.chain(head, items):
            yield self.samples_in(self.by_input(item, where), where, is_only_item=len(head) == 1)

    def items(self, given: Samples) -> Iterator[tuple[str, Arrays]]:
        if callable(given.items):
            for index in itertools.count():
                if (item := given.items(index)) is None:
                    return
                yield f"item {index} of the data", item
        elif given.items is not None:
            for files in _native.find_data_files(given.items, list(self.shapes), list(self.state.values())):
                item = {}
                for position, (path, name) in enumerate(files):
                    self.files.append(path)
                    arrays = _native.read_arrays(path)
                    if len(arrays) == 1 and (name or not set(arrays) <= set(self.shapes)):
                        name = name or self.required[min(position, len(self.required) - 1)]
                        (array,) = arrays.values()
                        is_raw = path.endswith(".raw")
                        arrays = {name: self.from_raw(array, name, path, given.native_raw) if is_raw else array}
                    item |= arrays
                yield repr(files[0][0]), item

    def from_raw(self, data: NDArray[Any], name: str, path: str, is_native: bool) -> NDArray[Any]:
        declared = self.shapes[name] or [None]
        shape = [size if isinstance(size, int) else -1 for size in declared]
        if shape.count(-1) > 1 and shape[0] == -1:
            shape[0] = 1
        try:
            return data.view(self.dtypes[name] if is_native else np.float32).reshape(shape).astype(self.dtypes[name])
        except ValueError as error:
            raise Error(f"{path!r} has {data.size} bytes, which do not give {name!r} the shape {declared}") from error

    def by_input(self, item: Arrays, where: str) -> Arrays:
        found = {name: item.get(name, item.get(f"arr_{index}")) for index, name in enumerate(self.shapes)}
        for name in self.required:
            if found[name] is None:
                guess = _native.did_you_mean(name, list(item))
                raise Error(f"{where} has no array for the input {name!r}; it has {sorted(item)}{guess}")
        return {name: self.converted(array, name, where) for name, array in found.items() if array is not None}

    def converted(self, array: NDArray[Any], name: str, where: str) -> NDArray[Any]:
        wanted = self.dtypes[name]
        with np.errstate(all="ignore"):
            result = array.astype(wanted)  # A copy, since a generator may use its array again.
        if (array.dtype.kind == "f") != (wanted.kind == "f") or (wanted.kind != "f" and (result != array).any()):
            raise Error(f"{where} has {array.dtype} for {name!r}, which takes {wanted}")
        return result

    def samples_in(self, item: Arrays, where: str, is_only_item: bool) -> Iterator[Arrays]:
        stacks = {name: self.stacked(array, name, where, is_only_item) for name, array in item.items()}
        counts = {len(stack) for stack in stacks.values()} - {1}
        if len(counts) > 1:
            raise Error(f"the arrays of {where} hold different numbers of samples: {sorted(counts)}")
        for index in range(max(counts, default=1)):
            given = [name for name in stacks if index == 0 or len(stacks[name]) > 1 or name in self.required]
            yield {name: np.array(stacks[name][index % len(stacks[name])], order="C") for name in given}

    def stacked(self, array: NDArray[Any], name: str, where: str, is_only_item: bool) -> NDArray[Any]:
        """With a new first axis that counts the samples."""
        declared = self.shapes[name]
        if declared is None:
            return array[None]
        if array.ndim == len(declared) + 1:
            stack = array
        elif array.ndim == len(declared) and array.ndim > 0:
            first = declared[0]
            batch = 1 if is_only_item and isinstance(first, str) and BATCH.fullmatch(first) else first
            is_stack = isinstance(batch, int) and batch > 0 and len(array) % batch == 0
            stack = array.reshape(len(array) // batch, batch, *array.shape[1:]) if is_stack else array[None]
        else:
            stack = array[None] if array.ndim == len(declared) else array[None, None]
        sizes = zip(declared, stack.shape[1:], strict=False)
        if stack.ndim != len(declared) + 1 or any(isinstance(want, int) and want != size for want, size in sizes):
            raise Error(f"{where} has the shape {list(array.shape)} for {name!r}, which takes {declared}")
        return stack

    def with_state(self, streams: Iterable[Iterable[Arrays]], are_separate: bool) -> Iterator[Arrays]:
        """State has the values that it has in use."""
        if not self.state:
            yield from itertools.chain.from_iterable(streams)
            return
        session = CpuSession(serialized(self.model))
        carried: Arrays = {}
        for stream in streams:
            carried = {} if are_separate else carried
            for given in stream:
                sample = given | carried
                sample |= {name: self.zeros(name) for name in self.shapes if name not in sample}
                carried = dict(zip(self.state.values(), session.run(list(self.state), sample), strict=True))
                yield sample

    def zeros(self, name: str) -> NDArray[Any]:
        return np.zeros([size if isinstance(size, int) else 1 for size in self.shapes[name] or []], self.dtypes[name])


def resized(array: NDArray[Any], axis: int, size: int, start: int = 0) -> NDArray[Any]:
    """Cropped, or repeated."""
    return np.take(array, np.arange(start, start + size), axis, mode="wrap")


def with_length(sample: Arrays, axes: Axes, size: int) -> Arrays:
    """An input that holds nothing but the old length, as a voice's `input_lengths` does, gets the new one."""
    old = sample[axes[0][0]].shape[axes[0][1]]
    result = {
        name: np.full_like(array, size)
        if array.dtype.kind == "i" and array.size == 1 and array.item() == old
        else array
        for name, array in sample.items()
    }
    for name, axis in axes:
        result[name] = resized(result[name], axis, size)
    return result


def axes_named(graph: Graph, symbol: str) -> Axes:
    shapes = {name: declared_shape(value) or [] for name, value in graph.inputs.items()}
    return [(name, axis) for name, shape in shapes.items() for axis, dim in enumerate(shape) if dim == symbol]


def unvaried_length(graph: Graph, samples: Sequence[Arrays]) -> Axes:
    """If all samples have one shape, and the model leaves just one length open, the axes that have it."""
    if len({tuple(array.shape for array in sample.values()) for sample in samples}) > 1:
        return []
    by_size: dict[int, Axes] = defaultdict(list)
    for name, value in graph.inputs.items():
        shape = samples[0][name].shape
        for axis, dim in enumerate(declared_shape(value) or [None] * len(shape)):
            is_batch = axis == 0 and isinstance(dim, str) and BATCH.fullmatch(dim)
            if not isinstance(dim, int) and shape[axis] > 1 and not is_batch:
                by_size[shape[axis]].append((name, axis))
    axes = next(iter(by_size.values())) if len(by_size) == 1 else []
    return axes if len({name for name, _ in axes}) == len(axes) else []


def other_lengths(length: int) -> list[int]:
    """To try in turn. The later ones keep any factor that the model may ask for."""
    factor = math.gcd(length, 2**10)
    return [size for size in dict.fromkeys([length * 3 // 4 | 1, length - factor, 2 * length]) if 1 < size != length]
