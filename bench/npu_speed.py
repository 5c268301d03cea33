"""Prints the table of cycles in docs/measurements.md: Qualcomm's cycle estimate for each model, before npuc and after.

usage: python -m bench.npu_speed MODELS [PATTERN ...] [--tune]
MODELS is a folder that bench.models.make wrote; patterns are globs over NAME/SCHEME. Needs onnxruntime-qnn.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from statistics import geometric_mean

from tests.acceptance.command import DEFAULT_NPUC, call

SOC = "QCS9100"
SCHEMES = ("8a8w", "16a8w")
ONE_DIMENSIONAL = ("hifigan", "wavenet", "matchboxnet")
FLOOR, GOAL, GOAL_IN_ONE_DIMENSION = 0.95, 1.5, 3


@dataclass(frozen=True)
class Row:
    name: str
    source: int | None  # None if Qualcomm's compiler does not take the file whole
    plain: int | None
    shipped: int
    hides_work: bool  # It has more ops with no cost than the plain graph.

    def gain(self, baseline: int | None) -> float | None:
        return baseline / self.shipped if baseline else None


def measure(npuc: Path, model: Path, flags: list[str]) -> Row:
    found = json.loads(call(npuc, "estimate", model, "--target", SOC, "--json", *flags))["estimate"]
    source, plain, shipped = found["before"], found["plain"], found["after"]
    hides_work = plain is not None and shipped["uncosted_ops"] > plain["uncosted_ops"]
    return Row(model.parent.name, source and source["cycles"], plain and plain["cycles"], shipped["cycles"], hides_work)


def cells(row: Row | None) -> list[str]:
    if row is None:
        return [""] * 4
    gain = row.gain(row.source)
    millions = [f"{cycles / 1e6:.2f}" if cycles else "none" for cycles in (row.source, row.plain, row.shipped)]
    return [*millions, f"**{gain:.2f}**" if gain else ""]


def mean(gains: list[float | None]) -> float:
    known = [gain for gain in gains if gain]
    return geometric_mean(known) if known else float("nan")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    args = parser.parse_args()
    os.environ.setdefault("NPUC_PYTHON", sys.executable)

    print("| Model |", " | ".join(f"{scheme}: source | plain | shipped | gain" for scheme in SCHEMES), "|")
    print("|---|" + "--:|" * 4 * len(SCHEMES))
    rows: list[Row] = []
    for folder in sorted(path.parent for path in args.models.glob("*/inputs.npz")):
        by_scheme = {
            scheme: measure(args.npuc, folder / f"{scheme}.onnx", ["--tune"] * args.tune)
            for scheme in SCHEMES
            if any(fnmatch(f"{folder.name}/{scheme}", pattern) for pattern in args.patterns or ["*"])
        }
        rows += by_scheme.values()
        if by_scheme:
            line = [cell for scheme in SCHEMES for cell in cells(by_scheme.get(scheme))]
            print(f"| {folder.name} |", " | ".join(line), "|", flush=True)

    overall = mean([row.gain(row.source) for row in rows])
    in_one_dimension = mean([row.gain(row.source) for row in rows if row.name in ONE_DIMENSIONAL])
    print(f"\nGeometric mean of the gains: {overall:.2f} (goal {GOAL})")
    print(f"Over the 1-D models: {in_one_dimension:.2f} (goal {GOAL_IN_ONE_DIMENSION})")
    print(f"From the speed passes alone: {mean([row.gain(row.plain) for row in rows]):.2f}")
    misses = [row.name for row in rows if row.hides_work or (row.gain(row.source) or 1) < FLOOR]
    print(f"Under {FLOOR}, or with more uncosted ops: {', '.join(misses) or 'none'}")
    return int(bool(misses) or (not args.patterns and (overall < GOAL or in_one_dimension < GOAL_IN_ONE_DIMENSION)))


if __name__ == "__main__":
    sys.exit(main())
