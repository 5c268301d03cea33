"""Spoils one activation's scale in each 8a8w model, at random, and counts how often `npuc validate` blames it first.

ONNX Runtime says what a trial loses. Only those that lose 3 dB or more count, and the goal is 95% of them.
"""

from __future__ import annotations

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.acceptance.command import DEFAULT_NPUC, call
from tests.acceptance.net import evaluate

LEAST_LOSS_DB = 3
GOAL = 0.95


def spoiled(original: onnx.ModelProto, index: int, factor: float) -> onnx.ModelProto:
    """Scales are shared, so the QuantizeLinear at that index and its readers get one of their own."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    quantize = model.graph.node[index]
    scale = next(
        numpy_helper.to_array(tensor) for tensor in model.graph.initializer if tensor.name == quantize.input[1]
    )
    model.graph.initializer.append(numpy_helper.from_array(np.asarray(scale * factor, np.float32), "spoiled"))
    for node in (quantize, *(node for node in model.graph.node if quantize.output[0] in node.input)):
        node.input[1] = "spoiled"
    return model


def trials(npuc: Path, folder: Path, count: int, seed: int, scratch: Path) -> Iterator[bool]:
    model, feeds = onnx.load(folder / "8a8w.onnx"), dict(np.load(folder / "inputs.npz"))
    expected = evaluate(str(folder / "float.onnx"), feeds)["output"].astype(np.float64)

    def noise_db(each: onnx.ModelProto) -> float:
        return float(10 * np.log10(np.sum((evaluate(each, feeds)["output"] - expected) ** 2)))

    before = noise_db(model)
    varying = set(feeds)
    for node in model.graph.node:
        varying.update(node.output if varying.intersection(node.input) else ())
    quantizers = [(index, node) for index, node in enumerate(model.graph.node) if node.op_type == "QuantizeLinear"]
    activations = [index for index, node in quantizers if node.input[0] in varying]
    choices = [(index, factor) for index in activations for factor in (16, 1 / 16)]
    for index, factor in random.Random(f"{seed} {folder.name}").sample(choices, min(count, len(choices))):
        broken = spoiled(model, index, factor)
        if (loss := noise_db(broken) - before) < LEAST_LOSS_DB:
            continue
        onnx.save(broken, scratch)
        report = call(npuc, "validate", folder / "float.onnx", scratch, "--data", folder / "inputs.npz", "--json")
        first = json.loads(report)["blame"][0]
        tensor = model.graph.node[index].input[0].removesuffix("_QuantizeLinear_Input")
        verdict = "found" if first["tensor"] == tensor else f"MISSED, blamed {first['tensor']}"
        print(f"  {tensor} x {factor:g} loses {loss:.1f} dB: {verdict} ({first['cause']})", flush=True)
        yield first["tensor"] == tensor


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder that bench.models.make wrote")
    parser.add_argument("globs", nargs="*", default=["*"], help="over the models' names")
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    parser.add_argument("--trials", type=int, default=12, help="for each model")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    found: list[bool] = []
    with tempfile.TemporaryDirectory() as scratch:
        for folder in sorted(path.parent for path in options.models.glob("*/inputs.npz")):
            if any(fnmatch(folder.name, glob) for glob in options.globs):
                print(folder.name, flush=True)
                found += trials(options.npuc, folder, options.trials, options.seed, Path(scratch) / "spoiled.onnx")
    print(f"blamed first in {sum(found)} of the {len(found)} trials that lose {LEAST_LOSS_DB} dB or more")
    return 0 if found and sum(found) >= GOAL * len(found) else 1


if __name__ == "__main__":
    sys.exit(main())
