"""What is said of an application: its regions, where each runs and why, and what was written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from npuc import _native

MOST_LISTED = 4


@dataclass(frozen=True)
class Reason:
    """Why some nodes run on the CPU."""

    text: str  # It follows a node's name.
    nodes: list[str]  # The one with the most work first.
    op: str  # Of the first.
    share: float

    def __str__(self) -> str:
        more = f" (with {counted(len(self.nodes) - 1, 'more node')})" if len(self.nodes) > 1 else ""
        return f"{self.op} {self.nodes[0]!r}{more} {self.text}"


@dataclass(frozen=True)
class RegionReport:
    """One region of an application. Shares are of the multiply-adds on the samples, from 0 to 1."""

    name: str
    nodes: list[str]
    inputs: list[str]
    outputs: list[str]
    share: float
    reasons: list[Reason]
    kind: str  # "cpu"; or on the NPU "fixed", "windows" or "buckets"
    npu_share: float = 0
    sizes: list[int] = field(default_factory=list)  # Of the window or the buckets, along `length_of`.
    overlap: int = 0
    length_of: str | None = None
    always_fits: bool = True
    scheme: str | None = None
    sqnr_db: float | None = None  # Of its worst result, on inputs in float.
    warnings: list[str] = field(default_factory=list)

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> RegionReport:
        return RegionReport(**{**fields, "reasons": [Reason(**reason) for reason in fields["reasons"]]})

    def how(self) -> str:
        if self.kind == "windows":
            return f"local along {self.length_of!r}: windows of {self.sizes[0]}, which overlap by {self.overlap}"
        if self.kind == "buckets":
            sizes = ", ".join(map(str, self.sizes))
            return f"not local along {self.length_of!r}: padded to {sizes}; a longer input runs on the CPU"
        if self.kind == "fixed":
            return "fixed shapes" if self.always_fits else "the samples' shapes; an input of another runs on the CPU"
        return "ONNX Runtime" if self.reasons else "ONNX Runtime: no multiply-adds"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], verbose: bool) -> list[str]:
    shown = items if verbose or len(items) <= MOST_LISTED + 1 else items[:MOST_LISTED]
    return [*map(str, shown), *([f"and {len(items) - len(shown)} more"] if len(shown) < len(items) else [])]


def regions_text(regions: Sequence[RegionReport], verbose: bool) -> list[str]:
    lines = [f"{'Region':<10} {'Runs on':<7} {'Nodes':>5} {'Work':>6} {'SQNR':>8}  How"]
    for region in regions:
        figure = "exact" if region.kind == "cpu" else "" if region.sqnr_db is None else f"{region.sqnr_db:.1f} dB"
        place = "CPU" if region.kind == "cpu" else "NPU"
        lines.append(
            f"{region.name:<10} {place:<7} {len(region.nodes):>5} {region.share:>6.1%} {figure:>8}  {region.how()}"
        )
        lines += [f"  {line}" for items in (region.reasons, region.warnings) for line in listed(items, verbose)]
    return [_native.printable(line) for line in lines]


def summary_text(report: Mapping[str, Any]) -> list[str]:
    line = f"{report['npu_share']:.1%} of the multiply-adds run on the NPU of {report['target']}"
    if report["sqnr_db"] is not None:
        line += f"; on {counted(report['scored_samples'], 'sample')} the worst output has {report['sqnr_db']:.1f} dB"
    return [*(f"warning: {_native.printable(warning)}" for warning in report["warnings"]), line]
