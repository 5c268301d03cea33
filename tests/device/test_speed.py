"""The speed passes, by Qualcomm's estimate and in its simulator."""

import json
import subprocess

import npuc
import numpy as np
import onnx
import pytest

from tests.device.models import SOC, Fault, ints, samples, sqnr
from tests.python.models import parse, random

# Stands in for a compiler that fails on what time-into-rows writes.
REFUSE_ROWS = """
import onnxruntime
real = onnxruntime.InferenceSession
def session(model, *others, **keywords):
    if b"/rows" in open(model, "rb").read():
        raise RuntimeError("no rows today")
    return real(model, *others, **keywords)
onnxruntime.InferenceSession = session
"""


def stack(length=1024, dead_channel=False):
    first = random(32, 32, 3) / 10
    first[5] *= 1e-5 if dead_channel else 1
    return parse(
        f"(float[1,32,{length}] x) => (float[1,32,{length}] y) {{ t = Tanh(x)  c = Conv<pads=[1,1]>(t, w1)"
        "  r = Abs(c)  d = Conv<pads=[8,0], dilations=[4]>(r, w2)  y = Add(d, t) }",
        w1=first,
        w2=random(32, 32, 3, seed=1) / 10,
    )


def quantized(length=1024):
    return npuc.quantize(stack(length), samples(1, 32, length)[:1], scheme="16a8w", target=SOC)


def topics(compilation):
    return {decision.topic for decision in compilation.decisions}


def conv_heights(compilation, path):
    compilation.save(onnx=path)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path)).graph
    heights = {
        info.name: [size.dim_value for size in info.type.tensor_type.shape.dim][2:3] for info in graph.value_info
    }
    return [heights[node.output[0]][0] for node in graph.node if node.op_type == "Conv"]


@pytest.mark.parametrize("length", [1024, 3001])
def test_rows_are_right_in_the_simulator_and_take_fewer_cycles(tmp_path, length):
    compilation = npuc.compile(quantized(length), target=SOC, verify=True)
    written = compilation.save_for_device(tmp_path / "device.onnx")
    assert written.mends == []
    assert written.sqnr_db > 60
    found = npuc.estimate(compilation)
    assert found.after.cycles < found.plain.cycles
    assert found.after.uncosted_ops <= found.plain.uncosted_ops


def test_rows_that_are_shorter_than_a_tile_are_right_at_8_bits(tmp_path):
    """A vocoder's first layer. Its overlap comes from two rows, so the Slice before it starts inside a tile."""
    model = parse(
        "(float[1,80,64] x) => (float[1,32,4096] y) { c = Conv<pads=[3,3]>(x, w1)"
        "  u = ConvTranspose<strides=[64]>(c, w2)  y = Conv<pads=[6,6], dilations=[2]>(u, w3) }",
        w1=random(32, 80, 7) / 24,
        w2=random(32, 32, 64) / 6,
        w3=random(32, 32, 7) / 15,
    )
    compilation = npuc.compile(npuc.quantize(model, samples(1, 80, 64)[:1], scheme="8a8w", target=SOC), target=SOC)
    assert {"time-into-rows", "fence-crop"} <= topics(compilation)
    written = compilation.save_for_device(tmp_path / "device.onnx")
    assert written.mends == []
    assert written.sqnr_db > 25


