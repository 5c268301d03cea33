"""What needs Qualcomm's wheel is skipped without it. `scripts/test_extras.sh qnn` installs it."""

from importlib.util import find_spec

import npuc
import onnx
import pytest
from npuc import _device, _native

from tests.python.models import DENOISER, classifier, parse, random

needs_wheel = pytest.mark.skipif(not find_spec("onnxruntime_qnn"), reason="needs npuc[qnn]")


def test_every_soc_among_the_targets_has_its_own_number():
    assert set(_device.SOC_MODELS) == {name for name, _, _ in _native.targets() if not name.startswith("v")}
    assert len(set(_device.SOC_MODELS.values())) == len(_device.SOC_MODELS)


def test_an_arch_is_refused_with_its_socs(tmp_path):
    with pytest.raises(npuc.UsageError, match=r"one SoC, not for v79.*SM8750, SXR2330P$"):
        npuc.compile(classifier(), target="v79").save_for_device(tmp_path / "device.onnx")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("npuc._errors.find_spec", lambda name: None)
    with pytest.raises(npuc.Error, match=r"pip install 'npuc\[qnn\]'"):
        npuc.compile(classifier(), target="SM8650").save_for_device(tmp_path / "device.onnx")
    with pytest.raises(npuc.Error, match=r"pip install 'npuc\[torch\]'"):
        npuc.compile("model.pt2")


def binary_in(path):
    (node,) = onnx.load(path).graph.node
    assert node.op_type == "EPContext"
    return next(attribute.s for attribute in node.attribute if attribute.name == "ep_cache_context")


@needs_wheel
@pytest.mark.parametrize("soc", _device.SOC_MODELS)
def test_each_soc_gets_one_context(tmp_path, soc):
    path = tmp_path / "device.onnx"
    path.write_text("an older file")
    written = npuc.compile(DENOISER / "16a8w.onnx", target=soc).save_for_device(path)
    assert (written.soc, written.contexts, written.cpu_nodes) == (soc, 1, [])
    assert len(binary_in(path)) > 10_000
    graph = onnx.load(path).graph
    assert [port.name for port in (*graph.input, *graph.output)] == ["noisy", "denoised"]
    assert list(tmp_path.iterdir()) == [path]


@needs_wheel
def test_what_npuc_left_on_the_cpu_stays_there(tmp_path):
    model = parse(
        "(float[1,16] x) => (float[1,16] y) { a = MatMul(x, w)  b = Acosh(a)  y = MatMul(b, w) }", w=random(16, 16)
    )
    written = npuc.compile(model, target="SM8650").save_for_device(tmp_path / "device.onnx")
    assert (written.contexts, written.cpu_nodes) == (2, ["to_b"])


@needs_wheel
def test_a_model_with_nothing_for_the_npu_leaves_the_old_file(tmp_path):
    path = tmp_path / "device.onnx"
    path.write_text("an older file")
    model = parse("(float[4] x) => (float[4] y) { y = Acosh(x) }")
    with pytest.raises(npuc.Error, match="Qualcomm's compiler"):
        npuc.compile(model, target="SM8650").save_for_device(path)
    assert path.read_text() == "an older file"
    assert list(tmp_path.iterdir()) == [path]
