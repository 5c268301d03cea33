"""`npuc run` on data as people have it, and what it leaves when it cannot finish."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.validate.models import command, make_model, node, random

X = random(3, 1, 2, 4, 5).astype(np.float16).astype(np.float32)  # Exact in every float type.
IDS = np.arange(15).reshape(3, 1, 5) * 100


@pytest.fixture(scope="module")
def contexts(npuc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("contexts")
    name = "../a/b:c 'd' \"e\" <f> \x1b[31m é"
    models = {
        "one": make_model([node("Neg", ["x"], "y")], {"x": X[0]}, ["y"]),
        "two": make_model(
            [node("Cast", ["ids"], "real", to=1), node("Sub", ["real", "x"], "y")], {"x": X[0], "ids": IDS[0]}, ["y"]
        ),
        "sum": make_model([node("Add", ["x", "h"], "h_out")], {"x": X[0], "h": X[0]}, ["h_out"]),
        "wide": make_model([node("Neg", ["x"], "y")], {"x": random(1, 1 << 16)}, ["y"]),
        "named": make_model(
            [node("Neg", [name + "x"], name + "t"), node("Abs", [name + "t"], name + "y")],
            {name + "x": X[0]},
            [name + "y"],
        ),
    }
    for key, model in models.items():
        onnx.save(model, folder / f"{key}.onnx")
        assert command(npuc, "compile", folder / f"{key}.onnx", "-o", folder / f"{key}.npuc").status == 0
    return folder, name


@pytest.fixture
def run(npuc, contexts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(model, *inputs, flags=(), output="out.npz", **options):
        given = [word for path in inputs for word in ("--input", path)]
        return command(npuc, "run", contexts[0] / f"{model}.npuc", *given, "-o", output, *flags, **options)

    return call


def result(done, name="y"):
    assert done.status == 0, done.err
    with np.load("out.npz") as arrays:
        return arrays[name]


def refusal(done):
    assert done.status == 1
    assert not os.path.exists("out.npz")
    return done.err


FORMS = {
    "plain": lambda x: x,
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(">f4"),
    "float64": lambda x: x.astype(np.float64),
    "float16": lambda x: x.astype(np.float16),
    "all at once": lambda x: np.asfortranarray(x.astype(">f8")),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("values", [X, X[:, 0], X[0]], ids=["new axis", "first axis", "single"])
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_numpy_files_come_back_stacked_as_they_were(run, form, values, save):
    with open("data", "wb") as file:
        save(file, FORMS[form](values))
    np.testing.assert_array_equal(result(run("one", "data")), -values, strict=True)


def write(path, values):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    if path.endswith(".pb"):
        onnx.save_tensor(numpy_helper.from_array(values), path)
    elif path.endswith(".raw"):
        values.astype(np.float32).tofile(path)
    else:
        np.save(path, values)


@pytest.mark.parametrize("extension", ["npy", "pb", "raw"])
def test_a_folder_is_read_in_natural_order(run, extension):
    for number, values in zip((2, 10, 100), X, strict=True):
        write(f"data/s{number}.{extension}", values)
    write(f"data/.hidden.{extension}", X[0])
    np.testing.assert_array_equal(result(run("one", "data")), -X)


@pytest.mark.parametrize(
    ("x", "ids", "inputs"),
    [
        ("d/test_data_set_{}/input_0.pb", "d/test_data_set_{}/input_1.pb", ["d"]),
        ("d/{}/x.npy", "d/{}/ids.npy", ["d"]),
        ("d/x/{}.npy", "d/ids/{}.raw", ["d"]),
        ("a/{}.npy", "b/{}.npy", ["ids=b", "x=a"]),
    ],
)
def test_several_inputs(run, x, ids, inputs):
    for i in range(3):
        write(x.format(i), X[i])
        write(ids.format(i), IDS[i])
    np.testing.assert_array_equal(result(run("two", *inputs)), IDS[:, None, None].astype(np.float32) - X)


LINES = [f"ids:=données 1/i{i}.raw x:=données 1/x{i}.raw" for i in range(3)]
LISTS = {
    "plain": "\n".join(LINES).encode(),
    "windows": ("\ufeff" + "\r\n".join(LINES).replace("/", "\\") + "\r\n").encode(),
    "powershell": "\r\n".join(LINES).encode("utf-16"),
    "comments": ("%y\n# outputs\n\n" + "  # a note\n\n".join(LINES) + "\n\n").encode(),
    "bare": "\n".join(f'"données 1/x{i}.raw"\t"données 1/i{i}.raw"' for i in range(3)).encode(),
}


@pytest.mark.parametrize("form", LISTS)
@pytest.mark.parametrize("base", [".", "lists"])
def test_input_lists(run, tmp_path, form, base):
    for i in range(3):
        write(f"{base}/données 1/x{i}.raw", X[i])
        write(f"{base}/données 1/i{i}.raw", IDS[i])
    (tmp_path / "lists").mkdir(exist_ok=True)
    (tmp_path / "lists" / "input_list.txt").write_bytes(LISTS[form])
    expected = IDS[:, None, None].astype(np.float32) - X
    np.testing.assert_array_equal(result(run("two", "lists/input_list.txt")), expected)


def test_a_raw_file_is_float32_unless_told(run):
    write("x.raw", X[1])
    IDS[1].tofile("ids.raw")
    assert "add --native-raw" in refusal(run("two", "x=x.raw", "ids=ids.raw"))
    np.testing.assert_array_equal(
        result(run("two", "x=x.raw", "ids=ids.raw", flags=["--native-raw"])), IDS[1].astype(np.float32) - X[1]
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X.transpose(0, 1, 3, 4, 2), "ids": IDS}, "channels last"),
        ({"x": X, "ids": IDS[:2]}, "holds 3 samples"),
        ({"x": X, "id": IDS}, "nothing for the input 'ids'"),
        ({"x": X.astype(np.uint8), "ids": IDS}, "is uint8"),
        ({"x": X[:0], "ids": IDS[:0]}, "no samples"),
        ({"x": X.astype(np.float64) * 1e300, "ids": IDS}, "too large for float32"),
        ({"x": X.astype(object), "ids": IDS}, "pickled"),
    ],
)
def test_data_that_does_not_fit_says_why(run, arrays, message):
    np.savez("data.npz", **arrays)
    assert message in refusal(run("two", "data.npz"))


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("data.npz", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        ("list.txt", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        ("data.pt", b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\0", "numpy.savez"),
        ("data.safetensors", b'\x10\0\0\0\0\0\0\0{"x":{}}', "safetensors file"),
        ("model.tflite", b"\x1c\0\0\0TFL3", "a model"),
        ("data.npz", b"<!DOCTYPE html><html>", "web page"),
        ("data.npy", b"", "empty"),
        ("list.txt", b"# nothing\nnone.raw\n", "line 2: there is no file 'none.raw'"),
    ],
)
def test_other_files_are_named_for_what_they_are(run, tmp_path, name, contents, message):
    (tmp_path / name).write_bytes(contents)
    assert message in refusal(run("one", name))


def test_a_damaged_archive_is_refused(run, tmp_path):
    np.savez("data.npz", x=X)
    whole = (tmp_path / "data.npz").read_bytes()
    (tmp_path / "data.npz").write_bytes(whole[:-30])
    assert "cut short" in refusal(run("one", "data.npz"))
    (tmp_path / "data.npz").write_bytes(whole[:300] + bytes([whole[300] ^ 1]) + whole[301:])
    assert "damaged" in refusal(run("one", "data.npz"))


def test_state_starts_at_zero_or_as_the_data_has_it(run):
    np.savez("data.npz", x=X)
    np.testing.assert_array_equal(result(run("sum", "data.npz", flags=["--state", "h_out=h"]), "h_out"), X.cumsum(0))
    np.savez("data.npz", x=X, h=np.ones_like(X[0]))
    np.testing.assert_allclose(
        result(run("sum", "data.npz", flags=["--state", "h_out=h"]), "h_out"), 1 + X.cumsum(0), atol=1e-6
    )


def test_an_input_that_never_varies_gets_a_warning(run):
    np.savez("data.npz", x=X, h=np.zeros_like(X))
    assert "'h' never varies: it is zero" in run("sum", "data.npz").err


def test_hostile_names_stay_text(run, contexts, tmp_path):
    name = contexts[1]
    np.savez("data.npz", **{name + "x": X})
    np.testing.assert_array_equal(
        result(run("named", "data.npz", flags=["--dump-tensors", "all.npz"]), name + "y"), abs(X)
    )
    with np.load("all.npz") as arrays:
        np.testing.assert_array_equal(arrays[name + "t"], -X)
    assert sorted(os.listdir(tmp_path)) == ["all.npz", "data.npz", "out.npz"]
    np.savez("data.npz", other=X, more=X)
    assert "\\x1b[31m" in run("named", "data.npz").err


@pytest.mark.parametrize("output", ["data/0.npy", "link.npy", "list.txt"])
def test_an_output_that_is_an_input_is_refused(run, tmp_path, output):
    write("data/0.npy", X[0])
    os.symlink("data/0.npy", "link.npy")
    (tmp_path / "list.txt").write_text("data/0.npy")
    before = (tmp_path / output).read_bytes()
    assert run("one", "list.txt", output=output).status == 2
    assert (tmp_path / output).read_bytes() == before


def many_samples(count):
    np.lib.format.open_memmap("many.npy", "w+", np.float32, (count, 1 << 16)).flush()


@pytest.mark.parametrize("samples", [4, 64], ids=["in memory", "spilled"])
def test_a_full_disk_leaves_the_old_file(run, tmp_path, samples):
    many_samples(samples)
    (tmp_path / "out.npz").write_text("old")
    done = run("wide", "many.npy", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    assert done.status == 1
    assert "cannot write 'out.npz'" in done.err
    assert (tmp_path / "out.npz").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["many.npy", "out.npz"]


def progress_of(process, field, file):
    with open(f"/proc/{process.pid}/{file}") as lines:
        return next((int(line.split()[1]) for line in lines if line.startswith(field)), 0)


def test_a_kill_leaves_the_old_file_and_memory_does_not_grow(npuc, contexts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    many_samples(8000)
    (tmp_path / "out.npz").write_text("old")
    with subprocess.Popen([npuc, "run", contexts[0] / "wide.npuc", "--input", "many.npy", "-o", "out.npz"]) as process:
        while process.poll() is None and progress_of(process, "wchar", "io") < 150 << 20:
            time.sleep(0.002)
        peak_kib = progress_of(process, "VmHWM", "status")
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert peak_kib < 100 << 10
    assert (tmp_path / "out.npz").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["many.npy", "out.npz"]