def test_single_heads_are_right_in_the_simulator(tmp_path):
    heads = " ".join(
        f"{name}1 = MatMul(x, w{name})  {name}2 = Reshape({name}1, by_head)  {name} = Transpose<perm={order}>({name}2)"
        for name, order in (("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3]))
    )
    model = parse(
        f"(float[1,256,64] x) => (float[1,256,64] y) {{ {heads}  s = MatMul(q, k)  p = Softmax(s)  o = MatMul(p, v)"
        "  j = Transpose<perm=[0,2,1,3]>(o)  y = Reshape(j, by_token) }",
        by_head=ints(1, 256, 2, 32),
        by_token=ints(1, 256, 64),
        **{f"w{name}": random(64, 64, seed=seed) / 16 for seed, name in enumerate("qkv")},
    )
    mixed = npuc.quantize(model, samples(1, 256, 64)[:1], scheme="8a8w", layers={"to_p": "16a8w"}, target=SOC)
    compilation = npuc.compile(mixed, target=SOC, verify=True)
    assert "split-heads" in topics(compilation)
    assert compilation.save_for_device(tmp_path / "device.onnx").mends == []


def test_the_estimate_says_what_it_is_for(tmp_path, command):
    quantized().save(tmp_path / "model.onnx")
    words = [command, "estimate", tmp_path / "model.onnx", "--target", SOC]
    text = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    assert "not a device's time" in text
    assert f"QCS9100 stands in for {SOC}" in text
    found = json.loads(subprocess.run([*words, "--json"], capture_output=True, check=True).stdout)["estimate"]
    assert found["before"]["cycles"] > found["after"]["cycles"] > 0

    from_bytes = npuc.estimate((tmp_path / "model.onnx").read_bytes(), target="SA8255")
    assert from_bytes.soc == "SA8255"
    assert from_bytes.before.cycles > from_bytes.after.cycles


def test_what_has_no_estimate_is_named():
    model = parse("(float[n,8] x) => (float[n,8] y) { y = Tanh(x) }")
    found = npuc.estimate(model, dims={"n": [1, 4]})
    assert (found.before, found.graphs) == (None, 2)
    assert "shapes" in found.why_no_before
    with pytest.raises(npuc.Error, match="no op of the model runs on the NPU"):
        npuc.estimate(model, dims={"n": 1}, target="SM8350")
    with pytest.raises(npuc.UsageError, match="give the options to compile"):
        npuc.estimate(npuc.compile(model, dims={"n": 1}), target=SOC)


def test_tuning_finds_a_variant_that_the_rules_do_not(tmp_path):
    weight = random(128, 1, 15) / 4
    model = parse(
        "(float[1,128,512] x) => (float[1,128,1] y) {"
        " c = Conv<pads=[7,7], group=128>(x, w)  r = Relu(c)  y = GlobalAveragePool(r) }",
        w=weight,
    )
    source = npuc.quantize(model, samples(1, 128, 512)[:1], scheme="16a8w", target=SOC)
    untuned, tuned = (npuc.compile(source, target=SOC, tune=tune) for tune in (False, True))
    assert "tune" in topics(tuned)
    assert npuc.estimate(tuned).after.cycles < npuc.estimate(untuned).after.cycles
    assert tuned.to_bytes() == untuned.to_bytes()

    written = tuned.save_for_device(tmp_path / "device.onnx")
    assert written.mends == []
    assert conv_heights(written.compilation, tmp_path / "a.onnx") == conv_heights(tuned, tmp_path / "b.onnx")


def test_a_fault_in_what_a_speed_pass_wrote_ships_the_plain_form(tmp_path, monkeypatch):
    compilation = npuc.compile(quantized(), target=SOC, strict=True)
    (tmp_path / "sitecustomize.py").write_text(REFUSE_ROWS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    written = compilation.save_for_device(tmp_path / "device.onnx")
    (mend,) = written.mends
    assert mend.topic == "plain-form"
    assert "no rows today" in mend.message
    assert "without time-into-rows" in mend.message
    assert conv_heights(written.compilation, tmp_path / "legal.onnx") == [1, 1]
    assert written.compilation.to_bytes() == compilation.to_bytes()


def test_a_fault_of_the_layer_itself_is_mended_and_the_rows_stay(tmp_path):
    fault = Fault(stack(dead_channel=True), samples(1, 32, 1024)[:1], "to_c")
    compilation = fault.compile("raise-weight-scale")
    written = compilation.save_for_device(tmp_path / "device.onnx")
    (mend,) = written.mends
    assert mend.topic != "plain-form"
    assert fault.culprit in mend.sources
    assert min(conv_heights(written.compilation, tmp_path / "legal.onnx")) > 1
    host = npuc.load(written.compilation)
    assert sqnr(host.run(None, fault.data[0])[0], npuc.load(written.path).run(None, fault.data[0])[0]) > 40
    assert np.shape(host.tensors(fault.data[0])["r"]) == (1, 32, 1024)
