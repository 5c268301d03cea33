"""Has the real AIMET write encodings in each of its versions, and simulate the model under them.

usage: python -m bench.quantize.aimet DIR
It needs aimet-onnx. DIR gets the model, the files and AIMET's results, which is what tests/calibrate/aimet holds.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import aimet_onnx
import numpy as np
import onnx
from aimet_onnx import quantsim

from bench.npz import save_npz
from tests.acceptance.net import Flavour, Net

BLOCK = 4


def make_model() -> tuple[onnx.ModelProto, Net]:
    """Weights with their output channels on each axis that they can have."""
    net = Net(Flavour(), 0)
    x = net.op("Relu", net.conv(net.input(1, 8, 4, 4), 8, 8, 3, 3, pads=[1] * 4))
    x = net.op("Add", x, net.conv(x, 8, 8, 1, 1))
    x = net.deconv(net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 8, 2, 2, 2)
    x = net.op("MatMul", net.op("Reshape", x, net.ints(1, 2, 9)), net.weight(9, 8, axis=1).name)
    x = net.op("MatMul", net.op("Tanh", x), net.weight(8, 12, axis=1).name)
    return net.model([net.raw_linear(net.op("Flatten", x), 24, 6)]), net


def simulate(model: onnx.ModelProto, kind: str) -> quantsim.QuantizationSimModel:
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    activations = aimet_onnx.int8 if kind == "8a8w" else aimet_onnx.int16
    sim = aimet_onnx.QuantizationSimModel(
        copy, param_type=aimet_onnx.int8, activation_type=activations, config_file="htp_v73"
    )
    products = ("Conv", "MatMul", "Gemm")
    if kind == "lpbq":
        quantsim.set_grouped_blockwise_quantization_for_weights(sim, products, 4, 8, BLOCK, strict=False)
    if kind == "blocks":
        quantsim.set_blockwise_quantization_for_weights(sim, products, 4, True, BLOCK, strict=False)
    return sim


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    model, net = make_model()
    onnx.save(model, folder / "float.onnx")
    samples = net.random(8, 1, 8, 4, 4)
    arrays = {"x0": samples}
    for kind in ("8a8w", "lpbq", "blocks"):
        sim = simulate(model, kind)
        sim.compute_encodings({"x0": sample} for sample in samples)
        arrays[kind] = np.stack([sim.session.run(None, {"x0": sample})[0] for sample in samples])
        for version in ("0.6.1", "1.0.0", "2.0.0") if kind == "8a8w" else ("1.0.0", "2.0.0"):
            path = folder / f"{kind}-{version}.encodings"
            sim.export(str(folder), path.stem, export_model=False, encoding_version=version)
            path.write_text(json.dumps(json.loads(path.read_text()), separators=(",", ":")) + "\n")
    save_npz(folder / "simulated.npz", arrays)


if __name__ == "__main__":
    main()
