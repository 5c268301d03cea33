"""The check in Qualcomm's simulator, with no help from the workarounds."""

import json
import subprocess

import npuc
import numpy as np
import onnx
import pytest

from tests.device.models import FAULTS, SOC, gate, integer_mod, sqnr
from tests.python.models import DENOISER, parse, random


def simulated_db(path, compilation, sample):
    return sqnr(npuc.load(compilation).run(None, sample)[0], npuc.load(path).run(None, sample)[0])


@pytest.mark.parametrize("workaround", FAULTS)
def test_a_fault_is_found_and_mended(tmp_path, workaround):
    fault = FAULTS[workaround]()
    compilation = fault.compile(workaround)
    unchecked = compilation.save_for_device(tmp_path / "wrong.onnx", check=False)
    assert simulated_db(unchecked.path, compilation, fault.data[0]) < 20

    written = compilation.save_for_device(tmp_path / "right.onnx", None if fault.scheme else fault.data)
    (mend,) = written.mends
    assert fault.culprit in mend.sources
    assert "to_y" not in mend.sources or fault.culprit == "to_y"
    assert simulated_db(written.path, compilation, fault.data[0]) > 40
    assert simulated_db(written.path, written.compilation, fault.data[-1]) > 40


def test_strict_refuses_the_cpu_and_the_fault_is_written_out(tmp_path):
    fault, path = integer_mod(), tmp_path / "device.onnx"
    path.write_text("an older file")
    with pytest.raises(npuc.Error, match=r"no device file was written.*Mod 'to_m'.*strict=True"):
        fault.compile("integer-mod", strict=True).save_for_device(path, fault.data, emit_fault=tmp_path / "faults")
    assert path.read_text() == "an older file"

    stretch, inputs = tmp_path / "faults/fault-1.onnx", dict(np.load(tmp_path / "faults/fault-1.npz"))
    assert [node.op_type for node in onnx.load(stretch).graph.node] == ["Mod"]
    (right,), (wrong,) = (npuc.load_unchanged(stretch, soc).run(None, inputs) for soc in ("", SOC))
    assert right.tolist() == [[79, 47, 37, 19, 25, 79]] != wrong.tolist()


def test_no_file_is_written_with_nothing_left_for_the_npu(tmp_path):
    """Without a context in the file, Qualcomm's provider would take the op back."""
    model = parse("(int32[1,6] x) => (int32[1,6] y) { y = Mod(x, classes) }", classes=np.int32(80))
    compilation = npuc.compile(model, target=SOC, disabled_passes=["integer-mod"])
    with pytest.raises(npuc.Error, match=r"Mod 'to_y'.*leaves nothing for the NPU"):
        compilation.save_for_device(tmp_path / "device.onnx", [integer_mod().data[0]["x"].astype(np.int32)])
    assert not list(tmp_path.iterdir())


def test_a_quantized_op_that_onnx_runtime_cannot_fuse_runs_in_float(tmp_path):
    model = parse(
        "(float[1,4,8,8] x) => (float[1,4,6,6] y) { c = Conv(x, w)  "
        "p = AveragePool<kernel_shape=[2,2], dilations=[2,2]>(c)  y = Conv(p, w) }",
        w=random(4, 4, 1, 1),
    )
    sample = {"x": random(1, 4, 8, 8)}
    compilation = npuc.compile(npuc.quantize(model, [sample], scheme="8a8w"), target=SOC)
    written = compilation.save_for_device(tmp_path / "device.onnx")
    assert [mend.topic for mend in written.mends] == ["float-on-cpu"]
    assert simulated_db(written.path, compilation, sample) > 30


def test_an_op_of_a_later_opset_can_go_to_the_cpu(tmp_path):
    model = parse(
        "(float[1,16] x) => (float[1,16] y) { a = MatMul(x, w)  s = Mul(a, a)  m = ReduceMean(s, last)  "
        "e = Add(m, epsilon)  r = Sqrt(e)  n = Div(a, r)  y = MatMul(n, w) }",
        w=random(16, 16),
        last=np.array([-1]),
        epsilon=np.float32(1e-3),
    )
    quantized = npuc.quantize(model, [random(1, 16)], scheme="16a8w", layers={"to_[smern]": "cpu"})
    written = npuc.compile(quantized, target=SOC).save_for_device(tmp_path / "device.onnx")
    assert "RMSNormalization" in [node.op_type for node in onnx.load(written.path).graph.node]
    assert written.sqnr_db > 50


