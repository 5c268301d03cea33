"""Chooses the length of a region's window, or of its buckets."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass

from npuc._application.region import Region
from npuc._application.samples import evenly
from npuc._application.work import Work

OVERLAPS_IN_A_WINDOW = 4  # So a quarter of the work at most is done twice.
WORK_OF_A_WINDOW = 1e9  # Multiply-adds: about a millisecond, beside which the trip to the NPU is short.
MOST_ELEMENTS = 2**20  # Of a window's tensor, so that a few fit the on-chip memory.
MOST_BUCKETS, FEWEST_BUCKETS = 4, 3
MOST_ELEMENTS_OF_A_SPARE_BUCKET = 2**22


@dataclass(frozen=True)
class Sizes:
    """In elements of the region's input."""

    sizes: tuple[int, ...] = ()
    hop: int = 0  # From one window to the next.


def total(work: Work, region: Region) -> int:
    return sum(sum(work.get(node, ())) for node in region.nodes)


def work_per_element(work: Work, region: Region) -> float:
    return total(work, region) / sum(region.traced_lengths[: region.trace.samples])


def largest_tensor(region: Region, n: int) -> int:
    return max(math.prod(form.at(n)) for form in region.forms.values() if form.open)


def hop_of(region: Region, n: int) -> int:
    """How far a window of that length can move, so that the right parts of each output meet."""
    parts, steps = region.right_parts(n), [n // region.unit]
    for name in region.outputs:
        for length in region.forms[name].open.values():
            steps.append((parts[name][1] - parts[name][0]) // int(length.rate * region.unit))
    return min(steps) * region.unit


def overlap_of(region: Region) -> int:
    """What neighbouring windows share: the receptive field, in whole units."""
    n = region.unit * 2**20
    return n - hop_of(region, n)


def window_of(region: Region, work: Work, asked: int | None) -> Sizes:
    unit, overlap = region.unit, overlap_of(region)
    if asked is None:
        typical = int(statistics.median(region.traced_lengths[: region.trace.samples]))
        fitting = MOST_ELEMENTS * max(region.traced_lengths) / largest_tensor(region, max(region.traced_lengths))
        worthwhile = min(WORK_OF_A_WINDOW / max(work_per_element(work, region), 1), fitting, typical)
        units = math.ceil(max(OVERLAPS_IN_A_WINDOW * overlap, worthwhile, unit) / unit)
        step = 2 ** max(units.bit_length() - 3, 0)  # A round length can be folded into rows, which is faster.
        asked = math.ceil(units / step) * step * unit
    size = region.next_length(max(asked, overlap + unit))
    while hop_of(region, size) < unit:
        size = region.next_length(size + 1)
    return Sizes((size,), hop_of(region, size))


def buckets_of(region: Region) -> list[Sizes]:
    """To try in turn. A table of positions may end before a size that no sample has."""
    trace, unit, lengths = region.trace, region.unit, region.traced_lengths
    if trace.asked:
        return [Sizes(tuple(sorted({lengths[run] for run in trace.asked})))]
    shortest, longest = min(lengths[: trace.samples]), max(lengths[: trace.samples])
    low, high = ((math.ceil(n / unit) - 1).bit_length() for n in (shortest, longest))
    if high - low + 1 < MOST_BUCKETS and largest_tensor(region, unit << high + 1) <= MOST_ELEMENTS_OF_A_SPARE_BUCKET:
        high += 1
    powers = range(high, max(min(low, high + 1 - FEWEST_BUCKETS), 0) - 1, -1)
    sizes = sorted({region.next_length(unit << power) for power in evenly(powers, MOST_BUCKETS)})
    return list(dict.fromkeys([Sizes(tuple(sizes)), Sizes((*(size for size in sizes if size < longest), longest))]))
