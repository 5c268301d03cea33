"""Checks the quantizer on the models that break others, and that its memory does not grow with the samples.

usage: python -m bench.quantize.goals applications DIR    DIR is from bench.models.make_applications
       python -m bench.quantize.goals memory DIR          DIR is from bench.models.make
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.acceptance.command import DEFAULT_NPUC, call, require

LEAST_DB = 40
MOST_GROWTH = 1.1
STATE = {"tagger": [], "enhancer": ["cache0", "cache1", "h", "tail"]}


def check_application(npuc: Path, folder: Path, scratch: Path) -> bool:
    source, data, context = folder / "float.onnx", folder / "data.npz", scratch / "model.npuc"
    state = [word for name in STATE[folder.name] for word in ("--state", f"{name}_out={name}")]
    recipe = "--calibration", data, "--scheme", "16a8w", *state
    compiled = json.loads(call(npuc, "compile", source, *recipe, "-o", context, "--strict", "--json"))
    islands = sum(decision["topic"] == "float-island" for decision in compiled["decisions"])
    outputs = json.loads(call(npuc, "validate", source, context, "--data", data, *state, "--json"))["outputs"]
    worst = min(output["sqnr_db"] for output in outputs.values())
    print(f"{folder.name}: {worst:.1f} dB, {islands} float islands", flush=True)
    return worst >= LEAST_DB and islands == 0


def peak_megabytes(npuc: Path, folder: Path, count: int, scratch: Path) -> float:
    data = scratch / str(count)
    data.mkdir()
    shape = np.load(folder / "inputs.npz")["input"].shape
    for index in range(count):  # One at a time, since a child starts with its parent's peak.
        np.save(data / f"{index}.npy", np.random.default_rng(index).standard_normal(shape, np.float32))
    command = npuc, "quantize", folder / "float.onnx", "--calibration", data, "-o", scratch / "quantized.onnx"
    _, status, usage = os.wait4(subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL).pid, 0)
    require(status == 0, "quantize failed")
    print(f"{folder.name}, {count} samples: {usage.ru_maxrss / 1024:.0f} MiB", flush=True)
    return usage.ru_maxrss / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("goal", choices=["applications", "memory"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.goal == "applications":
            results = [check_application(args.npuc, args.folder / name, Path(scratch)) for name in STATE]
            return 0 if all(results) else 1
        few, many = (peak_megabytes(args.npuc, args.folder / "resnet18", n, Path(scratch)) for n in (10, 1000))
        return 0 if many <= MOST_GROWTH * few else 1


if __name__ == "__main__":
    sys.exit(main())
