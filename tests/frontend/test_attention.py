"""Attention against its definition, and ONNX Runtime's attention ops against ONNX Runtime."""

import numpy as np
import pytest

from tests.frontend.workbench import single


def by_definition(q, k, v, visible):
    weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])) * visible
    return {"y0": (weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30) @ v).astype(np.float32)}


def operands(bench, queries, keys):
    return {"q": bench.random(2, 2, queries, 4), "k": bench.random(2, 2, keys, 4), "v": bench.random(2, 2, keys, 4)}


@pytest.mark.parametrize(("before", "after"), [(-1, 0), (1, 0), (1, 2), (0, -1)])
@pytest.mark.parametrize("lengths", [None, [6, 2]])
def test_causality_and_windows_follow_the_last_real_key(bench, before, after, lengths):
    given = operands(bench, 3, 7)
    ends = np.reshape(lengths or [7, 7], (2, 1, 1, 1))
    behind = np.arange(3)[:, None] + (ends - 3 if lengths else 0) - np.arange(7)
    visible = (np.arange(7) < ends) & ((behind <= before) | (before < 0)) & ((-behind <= after) | (after < 0))
    inputs = {**given, "m": None, "pk": None, "pv": None, "n": lengths}
    window = {"is_causal": 1} if after == 0 else {"right_window_size": after}
    model, feeds = single("Attention", inputs, opset=25, fed="qkvn", left_window_size=before, **window)
    bench.matches(model, feeds, expected=by_definition(*given.values(), visible))


@pytest.mark.parametrize("fed", ["qkv", "qkvm"], ids=["constant", "run-time"])
@pytest.mark.parametrize("is_bool", [True, False])
def test_a_row_that_sees_nothing_gives_zeros(bench, fed, is_bool):
    given, unpadded = operands(bench, 4, 4), np.array([[False, True, True, True]] * 4)
    mask = unpadded if is_bool else np.where(unpadded, 0, -np.inf).astype(np.float32)
    model, feeds = single("Attention", {**given, "m": mask}, opset=23, fed=fed, is_causal=1)
    bench.matches(model, feeds, expected=by_definition(*given.values(), unpadded * np.tri(4)))
    assert not bench.ops("cpu")


GROUP_QUERY = {
    "a token": (1, [4, 7], 16, 16, {}),
    "a prompt": (5, [4, 4], 5, 16, {}),
    "a prompt with no cache": (5, [4, 4], 5, None, {}),
    "a later prompt": (3, [8], 9, 16, {"do_rotary": 1}),
    "a cache that grows": (1, [6, 6], 7, 6, {"do_rotary": 1, "rotary_interleaved": 1}),
    "a window": (6, [5], 6, 8, {"local_window_size": 3, "softcap": 2.0, "scale": 0.4}),
    "a smooth softmax": (1, [3], 4, 8, {"smooth_softmax": 1}),
}


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("name", GROUP_QUERY)
def test_group_query_attention(bench, name, is_packed):
    length, last, total, capacity, attributes = GROUP_QUERY[name]
    batch = len(last)
    widths = (128, None, None) if is_packed else (64, 32, 32)
    inputs = {key: width and bench.random(batch, length, width) for key, width in zip("qkv", widths, strict=True)}
    inputs |= {key: capacity and bench.random(batch, 2, capacity, 16) for key in ("past_k", "past_v")}
    inputs |= {"last": np.array(last, np.int32), "total": np.int32(total)}
    if "do_rotary" in attributes:
        inputs |= {"cos": bench.random(16, 8), "sin": bench.random(16, 8)}
    fed = ("q", "k", "v", "past_k", "past_v", "last")
    op = "com.microsoft.GroupQueryAttention"
    bench.matches(*single(op, inputs, 3, fed=fed, num_heads=4, kv_num_heads=2, **attributes))
    assert not bench.ops("cpu")


def test_group_query_attention_with_positions_a_bias_and_sinks(bench):
    inputs = {"q": bench.random(1, 3, 64), "k": bench.random(1, 3, 32), "v": bench.random(1, 3, 32)}
    inputs |= {"past_k": bench.random(1, 2, 8, 16), "past_v": bench.random(1, 2, 8, 16)}
    inputs |= {"last": np.array([5], np.int32), "total": np.int32(6)}
    inputs |= {"cos": bench.random(16, 8), "sin": bench.random(16, 8), "at": [[9, 2, 4]]}
    inputs |= {"bias": bench.random(1, 4, 3, 6), "sink": bench.random(4)}
    fed = ("q", "k", "v", "last", "at")
    op = "com.microsoft.GroupQueryAttention"
    bench.matches(*single(op, inputs, 3, fed=fed, num_heads=4, kv_num_heads=2, do_rotary=1))


@pytest.mark.parametrize("extras", ["", "bias lengths", "padding scores", "past causal", "rows", "heads bias"])
def test_multi_head_attention(bench, extras):
    key_shape = (2, 4, 3, 4) if "heads" in extras else (2, 3, 16)
    masks = {"lengths": [3, 2], "padding": [[1, 1, 0], [0, 1, 1]], "rows": [np.tri(3)] * 2}
    inputs = {
        "q": bench.random(2, 3, 16),
        "k": bench.random(*key_shape),
        "v": bench.random(*key_shape),
        "bias": bench.random(48) if "bias" in extras else None,
        "mask": next((np.array(mask, np.int32) for name, mask in masks.items() if name in extras), None),
        "scores": bench.random(1, 4, 3, 3) if "scores" in extras else None,
        **{key: bench.random(2, 4, 5, 4) if "past" in extras else None for key in ("past_k", "past_v")},
    }
    outputs, attributes = 3 if "past" in extras else 1, {"num_heads": 4, "unidirectional": int("causal" in extras)}
    bench.matches(
        *single("com.microsoft.MultiHeadAttention", inputs, outputs, fed=("q", "k", "v", "mask"), **attributes)
    )
