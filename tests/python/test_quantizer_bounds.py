"""Bounds that the quantizer's own rewrites and choices must keep."""

import json

import npuc
import numpy as np

from tests.python.models import parse, random


def test_a_bound_too_large_for_a_fraction_is_not_scaled_past_int32():
    model = parse(
        """(int32[4] n) => (int32[4] y) {
             real = Cast<to=1>(n)  part = Div(real, hop)  bounded = Min(part, most)  whole = Floor(bounded)
             y = Cast<to=6>(whole) }""",
        hop=np.float32(1000),
        most=np.float32(1e7),
    )
    data = [{"n": np.array([500, 1500, 2500, 7500], np.int32) + 1000 * index} for index in range(4)]
    session = npuc.load(npuc.compile(npuc.quantize(model, data, scheme="16a8w")))
    assert session.run(None, data[1])[0].tolist() == [1, 2, 3, 8]


def test_an_input_that_is_huge_above_zero_is_clamped_too():
    model = parse("(float[1,8] x, float[1,8] m) => (float[1,8] y) { s = Add(x, m)  y = Sigmoid(s) }")
    opened = np.array([[0, 0, 0, 0, 1e9, 1e9, -1e9, 0]], np.float32)
    data = [{"x": random(1, 8, seed=seed), "m": np.roll(opened, seed)} for seed in range(8)]
    quantized = npuc.quantize(model, data, scheme="16a8w")
    assert "clamp-mask" in {decision.topic for decision in quantized.decisions}
    assert quantized.sqnr_db > 50


def test_small_partitions_leave_half_of_the_work_on_the_npu():
    layers = range(16)
    body = " ".join(f"m{i} = MatMul(x{i}, w{i})  x{i + 1} = Tanh(m{i})" for i in layers)
    weights = {f"w{i}": random(16, 16, seed=i) / 4 for i in layers}
    model = parse(f"(float[1,16] x0) => (float[1,16] x16) {{ {body} }}", **weights)
    data = [{"x0": random(1, 16, seed=seed)} for seed in range(32)]
    quantized = npuc.quantize(model, data, layers={"to_x*": "cpu"}, target_sqnr=45)
    work = json.loads(quantized.to_json())["multiply_adds"]
    assert 0 < work["cpu"] <= sum(work.values()) / 2
