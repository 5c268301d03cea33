"""Sorts the options of `delegate`: some are for the source, and the others for each region."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from npuc import _native
from npuc._errors import UsageError
from npuc._options import CompileOptions, QuantizeOptions

FLOAT = "fp16"

# They would change the edges, which an application keeps as the source has them.
EDGE_OPTIONS = ("quantize_io", "int32_io", "channels_last")
SOURCE_OPTIONS = ("input_shapes", "dims", "input_values", "cut_from", "cut_to", "state")


class DelegateOptions(QuantizeOptions, CompileOptions, total=False):
    window: int


def spelled(keyword: str) -> str:
    """The keyword; or under the command, its flag."""
    return _native.spelled_option(keyword)


def mapping(options: Mapping[str, Any], keyword: str) -> dict[str, Any]:
    if not isinstance(given := options.get(keyword, {}), Mapping):
        raise UsageError(f"{spelled(keyword)} takes a dict, not {given!r}")
    return dict(given)


def names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def sizes(given: Any, keyword: str) -> list[int]:
    listed = list(given) if isinstance(given, Sequence | range) or hasattr(given, "__len__") else [given]
    if not all(isinstance(size, numbers.Integral) and int(size) > 0 for size in listed):
        raise UsageError(f"{spelled(keyword)} takes whole numbers from 1 up, not {given!r}")
    return [int(size) for size in listed]


class Settings:
    def __init__(self, given: Mapping[str, Any]) -> None:
        options = {name: value for name, value in given.items() if value is not None}
        known = list(DelegateOptions.__annotations__)
        for name in options:
            if name not in known:
                guess = _native.did_you_mean(name, known) or f"; the options are {', '.join(known)}"
                raise UsageError(f"there is no option {name!r}{guess}")
            if name in EDGE_OPTIONS and options[name]:
                raise UsageError(f"an application has the source's inputs and outputs, so it takes no {spelled(name)}")
        self.input_shapes = {k: sizes(v, "input_shapes") for k, v in mapping(options, "input_shapes").items()}
        self.dims = {name: sorted(set(sizes(v, "dims"))) for name, v in mapping(options, "dims").items()}
        if sum(len(values) != 1 for values in self.dims.values()) > 1 or not all(self.dims.values()):
            raise UsageError(f"{spelled('dims')} takes a value for each dimension, and several for one at most")
        self.input_values, self.state = mapping(options, "input_values"), mapping(options, "state")
        self.layers = mapping(options, "layers")
        self.cut_from, self.cut_to = names(options.get("cut_from", [])), names(options.get("cut_to", []))
        self.window = sizes([options["window"]], "window")[0] if "window" in options else None
        self.target_sqnr: float | None = options.get("target_sqnr")
        self.is_strict = bool(options.get("strict"))
        self.is_float = options.get("scheme") == FLOAT
        self.has_goal = self.target_sqnr is not None or (
            options.get("scheme", "auto") == "auto" and "encodings" not in options
        )
        self.threads: int = options.get("threads", 0)
        self.progress = options.get("progress")

        def those_of(kind: Any) -> dict[str, Any]:
            return {k: v for k, v in options.items() if k in kind.__annotations__ and k not in SOURCE_OPTIONS}

        self.quantize, self.compile = those_of(QuantizeOptions), those_of(CompileOptions)
        self.check = {k: v for k, v in self.compile.items() if k in ("target", "max_memory", "disabled_passes")}
        if self.is_float and (unused := sorted({"layers", "target_sqnr", "encodings"} & set(options))):
            raise UsageError(f"the scheme {FLOAT} quantizes nothing, so it takes no {spelled(unused[0])}")
