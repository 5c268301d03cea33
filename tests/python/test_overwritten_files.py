"""What was loaded stays as it was when its file is written in place, as cp does."""

import npuc
import numpy as np
import onnx

from tests.frontend.workbench import parse

FEEDS = {"x": np.array([1, 500, 999])}


def embedding():
    table = np.random.default_rng(0).standard_normal((1000, 64), np.float32)
    return parse("(int64[3] x) => (float[3,64] y) { y = Gather(t, x) }", t=table), table[FEEDS["x"]]


def test_a_session_outlives_its_context(tmp_path):
    model, rows = embedding()
    npuc.compile(model).save(path := tmp_path / "model.npuc")
    session = npuc.load(path)
    path.write_bytes(b"")
    np.testing.assert_array_equal(session.run(None, FEEDS)[0], rows)


def test_a_compilation_outlives_its_external_data(tmp_path):
    model, rows = embedding()
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    compiled = npuc.compile(tmp_path / "model.onnx")
    (tmp_path / "weights").write_bytes(b"")
    np.testing.assert_array_equal(npuc.load(compiled.to_bytes()).run(None, FEEDS)[0], rows)
