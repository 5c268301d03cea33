"""Runs ONNX's own backend tests, from the onnx package, through `npuc compile` and `npuc run`.

usage: python -m bench.frontend.backend [PATTERN ...] [--all-refusals] [--jobs N]
Fails on any wrong number or crash, in scope or not, and unless 90% of the tests in scope pass.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

from bench.npz import save_npz
from tests.acceptance.command import DEFAULT_NPUC
from tests.acceptance.net import Arrays

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
SUITES = "node", "pytorch-converted", "pytorch-operator", "simple"
LEAST_PASSING = 0.9

# The scope is set here, by what an NPU compiler is for, and not by what npuc happens to accept.
TYPES_IN_SCOPE = {
    getattr(TensorProto, name)
    for name in ("FLOAT", "FLOAT16", "DOUBLE", "BOOL", *(f"{u}INT{n}" for u in ("", "U") for n in (8, 16, 32, 64)))
}
OPS_OUT_OF_SCOPE = (
    *("Bernoulli", "Multinomial", "Random*"),  # random
    *("SequenceMap", "NonMaxSuppression", "NonZero", "Unique", "Optional*"),  # dynamic
    *("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"),  # training
    *("String*", "RegexFullMatch", "TfIdfVectorizer", "ImageDecoder"),  # text and files
)

# The operands that decide a shape, or that are parameters on an NPU. The tests feed them as inputs.
SHAPE_OPERANDS = {
    "AffineGrid": [1],
    "*Window": [0],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "Compress": [1],
    "ConstantOfShape": [0],
    "Cum*": [1],
    "DFT": [1, 2],
    "Dropout": [1, 2],
    "Expand": [1],
    "If": [0],
    "Loop": [0, 1],
    "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1, 2, 3, 4],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reduce*": [1],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "SequenceAt": [1],
    "Slice": [1, 2, 3, 4],
    "Split*": [1],
    "Squeeze": [1],
    "STFT": [1, 3],
    "Tile": [1],
    "TopK": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}


@dataclass(frozen=True)
class Result:
    name: str
    in_scope: bool
    verdict: str  # passed, refused, wrong or crashed
    detail: str = ""


def all_tests() -> dict[str, TestCase]:
    """Newer releases of onnx compute the node tests instead of storing them, and lack PyTorch's."""
    suites = [suite for suite in SUITES if suite == "node" or (DATA / suite).is_dir()]
    tests = {f"{suite}/{test.name}": test for suite in suites for test in load_model_tests(kind=suite)}
    return dict(sorted(tests.items()))


def model_of(test: TestCase) -> onnx.ModelProto:
    return test.model or onnx.load(Path(str(test.model_dir)) / "model.onnx")


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def has_plain_edges(model: onnx.ModelProto) -> bool:
    return all(edge.type.tensor_type.elem_type in TYPES_IN_SCOPE for edge in [*model.graph.input, *model.graph.output])


def is_in_scope(model: onnx.ModelProto) -> bool:
    return has_plain_edges(model) and not any(
        node.domain not in ("", "ai.onnx") or any(fnmatch(node.op_type, op) for op in OPS_OUT_OF_SCOPE)
        for node in all_nodes(model.graph)
    )


def shape_deciders(graph: onnx.GraphProto) -> set[str]:
    """The tensors whose values lead to a shape operand."""
    names: set[str] = set()
    for node in reversed(list(all_nodes(graph))):
        slots = [slot for op, slots in SHAPE_OPERANDS.items() if fnmatch(node.op_type, op) for slot in slots]
        names.update(node.input[slot] for slot in slots if slot < len(node.input))
        if names.intersection(node.output) - {""} and node.op_type not in ("Shape", "Size"):
            names.update(node.input[:1] if node.op_type == "CastLike" else node.input)
    return names


def load_arrays(test: TestCase, kind: str, names: list[str]) -> Arrays:
    if test.data_sets:
        given = list(test.data_sets[0][kind == "output"])
    else:
        folder = Path(str(test.model_dir)) / "test_data_set_0"
        given = [onnx.load_tensor(folder / f"{kind}_{index}.pb") for index in range(len(names))]
    arrays = (numpy_helper.to_array(each) if isinstance(each, TensorProto) else np.asarray(each) for each in given)
    return dict(zip(names, arrays, strict=True))


