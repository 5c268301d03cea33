import json
import re
import sys

import pytest

from tests.acceptance.command import ROOT, call, inspect

DEMO = ROOT / "examples" / "denoiser"


@pytest.mark.parametrize("model", ["float.onnx", "16a8w.onnx"])
def test_the_denoiser_is_one_npu_partition_and_removes_noise(npuc, tmp_path, model):
    context, output = tmp_path / "denoiser.npuc", tmp_path / "denoised.npz"
    call(npuc, "compile", DEMO / model, "-o", context)
    call(npuc, "run", context, "--input", DEMO / "noisy.npy", "-o", output)

    assert [partition["device"] for partition in inspect(npuc, context)["partitions"]] == ["npu"]
    before, after = map(float, re.findall(r"([-\d.]+) dB", call(sys.executable, DEMO / "listen.py", output)))
    assert after - before > 11


def test_the_demo_goes_from_float_to_a_validated_context(npuc, tmp_path):
    model, context = tmp_path / "denoiser.onnx", tmp_path / "denoiser.npuc"
    recipe = "--calibration", DEMO / "calibration.npy", "--scheme", "16a8w"
    call(npuc, "quantize", DEMO / "float.onnx", *recipe, "-o", model)
    call(npuc, "compile", model, "-o", context, "--strict")

    def sqnr(quantized):
        report = call(npuc, "validate", DEMO / "float.onnx", quantized, "--data", DEMO / "noisy.npy", "--json")
        return json.loads(report)["outputs"]["denoised"]["sqnr_db"]

    assert sqnr(context) > max(40, sqnr(DEMO / "16a8w.onnx"))
