"""Data as people really have it gives the result of clean data, or a message with the cause."""

import subprocess

import numpy as np
import pytest

from tests.acceptance.command import run
from tests.frontend.workbench import Workbench, parse


@pytest.fixture
def bench(npuc, tmp_path, seed):
    made = Workbench(npuc, tmp_path, seed)
    made.compile(parse("(float[2,3] x, int64[2] i) => (float[2,3] y, int64[2] j) { y = Neg(x)  j = Abs(i) }"))
    return made


def listed(bench, x, i):
    for row, (reals, integer) in enumerate(zip(x, i, strict=True)):
        reals.tofile(bench.folder / f"x{row}.raw")
        np.save(bench.folder / f"i{row}.npy", [integer])
    (bench.folder / "list.txt").write_text("".join(f"x:=x{row}.raw i:=i{row}.npy\n" for row in range(len(x))))
    return bench.folder / "list.txt"


def refusal(bench, *flags):
    return bench.failure("run", bench.context, "-o", bench.folder / "no.npz", *flags)


def test_a_line_for_each_item_of_a_batch(bench):
    x, i = bench.random(4, 3), np.arange(4)
    results = run(bench.npuc, bench.context, listed(bench, x, i))
    np.testing.assert_array_equal(results["y"].reshape(4, 3), -x)
    np.testing.assert_array_equal(results["j"].ravel(), i)
    assert "3 items are no whole number of batches of 2" in refusal(bench, "--input", listed(bench, x[:3], i[:3]))


def test_an_npz_that_also_holds_file_names(bench):
    x, extras = bench.random(2, 3), {"names": np.array(["a.jpg", "b.jpg"]), "notes": {"rate": 1}}
    np.testing.assert_array_equal(bench.run({"x": x, "i": [0, 1], **extras})["y"], -x)
    assert "array 'i': its elements have the type" in bench.run_refusal({"x": x, "i": extras["names"]})


def test_a_list_from_a_pipe_can_be_read_in_several_passes(bench):
    model = bench.path_of(parse("(float[1,4] x) => (float[1,4] y) { y = MatMul(x, w) }", w=bench.random(4, 4)))
    np.save(bench.folder / "x.npy", bench.random(8, 4))
    command = [bench.npuc, "quantize", model, "--calibration", "/dev/stdin", "-o", bench.folder / "q.onnx"]
    subprocess.run(command, input=f"{bench.folder / 'x.npy'}\n", text=True, check=True)


def test_mistakes_get_the_advice_that_mends_them(bench):
    np.savetxt(bench.folder / "x.csv", bench.random(1, 1000), delimiter=",")
    message = refusal(bench, "--input", bench.folder / "x.csv")
    assert ("numpy.save" in message, len(message) < 500) == (True, True)
    assert "axis 1 has 4 elements in place of 3" in bench.run_refusal({"x": bench.random(2, 4), "i": [0, 1]})
    bench.random(2, 3).tofile(bench.folder / "x.raw")
    np.array([1, 2], np.int32).tofile(bench.folder / "i.raw")
    for flags in ((), ("--native-raw",)):
        assert "int32" in refusal(bench, *(f"--input={name}={bench.folder / name}.raw" for name in "xi"), *flags)
