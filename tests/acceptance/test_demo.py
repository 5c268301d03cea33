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
