"""Every form in which samples may be given."""

from __future__ import annotations

import itertools
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from npuc._errors import Error, UsageError
from npuc._models import is_instance, is_module
from npuc._options import Arrays, Path
from npuc._paths import is_path, path_text

Data: TypeAlias = Path | Mapping[str, Any] | Iterable[Any]
ItemAt: TypeAlias = Callable[[int], Arrays | None]

END = object()


def to_array(value: Any, what: str, dtype: str | None = None) -> NDArray[Any]:
    """Aligned, row-major and in this machine's byte order. Lists and numbers may be given the `dtype` to take."""
    is_native = type(value) is np.ndarray and value.dtype.kind in "fiub" and value.dtype.isnative
    if is_native and not dtype and value.flags.c_contiguous and value.flags.aligned:
        return value  # A decoder passes dozens of arrays for each token.
    try:
        if is_instance(value, "torch", "Tensor"):
            value = value.numpy(force=True)
        array = np.asarray(value)
        if dtype and array.dtype.kind in ("fiub" if dtype.startswith("float") else "iub"):
            array = np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise Error(f"{what} is not an array of numbers: {error}") from error
    if array.dtype.kind not in "fiub":
        raise Error(f"{what} is not an array of numbers: its type is {array.dtype}")
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) or is_instance(value, "torch", "Tensor")


def named(item: Any, index: int) -> Mapping[str, Any]:
    """Arrays with no names go to the inputs in order, under the names that numpy.savez would give them."""
    if isinstance(item, Mapping):
        return item
    values = [item] if is_array(item) else item
    if not isinstance(values, tuple | list) or not all(map(is_array, values)):
        raise UsageError(f"item {index} of the data is {type(item).__name__}; give a dict of arrays, by input name")
    return {f"arr_{position}": value for position, value in enumerate(values)}


def to_item(item: Any, index: int) -> Arrays:
    return {
        name: to_array(value, f"{name!r} in item {index} of the data") for name, value in named(item, index).items()
    }


def in_one_pass(items: Iterator[Any]) -> ItemAt:
    return lambda index: None if (item := next(items, END)) is END else to_item(item, index)


class Spool:
    """Keeps one pass in a file, and serves later ones from there. They are the same even if the iterable shuffles."""

    def __init__(self, one_pass: ItemAt, file: IO[bytes]) -> None:
        self.one_pass, self.file = one_pass, file
        self.offsets = [0]  # of each item, and of the end

    def __call__(self, index: int) -> Arrays | None:
        self.file.seek(self.offsets[index])
        if index + 1 < len(self.offsets):
            return to_item(pickle.load(self.file), index)
        item = self.one_pass(index)
        if item is not None:
            try:
                pickle.dump(item, self.file, protocol=5)
                self.file.flush()
            except OSError as error:
                raise Error(f"cannot keep the data in {tempfile.gettempdir()} for another pass: {error}") from error
            self.offsets.append(self.file.tell())
        return item


@dataclass(frozen=True)
class Samples:
    """The extension module reads the fields."""

    items: list[str] | ItemAt | None
    first: Any  # as it was given
    native_raw: bool
    separate_streams: bool

    def example_for(self, model: Any, example_inputs: Any) -> Any:
        """What a module is exported with: the first item, unless the caller gave something else."""
        return self.first if example_inputs is None and is_module(model) else example_inputs


@contextmanager
def open_samples(
    data: Data | None, *, is_read_again: bool, native_raw: bool, separate_streams: bool
) -> Iterator[Samples]:
    def samples(items: list[str] | ItemAt | None, first: Any = None) -> Samples:
        return Samples(items, first, bool(native_raw), bool(separate_streams))

    if data is None:
        yield samples(None)
        return
    items: Any = [data] if is_path(data) or isinstance(data, Mapping) or is_array(data) else data
    if isinstance(items, list | tuple):
        if items and all(map(is_path, items)):
            yield samples([path_text(path) for path in items])
        else:
            yield samples(lambda index: item_of(items, index), items[0] if items else None)
        return
    try:
        iterator = iter(items)
    except TypeError:
        raise UsageError(f"data is a path or an iterable of dicts of arrays, not {type(data).__name__}") from None
    head = list(itertools.islice(iterator, 1))
    if head and is_path(head[0]):
        yield samples([path_text(path) for path in (*head, *iterator)])
        return
    one_pass, first = in_one_pass(itertools.chain(head, iterator)), head[0] if head else None
    if not is_read_again:
        yield samples(one_pass, first)
        return
    with tempfile.TemporaryFile() as file:
        yield samples(Spool(one_pass, file), first)


def item_of(items: Sequence[Any], index: int) -> Arrays | None:
    return to_item(items[index], index) if index < len(items) else None
