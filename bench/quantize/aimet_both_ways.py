"""Exchanges encodings with the real AIMET, in both directions, on the model suite.

usage: python -m bench.quantize.aimet_both_ways DIR [MODEL ...]

It needs aimet-onnx. DIR is what bench.models makes. For each model and version, npuc reads AIMET's file with no data,
and AIMET loads npuc's, in which the last weighted layer is fp16. A figure is the SQNR to the float model of the file's
maker, and then of its reader. Exits with 1 if either refuses a file.
"""

from __future__ import annotations

import argparse
import logging
import subprocess
import sys
import tempfile
from pathlib import Path

import aimet_onnx
import numpy as np
import onnx
from aimet_onnx import quantsim

from bench.npz import save_npz
from tests.acceptance.command import DEFAULT_NPUC
from tests.acceptance.net import Arrays, evaluate

VERSIONS = "1.0.0", "2.0.0"


def simulation(path: Path) -> quantsim.QuantizationSimModel:
    return aimet_onnx.QuantizationSimModel(
        onnx.load(path), param_type=aimet_onnx.int8, activation_type=aimet_onnx.int16, config_file="htp_v73"
    )


def unshare_weights(graph: onnx.GraphProto) -> None:
    """PyTorch exports equal biases as an Identity of one, for which AIMET cannot write version 2.0.0."""
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "Identity" and node.input[0] in weights]:
        copy = graph.initializer.add()
        copy.CopyFrom(weights[node.input[0]])
        copy.name = node.output[0]
        graph.node.remove(node)


class Exchange:
    def __init__(self, npuc: Path, source: Path, scratch: Path) -> None:
        self.npuc, self.source, self.scratch = npuc, scratch / "float.onnx", scratch
        model = onnx.load(source)
        self.graph = model.graph
        unshare_weights(self.graph)
        onnx.save(model, self.source)
        rng = np.random.default_rng(0)
        self.feeds: Arrays = {
            edge.name: rng.standard_normal([dim.dim_value for dim in edge.type.tensor_type.shape.dim], np.float32)
            for edge in self.graph.input
        }
        self.expected = self.first_output(source)

    def first_output(self, model: Path) -> np.ndarray:
        return evaluate(str(model), self.feeds)[self.graph.output[0].name]

    def sqnr(self, found: np.ndarray) -> str:
        return f"{10 * np.log10(np.sum(self.expected**2) / np.sum((found - self.expected) ** 2)):.1f}"

    def quantize(self, *flags: object) -> str:
        result = self.scratch / "quantized.onnx"
        words = [self.npuc, "quantize", self.source, "-o", result, "--scheme", "16a8w", "--threads", 1, *flags]
        done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        return self.sqnr(self.first_output(result))

    def from_aimet(self, version: str) -> str:
        sim = simulation(self.source)
        sim.compute_encodings([self.feeds])
        sim.export(str(self.scratch), "theirs", export_model=False, encoding_version=version)
        ours = self.quantize("--encodings", self.scratch / "theirs.encodings")
        return f"{self.sqnr(sim.session.run(None, self.feeds)[0])}, {ours} dB"

    def to_aimet(self, version: str) -> str:
        data, path = self.scratch / "data.npz", self.scratch / "ours.encodings"
        save_npz(data, self.feeds)
        layer = [node.name for node in self.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")][-1]
        flags = "--calibration", data, "--rounding", "nearest", "--layer", f"{layer}=fp16"
        ours = self.quantize(*flags, "--emit-encodings", path, "--encodings-version", version)
        sim = simulation(Path(f"{path}.onnx"))
        quantsim.load_encodings_to_sim(sim, str(path), strict=False)
        return f"{ours}, {self.sqnr(sim.session.run(None, self.feeds)[0])} dB"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--npuc", type=Path, default=DEFAULT_NPUC)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    refusals = 0
    for name in args.models or sorted(path.parent.name for path in args.folder.glob("*/float.onnx")):
        with tempfile.TemporaryDirectory() as scratch:
            exchange = Exchange(args.npuc, args.folder / name / "float.onnx", Path(scratch))
            for direction in (exchange.from_aimet, exchange.to_aimet):
                for version in VERSIONS:
                    try:
                        outcome = direction(version)
                    except (RuntimeError, AssertionError, KeyError, ValueError) as error:
                        refusals += 1
                        outcome = "refused: " + " ".join(str(error).split())[:400]
                    print(f"{name:20}{direction.__name__:12}{version:7}{outcome}", flush=True)
    return int(refusals > 0)


if __name__ == "__main__":
    sys.exit(main())
