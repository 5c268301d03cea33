"""A file of another kind is named for what it is, wherever it is given."""

import io
import zipfile

import pytest

from tests.frontend.workbench import parse
from tests.python.models import DENOISER

FLOAT, DATA = DENOISER / "float.onnx", DENOISER / "noisy.npy"


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, bytes(40))
    return file.getvalue()


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
MODELS = {
    "model.pt": (zipped("model/data.pkl", "model/data/0"), "a PyTorch file", "torch.onnx.export"),
    "model.tflite": (b"\x1c\0\0\0TFL3" + bytes(40), "a TensorFlow Lite model", "tf2onnx"),
    "model.dlc": (zipped("model", "model.params", "dlc.metadata"), "a Qualcomm DLC", "compile the ONNX model"),
    "model.bin": (
        bytes.fromhex("00000002 00000003 00000000 00000001 98080000") + bytes(40),
        "one of Qualcomm's own context binaries",
        "compile the ONNX model",
    ),
    "pointer.onnx": (POINTER, "a Git LFS pointer", "git lfs pull"),
}


def given(bench, words, name, contents):
    (bench.folder / name).write_bytes(contents)
    paths = {"FILE": bench.folder / name, "OUT": bench.folder / "out"}
    message = bench.failure(*(paths.get(word, word) for word in words))
    assert name in message
    return message


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "words",
    [
        ["compile", "FILE", "-o", "OUT"],
        ["inspect", "FILE"],
        ["run", "FILE", "--input", DATA, "-o", "OUT"],
        ["validate", FLOAT, "FILE", "--data", DATA],
    ],
    ids=lambda words: words[0],
)
def test_in_place_of_a_model(bench, words, name):
    contents, what, advice = MODELS[name]
    message = given(bench, words, name, contents)
    assert what in message
    assert advice in message


@pytest.mark.parametrize("flag", ["--calibration", "--encodings"])
@pytest.mark.parametrize(("name", "advice"), [("pointer.onnx", "git lfs pull"), ("model.bin", "is a model")])
def test_in_place_of_data(bench, flag, name, advice):
    assert advice in given(bench, ["quantize", FLOAT, flag, "FILE", "-o", "OUT"], name, MODELS[name][0])


def test_a_context_for_a_device_inside_an_onnx_file(bench):
    text = '(float[2] x) => (float[2] y) { y = com.microsoft.EPContext<source = "QNN">(x) }'
    assert "compile the ONNX model that it was made from" in bench.refusal(parse(text, domains=["com.microsoft"]))
