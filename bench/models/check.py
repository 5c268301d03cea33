"""Holds whole models against ONNX Runtime: accuracy and partitions, the quantizer, speed, or the arena.

usage: python -m bench.models.check MODELS {run,quantize,speed,arena} [PATTERN ...] [--threads N]
MODELS is a folder that bench.models.make wrote; patterns are globs over NAME/SCHEME.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

import numpy as np
import onnxruntime as ort

from tests.acceptance.command import DEFAULT_NPUC, PLUMBING, WEIGHTED, Failure, call, inspect, require, run
from tests.acceptance.net import Arrays, evaluate


@dataclass(frozen=True)
class Mode:
    unit: str
    average: Callable[[list[float]], float]
    goals: dict[str, tuple[float, float]]  # scheme: the least for any one model, the least for their average


MODES = {
    # SQNR to the float model, less that of ONNX Runtime running the same Q/DQ file literally
    "run": Mode("dB", mean, {"float": (80, 80), "8a8w": (-1.5, -0.5), "16a8w": (-1.5, -0.5)}),
    # SQNR of our quantized model, less that of the one from ONNX Runtime's quantizer
    "quantize": Mode("dB", mean, {"8a8w": (-1, 2), "16a8w": (-1, 6)}),
    # ONNX Runtime's time over ours
    "speed": Mode("x", geometric_mean, {"float": (0.4, 0.8), "8a8w": (0.8, 1.25), "16a8w": (1.2, 2.5)}),
    # The most bytes of tensors that are alive at once, over the arena's size
    "arena": Mode("x", mean, dict.fromkeys(("float", "8a8w", "16a8w"), (1 / 1.1, 1 / 1.1))),
}


def sqnr(expected: Arrays, actual: Arrays) -> float:
    """The worst output's signal-to-noise ratio, in dB."""

    def ratio(want: np.ndarray, got: np.ndarray) -> float:
        require(got.shape == want.shape, f"an output is {got.shape}, not {want.shape}")
        want = want.astype(np.float64)
        return float(10 * np.log10(np.sum(want**2) / max(np.sum((want - got) ** 2), 1e-30)))

    return min(ratio(want, actual[name]) for name, want in expected.items())


def most_bytes_alive(graph: dict[str, Any]) -> int:
    """Leaves out the caller's inputs and outputs, and counts a tensor and its Reshapes once."""
    tensors = graph["tensors"]
    holder: dict[str, str] = {}
    steps: dict[str, list[int]] = {}
    ops = [op for partition in graph["partitions"] for op in partition["ops"]]
    for step, op in enumerate(ops):
        for name in op["outputs"]:
            holder[name] = holder.get(op["inputs"][0], op["inputs"][0]) if op["type"] == "Reshape" else name
            if holder[name] == name:
                steps[name] = [step]
        for name in op["inputs"]:
            steps.get(holder.get(name, name), []).append(step)
    for name in graph["outputs"]:
        steps.pop(holder.get(name, name), None)
    alive = np.zeros(len(ops), np.int64)
    for name, used in steps.items():
        alive[used[0] : used[-1] + 1] += np.prod(tensors[name]["shape"]) * np.dtype(tensors[name]["dtype"]).itemsize
    return int(alive.max())


