"""Confirms in float what the analysis has shown: that a region's windows or buckets give the plain run's results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from npuc._application.cpu import CpuSession
from npuc._application.lengths import Length
from npuc._application.padded_model import PaddedModel
from npuc._application.plan import Plan
from npuc._application.samples import evenly, resized
from npuc._application.steps import region_step
from npuc._drivers.run_application import Values, fitting_lengths, run_region
from npuc._errors import Error
from npuc._models import serialized

TOLERANCE = {2: 2e-2, 4: 5e-4, 8: 5e-4}  # Of an output's peak, by the float's bytes. Sums in another order differ.
MOST_SAMPLES = 3


class NotFinite(Error):
    pass


class FiniteSession(CpuSession):
    """The quantizer takes no NaN, even in the padding."""

    def run(self, *arguments: Any) -> list[Any]:
        results = super().run(*arguments)
        if not all(np.isfinite(result).all() for result in results):
            raise NotFinite("a result is not finite")
        return results


def length_in(plan: Plan, values: Values) -> int:
    name, axis = plan.region.reference or ("", 0)
    return int(values[name].shape[axis]) if name else 0


def at_length(plan: Plan, values: Values, n: int, start: int = 0) -> Values:
    """The region's inputs, cropped or repeated."""
    region, result = plan.region, dict(values)
    for name, form in region.assumed.inputs.items():
        for axis, length in form.open.items():
            result[name] = resized(result[name], axis, length(n), int(start * length.rate))
    for name, dims in region.assumed.shapes.items():
        pairs = zip(dims, values[name], strict=True)
        result[name] = np.array([dim(n) if isinstance(dim, Length) else old for dim, old in pairs], np.int64)
    return result


def trials(plan: Plan, samples: Sequence[Values]) -> Iterator[Values]:
    """A few samples, and lengths that a sample may lack: the shortest, a full one, and one just past a seam."""
    region, sizes = plan.region, plan.sizes
    by_length = sorted(samples, key=lambda values: length_in(plan, values))
    if region.kind == "fixed":
        yield by_length[0]
        return
    window = sizes.sizes[0]
    most = 4 * window if region.kind == "windows" else sizes.sizes[-1]
    yield from evenly([values for values in by_length if length_in(plan, values) <= most], MOST_SAMPLES)
    lengths = {region.shortest, window // 2 + 1, window, *([window + sizes.hop + 1] if sizes.hop else [])}
    for n in sorted({region.next_length(n) for n in lengths}):
        yield at_length(plan, by_length[-1], n)


def difference(expected: Any, found: Any) -> str | None:
    if expected.shape != found.shape:
        return f"the shape {list(found.shape)} for {list(expected.shape)}"
    if expected.dtype.kind != "f":
        return None if np.array_equal(expected, found) else "other values"
    error, peak = np.abs(found - expected).max(initial=0), np.abs(expected).max(initial=0)
    return None if error <= TOLERANCE[expected.dtype.itemsize] * peak else f"an error of {error:.2g} in {peak:.2g}"


def first_fault(plan: Plan, plain: CpuSession, reads: list[str], samples: Sequence[Values], threads: int) -> str | None:
    step = region_step(plan.region, plan.sizes, plan.padded.masks)
    padded = FiniteSession(serialized(plan.padded.model), threads)
    confirmed = 0
    for values in trials(plan, samples):
        if (lengths := fitting_lengths(step, values)) is None:
            continue
        try:
            expected = plain.run(plan.region.results, {name: values[name] for name in reads})
        except Error:  # The source itself does not take this length.
            continue
        if not all(np.isfinite(each).all() for each in expected):
            continue
        found = run_region(step, values, lengths, lambda model: padded)
        for name, wanted in zip(plan.region.results, expected, strict=True):
            if (fault := difference(wanted, found[name])) is not None:
                return f"at the length {length_in(plan, values)}, {name!r} has {fault}"
        confirmed += 1
    return None if confirmed else "its results on the samples are not finite"


def confirm(plan: Plan, plain: CpuSession, reads: list[str], samples: Sequence[Values], threads: int) -> str | None:
    """Gives what differs, if anything does. It guards the plan's model against NaN if that is needed."""
    try:
        try:
            return first_fault(plan, plain, reads, samples, threads)
        except NotFinite:
            plan.padded = PaddedModel(plan.region, plan.sizes, guards_domains=True)
            return first_fault(plan, plain, reads, samples, threads)
    except Error as error:
        return str(error)
