"""The options of `npuc.decoder`, checked before any long work."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypedDict

from npuc import _native
from npuc._decoder.arguments import whole_number
from npuc._errors import UsageError
from npuc._options import Progress

WEIGHT_BITS = {"16a8w": 8, "16a4w-block": 4, "16a4w": 4, "16a16w": 16}
FIRST_ARCH = {"16a4w-block": 69, "16a16w": 73}
LEAST = {"context": 2, "prefill": 2, "block_size": 8, "calibration_tokens": 2, "max_part_bytes": 1, "threads": 1}

option = _native.spelled_option


class DecoderOptions(TypedDict, total=False):
    scheme: str
    context: int
    prefill: int
    target: str
    held_out: Any
    tokenizer: Any
    calibration_tokens: int
    block_size: int
    mean_bits: float
    layers: Mapping[str, str]
    max_part_bytes: int
    strict: bool
    estimate: bool
    threads: int
    progress: Progress


@dataclass(frozen=True)
class Request:
    """None stands for a default that depends on the model."""

    scheme: str = "16a8w"
    context: int | None = None
    prefill: int | None = None
    target: str = "v73"
    held_out: Any = None
    tokenizer: Any = None
    calibration_tokens: int | None = None
    block_size: int = 32
    mean_bits: float | None = None
    layers: Mapping[str, str] = field(default_factory=dict)
    max_part_bytes: int = 2**29
    strict: bool = False
    estimate: bool = True
    threads: int | None = None
    progress: Progress | None = None


def find_target(target: str) -> tuple[int, bool]:
    """Its arch, and whether it has fp16."""
    for name, arch, has_fp16, *_ in _native.targets():
        if name.lower() == str(target).lower():
            return arch, has_fp16
    guess = _native.did_you_mean(str(target), [name for name, *_ in _native.targets()])
    raise UsageError(f"there is no target {target!r}{guess}; `npuc targets` lists them")


def has_16_bit_weights(target: str) -> bool:
    return find_target(target)[0] >= FIRST_ARCH["16a16w"]


def check_schemes(request: Request) -> None:
    arch, has_fp16 = find_target(request.target)
    if not isinstance(request.layers, Mapping) or not all(isinstance(glob, str) for glob in request.layers):
        raise UsageError(f"{option('layers')} takes a dict from globs to schemes")
    for keyword, scheme in [("scheme", request.scheme), *(("layers", each) for each in request.layers.values())]:
        if not isinstance(scheme, str) or scheme not in WEIGHT_BITS:
            raise UsageError(
                f"{option(keyword)} takes {', '.join(WEIGHT_BITS)} for a decoder, whose activations need 16 bits; "
                f"not {scheme!r}"
            )
        if arch < FIRST_ARCH.get(scheme, 0) or (scheme.endswith("-block") and not has_fp16):
            needs = f"v{FIRST_ARCH[scheme]}{' and fp16' if scheme.endswith('-block') else ''}"
            raise UsageError(f"{scheme} needs {needs}, which {request.target} lacks")


def read_request(options: Mapping[str, Any]) -> Request:
    known = list(DecoderOptions.__annotations__)
    if unknown := [name for name in options if name not in known]:
        guess = _native.did_you_mean(unknown[0], known)
        raise UsageError(f"there is no option {unknown[0]!r}{guess}; the options are {', '.join(known)}")
    given = {name: value for name, value in options.items() if value is not None}
    given.update({name: whole_number(given[name], option(name), LEAST[name]) for name in given if name in LEAST})
    request = Request(**given)
    check_schemes(request)
    if request.block_size % 8:
        raise UsageError(f"{option('block_size')} must be a multiple of 8, not {request.block_size}")
    if (bits := request.mean_bits) is not None and not (isinstance(bits, numbers.Real) and 4 <= bits <= 8):
        raise UsageError(f"{option('mean_bits')} takes a number from 4 to 8, not {bits!r}")
    if bits is not None and WEIGHT_BITS[request.scheme] != 4:
        raise UsageError(f"{option('mean_bits')} is for the schemes with 4-bit weights, not for {request.scheme}")
    if request.progress and not callable(request.progress):
        raise UsageError(f"progress takes a function or False, not {type(request.progress).__name__}")
    return request