class Model:
    def __init__(self, npuc: Path, folder: Path, scheme: str, scratch: Path) -> None:
        self.npuc, self.folder, self.scheme, self.scratch = npuc, folder, scheme, scratch
        self.source, self.inputs = folder / f"{scheme}.onnx", folder / "inputs.npz"
        self.context, self.legal = scratch / "model.npuc", scratch / "legal.onnx"
        self.feeds = dict(np.load(self.inputs))
        self.detail = ""

    @cached_property
    def truth(self) -> Arrays:
        return evaluate(str(self.folder / "float.onnx"), self.feeds)

    def quality(self, model: Path) -> float:
        return sqnr(self.truth, evaluate(str(model), self.feeds))

    def compile(self, source: Path) -> Arrays:
        call(self.npuc, "compile", source, "-o", self.context, "--emit-onnx", self.legal, "--strict")
        require(len(inspect(self.npuc, self.context)["partitions"]) == 1, "more than one partition")
        return run(self.npuc, self.context, self.inputs, "--threads", 1)

    def fidelity(self) -> float:
        actual = self.compile(self.source)
        quality = min(sqnr(self.truth, actual), self.quality(self.legal))
        if self.scheme == "float":
            return quality
        for flags in (("--threads", 2), ("--kernels", "reference")):
            other = run(self.npuc, self.context, self.inputs, *flags)
            require(all(np.array_equal(other[name], actual[name]) for name in actual), f"{flags} changes the result")
        return quality - self.quality(self.source)

    def quantizer_gain(self) -> float:
        quantized = self.scratch / "quantized.onnx"
        recipe = "--calibration", self.folder / "calibration.npz", "--scheme", self.scheme
        call(self.npuc, "quantize", self.folder / "float.onnx", "-o", quantized, *recipe, timeout=900)
        quality = min(sqnr(self.truth, self.compile(quantized)), self.quality(quantized))
        graph = inspect(self.npuc, self.context)
        tensors, width = graph["tensors"], {"8a8w": "int8", "16a8w": "int16"}[self.scheme]
        for op in (op for op in graph["partitions"][0]["ops"] if op["type"] not in PLUMBING):
            found = [tensors[name]["dtype"] for name in op["outputs"]]
            require(all(dtype.endswith(width) for dtype in found), f"{op['sources']} writes {found}")
            if op["type"] in WEIGHTED:
                require(tensors[op["inputs"][1]]["dtype"].endswith("int8"), f"{op['sources']} has wide weights")
        return quality - self.quality(self.source)

    def speedup(self, threads: int, rounds: int = 3, runs: int = 10) -> float:
        self.compile(self.source)
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.add_session_config_entry("session.force_spinning_stop", "1")  # leaves the cores idle for our turn
        session = ort.InferenceSession(self.source, options, providers=["CPUExecutionProvider"])
        bench = "bench", self.context, "--input", self.inputs, "--threads", threads, "--runs", runs, "--json"
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(json.loads(call(self.npuc, *bench))["min_ms"])
            for _ in range(runs):
                start = time.perf_counter()
                session.run(None, self.feeds)
                theirs.append(1e3 * (time.perf_counter() - start))
        self.detail = f" ({min(ours):.1f} ms against {min(theirs):.1f})"
        return float(min(theirs) / min(ours))

    def arena_use(self) -> float:
        call(self.npuc, "compile", self.source, "-o", self.context)
        graph = inspect(self.npuc, self.context)
        return most_bytes_alive(graph) / int(graph["arena_bytes"])


def measure(npuc: Path, folder: Path, scheme: str, mode: str, threads: int) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as scratch:
        model = Model(npuc, folder, scheme, Path(scratch))
        measures: dict[str, Callable[[], float]] = {
            "run": model.fidelity,
            "quantize": model.quantizer_gain,
            "speed": lambda: model.speedup(threads),
            "arena": model.arena_use,
        }
        return measures[mode](), model.detail


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    args = parser.parse_args()
    mode, passed, failed = MODES[args.mode], 0, 0
    figures: dict[str, list[float]] = defaultdict(list)
    for folder in sorted(path.parent for path in args.models.glob("*/inputs.npz")):
        for scheme, (least, _) in mode.goals.items():
            label = f"{folder.name}/{scheme}"
            if not any(fnmatch(label, pattern) for pattern in args.patterns):
                continue
            try:
                figure, detail = measure(args.npuc, folder, scheme, args.mode, args.threads)
                figures[scheme].append(figure)
                require(figure >= least, f"{figure:.2f} {mode.unit}{detail}, under {least:.3g}")
                print(f"ok   {label}: {figure:.2f} {mode.unit}{detail}", flush=True)
                passed += 1
            except Exception as error:  # one broken model must not hide the rest
                print(f"FAIL {label}: {error if isinstance(error, Failure) else repr(error)}", flush=True)
                failed += 1
    averages = {scheme: (mode.average(values), mode.goals[scheme][1]) for scheme, values in figures.items()}
    summary = "".join(f"; {scheme} {got:.2f} {mode.unit} (goal {goal:.3g})" for scheme, (got, goal) in averages.items())
    print(f"{passed} passed, {failed} failed{summary}")
    averages_hold = args.patterns != ["*"] or all(got >= goal for got, goal in averages.values())
    return 0 if passed and not failed and averages_hold else 1


if __name__ == "__main__":
    sys.exit(main())