def make_static(model: onnx.ModelProto, feeds: Arrays) -> None:
    """Pins the inputs' shapes, and moves the shape operands from `feeds` into the model."""
    deciders = shape_deciders(model.graph)
    for edge in model.graph.input:
        if edge.name in feeds:
            dtype = edge.type.tensor_type.elem_type
            edge.CopyFrom(onnx.helper.make_tensor_value_info(edge.name, dtype, feeds[edge.name].shape))
            if edge.name in deciders:
                model.graph.initializer.append(numpy_helper.from_array(feeds.pop(edge.name), edge.name))


def mismatch(name: str, got: np.ndarray, want: np.ndarray) -> str:
    """By the tolerances of ONNX's own runner."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    close = np.isclose(got, want, rtol=1e-3, atol=1e-7, equal_nan=True) if got.dtype.kind == "f" else got == want
    if close.all():
        return ""
    return f"{np.sum(~close)} of {close.size} in {name} differ, such as {got[~close][0]} for {want[~close][0]}"


def in_double_precision(model: onnx.ModelProto, feeds: Arrays) -> Arrays:
    """By ONNX's reference. Some stored results are float32 rounding errors, above ONNX's tolerance, in place of 0."""
    wide = {name: x.astype(np.float64) if x.dtype == np.float32 else x for name, x in feeds.items()}
    return dict(ReferenceEvaluator(model).run(None, wide, intermediate=True))


def attempt(*command: object) -> tuple[str, str]:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=300, check=False)
    message = " ".join(done.stderr.split())
    if done.returncode == 0:
        return "passed", ""
    is_clear = done.returncode == 1 and message and "internal error" not in message
    return ("refused", message) if is_clear else ("crashed", f"exit status {done.returncode}: {message}")


def judge(npuc: Path, model: onnx.ModelProto, data: TestCase, scratch: Path) -> tuple[str, str]:
    source, context, inputs, outputs = (scratch / name for name in ("model.onnx", "model.npuc", "in.npz", "out.npz"))
    feeds: Arrays = {}
    if has_plain_edges(model):
        constants = {tensor.name for tensor in model.graph.initializer}
        feeds = load_arrays(data, "input", [edge.name for edge in model.graph.input if edge.name not in constants])
        make_static(model, feeds)
    onnx.save(model, source)
    outcome = attempt(npuc, "compile", source, "-o", context)
    if outcome[0] != "passed":
        return outcome
    if not has_plain_edges(model):
        return "wrong", "it was compiled, though no caller can pass its edges"
    save_npz(inputs, feeds)
    outcome = attempt(npuc, "run", context, "-o", outputs, "--threads", 1, *(["--input", inputs] if feeds else []))
    if outcome[0] != "passed":
        return outcome
    expected = load_arrays(data, "output", [edge.name for edge in model.graph.output])
    with np.load(outputs) as actual:
        faults = [fault for name, want in expected.items() if (fault := mismatch(name, actual[name], want))]
        if faults and all(want.dtype == np.float32 for want in expected.values()):
            exact = in_double_precision(model, feeds)
            if not any(mismatch(name, actual[name], exact[name].astype(np.float32)) for name in expected):
                return "passed", "only against ONNX's reference in double precision: " + "; ".join(faults)
    return ("wrong", "; ".join(faults)) if faults else outcome


def run_test(npuc: Path, name: str, test: TestCase) -> Result:
    model = model_of(test)
    with tempfile.TemporaryDirectory() as scratch:
        return Result(name, is_in_scope(model), *judge(npuc, model, test, Path(scratch)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"], help="globs such as 'node/test_resize*'")
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--all-refusals", action="store_true", help="also list those that are out of scope")
    args = parser.parse_args()
    tests = {name: test for name, test in all_tests().items() if any(fnmatch(name, p) for p in args.patterns)}
    counts = {True: Counter[str](), False: Counter[str]()}
    with ThreadPoolExecutor(args.jobs) as pool:
        for result in pool.map(lambda name: run_test(args.npuc, name, tests[name]), tests):
            counts[result.in_scope][result.verdict] += 1
            if result.detail and (result.verdict != "refused" or result.in_scope or args.all_refusals):
                print(f"{result.verdict:8}{result.name}: {result.detail}", flush=True)
    for in_scope, verdicts in counts.items():
        tally = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in ("passed", "refused", "wrong", "crashed"))
        print(f"{verdicts.total()} {'in' if in_scope else 'out of'} scope: {tally}")
    both = counts[True] + counts[False]
    enough = counts[True]["passed"] >= LEAST_PASSING * counts[True].total()
    return 0 if tests and enough and not both["wrong"] and not both["crashed"] else 1


if __name__ == "__main__":
    sys.exit(main())
