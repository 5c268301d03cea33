"""Holds the four applications against ONNX Runtime, on every sample.

usage: python -m bench.models.check_applications DIR [PATTERN ...]
DIR is a folder that bench.models.make_applications wrote; patterns are globs over NAME/SCHEME.
A model that npuc refuses is cut with the flags that npuc prints, and ONNX Runtime runs the rest.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx

from bench.models.check import sqnr
from tests.acceptance.command import DEFAULT_NPUC, Failure, call, printed_cut, require, run
from tests.acceptance.net import Arrays, evaluate

LEAST_FLOAT_DB = 80
MOST_LOSS_DB = 1.5  # of SQNR to the float model, beside ONNX Runtime on the same Q/DQ file
LEAST_EQUAL_LABELS = 0.999


def evaluate_all(model: onnx.ModelProto, data: Arrays) -> Arrays:
    names = [edge.name for edge in model.graph.input]
    results = [evaluate(model, {name: data[name][index] for name in names}) for index in range(len(data[names[0]]))]
    return {name: np.stack([result[name] for result in results]) for name in results[0]}


def part_of(npuc: Path, source: Path) -> tuple[list[str], onnx.ModelProto]:
    """The flags with which npuc takes the model, and the model with the outputs that they select."""
    model = onnx.load(source)
    checked = subprocess.run([npuc, "check", source], capture_output=True, text=True, check=False)
    if checked.returncode == 0:
        return [], model
    flags = printed_cut(checked.stderr)
    del model.graph.output[:]
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in flags[1::2])
    return flags, model


def floats(arrays: Arrays) -> Arrays:
    return {name: values for name, values in arrays.items() if values.dtype.kind == "f"}


def check_float(expected: Arrays, actual: Arrays) -> str:
    for name in expected.keys() - floats(expected).keys():
        require(np.mean(expected[name] == actual[name]) >= LEAST_EQUAL_LABELS, f"the labels of {name} differ")
    quality = sqnr(floats(expected), actual)
    require(quality >= LEAST_FLOAT_DB, f"{quality:.1f} dB to ONNX Runtime")
    return f"{quality:.1f} dB to ONNX Runtime"


def check_quantized(truth: Arrays, expected: Arrays, actual: Arrays) -> str:
    """The outputs are matched by position: quantizing renames the tensors at a cut."""
    figures = []
    for want, name in zip(truth.values(), expected, strict=True):
        if want.dtype.kind != "f":
            ours, theirs = (np.mean(result[name] == want) for result in (actual, expected))
            require(ours >= theirs - 0.01, f"{ours:.1%} of the labels of {name} are right, not {theirs:.1%}")
            continue
        ours, theirs = (sqnr({name: want}, result) for result in (actual, expected))
        require(ours >= theirs - MOST_LOSS_DB, f"{name} has {ours:.1f} dB, and {theirs:.1f} with ONNX Runtime")
        figures.append(ours - theirs)
    return f"{min(figures):+.2f} dB beside ONNX Runtime"


def check_rest(source: Path, rest: Path, data: Arrays, at_cut: Arrays) -> None:
    """Given what the whole model has at the cut, the rest gives the whole model's outputs."""
    first = {name: values[0] for name, values in (data | at_cut).items()}
    whole = evaluate(str(source), {name: first[name] for name in data})
    ending = evaluate(str(rest), {edge.name: first[edge.name] for edge in onnx.load(rest).graph.input})
    require(all(np.array_equal(ending[name], want) for name, want in whole.items()), "the rest gives other outputs")


def check(npuc: Path, folder: Path, scheme: str, scratch: Path) -> str:
    source, context, rest = folder / f"{scheme}.onnx", scratch / "model.npuc", scratch / "rest.onnx"
    data = dict(np.load(folder / "data.npz"))
    cut, model = part_of(npuc, source)
    flags = [*cut, *(["--emit-rest", rest] if cut else []), *(["--strict"] if scheme == "float" else [])]
    call(npuc, "compile", source, "-o", context, *flags)
    expected, actual = evaluate_all(model, data), run(npuc, context, folder / "data.npz")
    if cut:
        check_rest(source, rest, data, expected)
    if scheme == "float":
        return check_float(expected, actual)
    return check_quantized(evaluate_all(part_of(npuc, folder / "float.onnx")[1], data), expected, actual)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    args = parser.parse_args()
    passed = failed = 0
    folders = (path.parent for path in args.models.glob("*/data.npz"))
    for source in sorted(source for folder in folders for source in folder.glob("*.onnx")):
        label = f"{source.parent.name}/{source.stem}"
        if not any(fnmatch(label, pattern) for pattern in args.patterns):
            continue
        try:
            with tempfile.TemporaryDirectory() as scratch:
                print(f"ok   {label}: {check(args.npuc, source.parent, source.stem, Path(scratch))}", flush=True)
            passed += 1
        except Failure as error:
            print(f"FAIL {label}: {error}", flush=True)
            failed += 1
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
