"""No failure costs a file that was there. tests/arrays/test_run.py has the outputs of `run`."""

import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import npuc as package
import numpy as np
import onnx
import pytest

from tests.python.models import DENOISER

WRITERS = {
    "context": "compile float.onnx -o OLD",
    "legal": "compile float.onnx -o /dev/null --emit-onnx OLD",
    "rest": "compile float.onnx --to /Abs_output_0 -o /dev/null --emit-rest OLD",
    "quantized": "quantize float.onnx --calibration noisy.npy -o OLD",
    "encodings": "quantize float.onnx --calibration noisy.npy --emit-encodings OLD",
    "page": "validate float.onnx 16a8w.onnx --data noisy.npy --html OLD",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ("float.onnx", "16a8w.onnx", "noisy.npy"):
        shutil.copy(DENOISER / name, tmp_path)
    (tmp_path / "OLD").write_text("old")
    monkeypatch.chdir(tmp_path)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def call(npuc, line, **options):
    return subprocess.run([npuc, *line.split()], capture_output=True, text=True, check=False, **options)


def room_for(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("line", WRITERS.values(), ids=WRITERS)
def test_a_full_disk(npuc, line):
    before = contents()
    done = call(npuc, line, preexec_fn=room_for(1000))
    assert done.returncode == 1
    assert "cannot write 'OLD" in done.stderr
    assert contents() == before


def test_a_second_output_that_fails_leaves_the_first(npuc):
    before = contents()
    assert call(npuc, "compile float.onnx -o OLD --emit-onnx /dev/full").returncode == 1
    assert contents() == before


def test_a_kill_in_the_middle_of_a_write():
    """The command ignores the signal of a file that grows too large. Here it ends the process at once."""
    script = """import npuc, resource, signal
context = npuc.compile("float.onnx")
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
context.save("OLD")"""
    before = contents()
    environment = {"PYTHONPATH": str(Path(package.__file__).parents[1]), "PYTHONDONTWRITEBYTECODE": "1"}
    assert subprocess.run([sys.executable, "-c", script], env=environment, check=False).returncode == -signal.SIGXFSZ
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        line.replace("OLD", name)
        for line in WRITERS.values()
        for name in ("./float.onnx", "noisy.npy")
        if name[2:] in line
    ],
)
def test_an_output_that_is_an_input(npuc, line):
    before = contents()
    assert call(npuc, line).returncode == 2
    assert contents() == before


def test_what_is_made_from_a_file_does_not_replace_it():
    quantized = package.quantize("float.onnx", "noisy.npy")
    context = package.compile(quantized)
    context.save("model.npuc")
    report = package.validate("float.onnx", "model.npuc", "noisy.npy")
    before = contents()
    for save, path in [(context.save, "float.onnx"), (context.save, "noisy.npy"), (report.save_html, "model.npuc")]:
        with pytest.raises(package.UsageError, match=path):
            save(path)
    assert contents() == before


def test_compiling_over_a_context_that_another_process_runs(npuc):
    feeds = {"noisy": np.load("noisy.npy")}
    assert call(npuc, "compile float.onnx -o model.npuc").returncode == 0
    session = package.load("model.npuc", kernels="reference")  # These read the weights from the mapped file.
    (expected,) = session.run(None, feeds)
    assert call(npuc, "compile 16a8w.onnx -o model.npuc").returncode == 0
    np.testing.assert_array_equal(session.run(None, feeds)[0], expected)
    assert not np.array_equal(package.load("model.npuc").run(None, feeds)[0], expected)


def test_the_weights_of_a_large_output_do_not_replace_the_sources(npuc):
    rows = (1 << 19) + 64
    table = onnx.TensorProto(name="table", data_type=onnx.TensorProto.FLOAT, dims=[rows, 1024])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="rest.onnx.data")
    with open("rest.onnx.data", "wb") as file:  # Sparse, so it takes no room.
        file.write(b"mine")
        file.truncate(rows * 4096)
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 20]> g (int64[4] x) => (float[4,1024] y) '
        "{ rows = Gather(table, x)\n y = Tanh(rows) }"
    )
    model.graph.initializer.append(table)
    Path("large.onnx").write_bytes(model.SerializeToString())

    done = call(npuc, "compile large.onnx --from rows -o OLD --emit-rest rest.onnx")

    assert done.returncode == 2 and "'rest.onnx.data' is also an input" in done.stderr
    with open("rest.onnx.data", "rb") as file:
        assert file.read(4) == b"mine"
    assert Path("OLD").read_text() == "old" and not Path("rest.onnx").exists()
