"""The forms that an application feeds, and what exporters leave at the edges."""

import numpy as np
import pytest

from tests.acceptance.net import evaluate
from tests.frontend.workbench import assert_close, parse


def quantized_conv(bench):
    return parse(
        """(float[1,3,5,6] x) => (float[1,4,3,4] y) {
            xq = QuantizeLinear(x, s, z)  xd = DequantizeLinear(xq, s, z)  wd = DequantizeLinear(w, ws)
            c = Conv(xd, wd)  cq = QuantizeLinear(c, s, z)  y = DequantizeLinear(cq, s, z) }""",
        w=bench.integers(np.int8, 4, 3, 3, 3),
        ws=np.float32(0.002),
        s=np.float32(0.03125),
        z=np.uint8(128),
    )


def test_quantized_channels_last_edges_leave_only_the_conv(bench):
    model, stored = quantized_conv(bench), bench.integers(np.uint8, 1, 5, 6, 3)
    real = np.ascontiguousarray((stored.astype(np.float32) - 128).transpose(0, 3, 1, 2) / 32)
    expected = (evaluate(model, {"x": real})["y"] * 32 + 128).astype(np.uint8).transpose(0, 2, 3, 1)
    bench.matches(model, {"x": stored}, "--quantize-io", "--channels-last", "[xy]", expected={"y": expected}, atol=1)
    assert [op["type"] for op in bench.ops()] == ["Conv2d"]


def test_channels_last_needs_a_name_that_matches(bench):
    assert "matches no input or output" in bench.refusal(quantized_conv(bench), "--channels-last", "z", status=2)


LOOKUP = (
    "(int64[3] ids) => (int64[3] best) { rows = Gather(table, ids)  best = ArgMax <axis = 1, keepdims = 0> (rows) }"
)


def test_int32_edges_need_no_cast(bench):
    model, ids = parse(LOOKUP, table=bench.random(9, 5)), np.int64([8, 0, 3])
    expected = {"best": evaluate(model, {"ids": ids})["best"].astype(np.int32)}
    bench.matches(model, {"ids": ids.astype(np.int32)}, "--int32-io", "--strict", expected=expected)
    assert bench.work() == {"Gather": 1, "Argmax": 1}


def test_an_int64_that_does_not_fit_the_npu_is_an_error(bench):
    text = "(int64[2] x) => (int64[2] y) { y = Add(x, c) }"
    assert "4294967296 does not fit" in bench.refusal(parse(text, c=np.int64(1 << 32)))
    bench.matches(parse(text, c=np.int64(5)), {"x": np.int64([-7, 1 << 30])}, "--strict")
    assert "4294967296" in bench.run_refusal({"x": np.int64([0, 1 << 32])})


def test_a_camera_frame_is_an_encoding(bench):
    model = parse(
        """(uint8[1,6,6,3] frame) => (float[1,4,4,4] y) {
            t = Transpose <perm = [0,3,1,2]> (frame)  f = Cast <to = 1> (t)
            unit = Div(f, full)  centered = Sub(unit, mean)  normal = Div(centered, deviation)
            y = Conv(normal, w) }""",
        full=np.float32(255),
        mean=np.float32([0.485, 0.456, 0.406]).reshape(3, 1, 1),
        deviation=np.float32([0.229, 0.224, 0.225]).reshape(3, 1, 1),
        w=bench.random(4, 3, 3, 3, scale=0.2),
    )
    bench.matches(model, {"frame": bench.integers(np.uint8, 1, 6, 6, 3)}, "--strict")
    assert [op["type"] for op in bench.ops()] == ["Dequantize", "Conv2d", "Transpose"]
    assert not bench.warnings(model)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"z": np.zeros((1, 3, 5, 6), np.float32), "w": np.zeros(1, np.float32)}, "'x'"),
        ({"x": np.zeros((1, 5, 6, 3), np.float32)}, "[1,3,5,6]"),
        ({"x": np.zeros((1, 3, 5, 6), np.int32)}, "float32"),
    ],
)
def test_a_wrong_input_is_refused_with_what_is_needed(bench, feeds, message):
    bench.compile(quantized_conv(bench))
    assert message in bench.run_refusal(feeds)


def test_the_emitted_onnx_compiles_to_the_same_results(bench):
    model = quantized_conv(bench)
    feeds = bench.feeds_for(model)
    bench.compile(model, "--emit-onnx", bench.legal)
    first = bench.run(feeds)
    bench.compile(bench.legal)
    assert_close(bench.run(feeds), first, atol=0, rtol=0)
