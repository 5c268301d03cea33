"""Whatever a name holds, it stays text. tests/validate/test_reports.py has the HTML page."""

import json
import os
import re
import subprocess

import numpy as np
import onnx
import pytest

from tests.frontend.workbench import parse

CONTROL_CODE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
PREFIXES = {
    "paths": "../../a/b:0\\",
    "quotes": "'\"$(touch made) `touch made` ",
    "markup": "</script><b>&amp;{}%s",
    "escapes": "\x1b[31m\x07\r\n\u009b",
    "flag": "--é=*[",
}
NETWORK = """(float[1,2,8] x) => (float[1,2,6] y, int64[3,N] found) {
  t = Conv(x, w) r = Erf(t) y = Abs(r) found = NonZero(y) }"""


@pytest.fixture(params=PREFIXES.values(), ids=PREFIXES)
def prefix(request):
    return request.param


@pytest.fixture
def npuc_here(bench, prefix, monkeypatch):
    """Runs the command in a folder that has the model and its data."""
    model = parse(NETWORK, w=bench.random(2, 2, 3))
    for node in model.graph.node:
        node.name = prefix + node.op_type
        node.input[:], node.output[:] = ([prefix + name for name in names] for names in (node.input, node.output))
    for value in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        value.name = prefix + value.name
    (bench.folder / "a/b").mkdir(parents=True)
    monkeypatch.chdir(bench.folder / "a/b")
    onnx.save(model, "model.onnx")
    np.save("x.npy", bench.random(1, 2, 8))

    def call(line, status=0):
        done = subprocess.run(["bash", "-c", f'"$0" {line}', bench.npuc], capture_output=True, check=False)
        out, err = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == status, err
        assert not CONTROL_CODE.search(out + err)
        assert [path.name for path in bench.folder.iterdir()] == ["a"]
        assert not os.path.exists("made")
        return err if status else out

    return call


@pytest.fixture
def cut(npuc_here):
    """As a shell would get the printed flags."""
    return npuc_here("check model.onnx", status=1).splitlines()[-1]


def test_in_reports_and_dumps(npuc_here, cut, prefix):
    report = json.loads(npuc_here(f"compile model.onnx {cut} -o m.npuc --emit-onnx legal.onnx --dump-ir ir --json"))
    assert [prefix + "Erf"] in [decision["sources"] for decision in report["decisions"]]
    assert [value.name for value in onnx.load("legal.onnx").graph.output] == [prefix + "y"]
    assert all(re.fullmatch(r"[\w.-]+", name) for name in os.listdir("ir"))
    for name in os.listdir("ir"):
        with open(f"ir/{name}", newline="") as file:
            assert not CONTROL_CODE.search(file.read())
    assert prefix + "x" in json.loads(npuc_here("inspect m.npuc --json"))["graphs"][0]["tensors"]
    assert json.loads(npuc_here("bench m.npuc --runs 1 --profile --json"))["profile"]
    for line in (f"check model.onnx {cut} -v", "inspect m.npuc", "bench m.npuc --runs 1 --profile"):
        assert npuc_here(line)

    npuc_here("run m.npuc --input x.npy -o y.npz --dump-tensors all.npz")
    assert list(np.load("y.npz")) == [prefix + "y"]
    assert set(np.load("all.npz")) == {prefix + name for name in "xtry"}


def test_in_encodings(npuc_here, cut, prefix):
    npuc_here(f"quantize model.onnx {cut} --calibration x.npy -o q.onnx --emit-encodings q.json -v")
    with open("q.json") as file:
        assert prefix + "x" in [entry["name"] for entry in json.load(file)["encodings"]]
    assert json.loads(npuc_here("quantize q.json.onnx --encodings q.json -o again.onnx --json"))
    assert npuc_here(f"validate model.onnx q.onnx {cut} --data x.npy -v")
