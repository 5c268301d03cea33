import subprocess

import npuc
import numpy as np
import onnx
import pytest
from npuc import _native

from tests.device.models import SOC, sqnr
from tests.python.models import classifier, parse, random, samples

SOCS = {name: arch for name, arch, _, number, _ in _native.targets() if number}


def quantized(target=SOC, **options):
    return npuc.compile(npuc.quantize(classifier(), samples(), scheme="16a8w", target=target), target=target, **options)


def test_an_arch_is_refused_with_its_socs(tmp_path):
    with pytest.raises(npuc.UsageError, match=r"one SoC, not for v79.*SM8750"):
        npuc.compile(classifier(), target="v79").save_for_device(tmp_path / "device.onnx")


def test_a_missing_wheel_is_named(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime_qnn.py").write_text("raise ImportError(name='onnxruntime_qnn')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(npuc.Error, match=r"has no onnxruntime_qnn.*pip install 'npuc\[qnn\]'"):
        quantized().save_for_device(tmp_path / "device.onnx")


@pytest.mark.parametrize("soc", SOCS)
def test_each_soc_gets_one_context_with_its_own_stamp(tmp_path, soc):
    path = tmp_path / "device.onnx"
    path.write_text("an older file")
    written = quantized(soc).save_for_device(path)
    assert (written.soc, written.contexts, written.cpu_nodes, written.mends) == (soc, 1, [], [])
    assert written.sqnr_db > 55
    model = onnx.load(path)
    assert [port.name for port in (*model.graph.input, *model.graph.output)] == ["x", "logits"]
    (stamp,) = (entry.value for entry in model.metadata_props if entry.key.startswith("ep_compatibility_info"))
    assert int(stamp.split(":")[4]) == SOCS[soc] or SOCS[soc] > 81  # The wheel has no stamp for later ones.
    assert list(tmp_path.iterdir()) == [path]


def test_the_same_compilation_gives_the_same_bytes(tmp_path):
    first, second = (quantized().save_for_device(tmp_path / name, check=name == "a") for name in "ab")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (first.samples, second.samples) == (3, 0)


def test_what_npuc_left_on_the_cpu_stays_there(tmp_path):
    model = parse(
        "(float[1,16] x) => (float[1,16] y) { a = MatMul(x, w)  b = Asinh(a)  y = MatMul(b, w) }", w=random(16, 16)
    )
    written = npuc.compile(model, target=SOC).save_for_device(tmp_path / "device.onnx")
    assert (written.contexts, written.cpu_nodes) == (2, ["to_b"])
    assert str(written).startswith(f"{written.path}: 2 HTP contexts for {SOC}; on the CPU: to_b\n")


def test_a_lone_quantize_is_left_to_the_cpu(tmp_path):
    model = parse("(float[1,16] x) => (float[1,16] y) { a = Asinh(x)  y = MatMul(a, w) }", w=random(16, 16))
    compilation = npuc.compile(npuc.quantize(model, samples(), scheme="16a8w"), target=SOC)
    written = compilation.save_for_device(tmp_path / "device.onnx")
    assert (written.contexts, written.mends) == (1, [])


def test_a_model_with_nothing_for_the_npu_leaves_the_old_file(tmp_path):
    path = tmp_path / "device.onnx"
    path.write_text("an older file")
    with pytest.raises(npuc.Error, match="no op of the model runs on the NPU"):
        npuc.compile(parse("(float[4] x) => (float[4] y) { y = Acosh(x) }"), target=SOC).save_for_device(path)
    assert path.read_text() == "an older file"
    assert list(tmp_path.iterdir()) == [path]


def test_no_file_that_was_read_is_replaced(tmp_path):
    onnx.save(classifier(), tmp_path / "m.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    for name in ("calibration.npy", "check.npy"):
        np.save(tmp_path / name, random(4, 16))
    compilation = npuc.compile(npuc.quantize(tmp_path / "m.onnx", tmp_path / "calibration.npy"), target=SOC)
    for path in list(tmp_path.iterdir()):
        with pytest.raises(npuc.UsageError, match="is also an input"):
            compilation.save_for_device(path, tmp_path / "check.npy")


def test_calibration_samples_check_a_model_whose_edges_have_changed(tmp_path):
    written = quantized(quantize_io=True).save_for_device(tmp_path / "device.onnx")
    assert (written.samples, written.mends) == (3, [])
    assert written.sqnr_db > 60


def test_several_shapes_share_one_copy_of_the_weights(tmp_path):
    model = parse('(float["n",512] x) => (float["n",512] y) { y = MatMul(x, w) }', w=random(512, 512))
    written = npuc.compile(model, target=SOC, dims={"n": [1, 2, 4]}).save_for_device(tmp_path / "device.onnx")
    rows = [onnx.load(path).graph.input[0].type.tensor_type.shape.dim[0].dim_value for path in written.paths]
    assert (rows, written.contexts, written.samples) == ([1, 2, 4], 3, 3)
    assert 1 < sum(path.stat().st_size for path in tmp_path.iterdir()) / (2 * 512 * 512) < 1.6


def test_load_run_and_validate_take_a_device_file(tmp_path, command):
    written, data = quantized().save_for_device(tmp_path / "device.onnx"), samples()
    session = npuc.load(written.path)
    assert [(port.name, port.shape) for port in session.get_inputs()] == [("x", [1, 16])]
    (simulated,) = session.run(None, data[0])
    assert sqnr(npuc.load(written.compilation).run(None, data[0])[0], simulated) > 60
    with pytest.raises(npuc.UsageError, match="needs a context"):
        session.tensors(data[0])

    np.savez(tmp_path / "in.npz", **data[0])
    subprocess.run([command, "run", "device.onnx", "--input", "in.npz", "-o", "out.npy"], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "out.npy"), simulated)

    on_host, on_device = (
        npuc.validate(classifier(), each, data, min_sqnr=30) for each in (written.compilation, written)
    )
    assert on_device.passed
    assert on_device.outputs["logits"].sqnr_db == pytest.approx(on_host.outputs["logits"].sqnr_db, abs=0.5)
    assert "hides its layers" in on_device.to_text()


def test_a_device_file_keeps_the_state(tmp_path):
    model = parse("(float[1,4] x, float[1,4] h) => (float[1,4] h_out) { h_out = Add(x, h) }")
    written = npuc.compile(model, target=SOC, state={"h_out": "h"}).save_for_device(tmp_path / "device.onnx")
    stream = npuc.load(written.path).stream()
    assert [stream.run(None, {"x": np.ones((1, 4), np.float32)})[0][0, 0] for _ in range(3)] == pytest.approx(
        [1, 2, 3], 0.01
    )