def test_ops_that_onnx_runtime_has_no_kernel_for_can_go_to_the_cpu(tmp_path):
    model = parse(
        "(float[1,4,8,8] x) => (float[1,4,8,8] y) { a = Conv(x, w)  h = HardSwish(a)  m = Mish(h)  "
        "g = GroupNormalization<num_groups=2>(m, scale, bias)  c = Conv(g, w)  t = Tanh(c)  y = Conv(t, w) }",
        w=random(4, 4, 1, 1),
        scale=np.float32([1, 2, -1, 0.5]),
        bias=np.float32([0, 1, 2, -3]),
    )
    quantized = npuc.quantize(model, [random(1, 4, 8, 8)], scheme="16a16w", layers={"to_[hmgc]": "cpu"})
    written = npuc.compile(quantized, target=SOC).save_for_device(tmp_path / "device.onnx")
    assert {"to_h", "to_m", "to_g"} <= set(written.cpu_nodes)
    assert not written.mends and written.sqnr_db > 50


def test_the_command_writes_every_file_from_the_mended_compilation(tmp_path, command):
    fault = integer_mod()
    onnx.save(fault.model, tmp_path / "model.onnx")
    np.savez(tmp_path / "data.npz", **fault.data[0])
    words = f"compile model.onnx --target {SOC} --disable-pass integer-mod -o model.npuc --emit-device device.onnx"
    done = subprocess.run(
        [command, *words.split(), "--data", "data.npz", "--json"], cwd=tmp_path, capture_output=True, check=True
    )
    assert json.loads(done.stdout)["device"]["cpu_nodes"] == ["to_m"]
    partitions = json.loads(npuc.load(tmp_path / "model.npuc").to_json())["graphs"][0]["partitions"]
    assert [op["sources"] for part in partitions if part["device"] == "cpu" for op in part["ops"]] == [["to_m"]]


def test_rounding_that_the_network_amplifies_is_no_fault(tmp_path):
    body = " ".join(f"m{i} = MatMul(x{i}, w)  x{i + 1} = Tanh(m{i})" for i in range(16))
    model = parse(f"(float[8,32] x0) => (float[8,32] x16) {{ {body} }}", w=random(32, 32))
    compilation = npuc.compile(npuc.quantize(model, [random(8, 32)], scheme="8a8w"), target=SOC)
    written = compilation.save_for_device(tmp_path / "device.onnx")
    assert written.sqnr_db < 10
    assert (written.mends, written.unchecked) == ([], [])


def test_approximations_that_add_up_are_no_fault(tmp_path):
    body = " ".join(f"s{i} = Sigmoid(x{i})  g{i} = Mul(x{i}, s{i})  x{i + 1} = MatMul(g{i}, w)" for i in range(10))
    model = parse(f"(float[32,64] x0) => (float[32,64] x10) {{ {body} }}", w=random(64, 64) / 4.5)
    written = npuc.compile(model, target=SOC).save_for_device(tmp_path / "device.onnx")
    assert written.mends == []


def test_a_coarse_tanh_does_not_send_a_recurrent_layer_to_the_cpu(tmp_path):
    model = parse("(float[1,64] a, float[1,64] b) => (float[1,64] y) { s = Add(a, b)  y = Tanh(s) }")
    data = [{"a": random(1, 64) / 4, "b": random(1, 64, seed=1) / 12}]
    written = npuc.compile(model, target=SOC).save_for_device(tmp_path / "device.onnx", data)
    assert 30 < written.sqnr_db < 45
    assert written.mends == []


def test_fused_activations_that_spoil_the_file_are_parted(tmp_path):
    model = parse("(float[1,64] a, float[1,64] b) => (float[1,64] y) { s = Add(a, b)  y = Tanh(s) }")
    sample = {"a": random(1, 64) / 200, "b": random(1, 64, seed=1) / 200}
    compilation = npuc.compile(model, target=SOC)
    unchecked = compilation.save_for_device(tmp_path / "fused.onnx", check=False)
    assert simulated_db(unchecked.path, compilation, sample) < 30
    written = compilation.save_for_device(tmp_path / "device.onnx", [sample])
    assert [(mend.topic, mend.sources) for mend in written.mends] == [("fence", ["to_y"])]
    assert simulated_db(written.path, compilation, sample) > 55


def test_what_the_time_does_not_cover_is_named(tmp_path):
    compilation = npuc.compile(DENOISER / "16a8w.onnx", target=SOC)
    written = compilation.save_for_device(tmp_path / "device.onnx", check_seconds=1e-6)
    assert "/synthesis/ConvTranspose" in written.unchecked
    assert written.sqnr_db is None
    assert "Unchecked, for want of time" in str(written)


def test_verdicts_are_remembered(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compilation = gate().compile("short-kernels")
    first = compilation.save_for_device(tmp_path / "device.onnx")
    (verdict,) = (tmp_path / "npuc/verdicts").iterdir()
    verdict.write_text("0 123\n")
    assert first.sqnr_db != compilation.save_for_device(tmp_path / "device.onnx").sqnr_db == 123
