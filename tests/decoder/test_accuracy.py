"""What keeps a real checkpoint's outliers and 4-bit weights from ruining it."""

import npuc
import pytest
import torch
from npuc._decoder import condition, rewrite
from npuc._decoder.evaluate import batch_of, logits_of
from npuc._decoder.quantize import damped
from npuc._decoder.rounding import Feedback, Format, min_pivot_order, round_to_nearest, round_with_feedback
from npuc._decoder.trace import trace

from tests.decoder.tiny import CONTEXT, convert, float_logits, random_ids, tiny_model, tiny_tokenizer, worst_db


def with_a_sink(family):
    """The token 1, at the first position, gets a residual stream 10,000 times the others', as in trained models."""
    model = tiny_model(family)
    table = model.get_input_embeddings().weight
    table[:, 0], table[1, 0] = 0, 8
    if family == "gpt2":
        mlp = model.transformer.h[0].mlp
        mlp.c_fc.weight[:, 0], mlp.c_fc.weight[0, 0], mlp.c_fc.bias[0] = 0, 20, -100
        mlp.c_proj.weight[0, 5] = 2000
    else:
        layer = model.model.layers[0]
        layer.self_attn.o_proj.weight[0] = 0
        for each in (layer.mlp.gate_proj, layer.mlp.up_proj):
            each.weight[0], each.weight[0, 0] = 0, 5
        layer.mlp.down_proj.weight[5, 0] = 100
    return model


def with_huge_key_biases():
    """On the channels that turn slowest, as in Qwen2."""
    model = tiny_model("qwen2")
    for layer in model.model.layers:
        layer.self_attn.k_proj.bias[7::16] = 300
        layer.self_attn.q_proj.bias[7::16] = 30
    return model


def conditioned(model, ids):
    graph = trace(model, CONTEXT, None)
    rewrite.simplify(graph)
    batches = [batch_of(torch.tensor([ids]))]
    condition.condition(graph, condition.survey(graph, batches, lambda: None), CONTEXT)
    return graph, next(logits_of(graph, batches))[0].numpy()


@pytest.mark.parametrize(
    ("make", "added"),
    [
        (lambda: with_a_sink("qwen3"), "first_token_gain"),
        (lambda: with_a_sink("gpt2"), "first_token_gain"),
        (lambda: with_a_sink("qwen2"), "outliers"),
        (with_huge_key_biases, "centred"),
    ],
)
def test_the_rewrites_keep_the_float_result(make, added):
    model, ids = make(), [1, *random_ids(CONTEXT - 1)]
    graph, logits = conditioned(model, ids)
    assert any(added in node.name for node in graph.nodes)
    assert worst_db(float_logits(model, ids), logits) > 60


@pytest.mark.parametrize("family", ["qwen3", "gpt2"])
def test_the_first_token_does_not_take_the_range_of_the_others(family, monkeypatch):
    model, ids = with_a_sink(family), [1, *random_ids(CONTEXT - 1)]

    def reached():
        decoder = convert(model, tokenizer=tiny_tokenizer(), scheme="16a16w")
        return worst_db(float_logits(model, ids), decoder.logits(ids))

    with_gains = reached()
    monkeypatch.setattr(condition.FirstTokenGains, "apply", lambda *_: None)
    assert with_gains > max(25, reached() + 5)


@pytest.mark.parametrize("format", [Format(4), Format(4, 32), Format(8)])
def test_feedback_beats_rounding_to_the_nearest(format):
    torch.manual_seed(0)
    inputs = torch.randn(4096, 192) @ (torch.randn(192, 192) * torch.logspace(0, -1.5, 192)).T
    weight = torch.randn(40, 192)
    rounded = round_with_feedback(weight, [Feedback(damped(inputs.T @ inputs, len(inputs)), format)])
    errors = [(inputs @ (each.real() - weight).T).norm() for each in (rounded, round_to_nearest(weight, format))]
    assert errors[0] < 0.8 * errors[1]
    assert format.least <= rounded.integers.min() and rounded.integers.max() <= format.most
    if format.block:
        multiples = 16 * rounded.scales / rounded.scales.amax(1, keepdim=True)
        assert torch.allclose(multiples, multiples.round(), atol=1e-5)


def test_the_min_pivot_order_is_that_of_plain_elimination():
    torch.manual_seed(0)
    inputs = torch.randn(400, 160) * torch.rand(160).add(0.1)
    hessian = inputs.T @ inputs
    left, expected = hessian.double(), []
    for _ in range(160):
        expected.append(min((i for i in range(160) if i not in expected), key=left.diagonal().tolist().__getitem__))
        left = left - torch.outer(left[expected[-1]], left[expected[-1]]) / left[expected[-1], expected[-1]]
    assert min_pivot_order(hessian, 1).tolist() == expected
    blocks = min_pivot_order(hessian, 32).reshape(5, 32) // 32
    assert sorted(blocks.tolist()) == [[block] * 32 for block in range(5)]


def test_four_bits_are_smaller_and_only_layers_that_matter_keep_eight(converted):
    model = tiny_model("qwen2")
    model.model.layers[1].mlp.down_proj.weight *= 1e-3
    bare, mixed = (convert(model, scheme="16a4w-block", mean_bits=bits) for bits in (4, 5.5))
    assert not bare.figures.widened
    assert mixed.figures.widened and not any("layers.1.mlp" in name for name in mixed.figures.widened)
    assert mixed.figures.kl_divergence < 0.8 * bare.figures.kl_divergence
    assert bare.figures.weight_bytes < mixed.figures.weight_bytes < 0.72 * converted("qwen2")[1].figures.weight_bytes


def test_layers_sets_a_layers_scheme():
    decoder = convert(tiny_model("llama"), scheme="16a4w", mean_bits=4, layers={"*.0.mlp.up*": "16a8w"})
    assert decoder.figures.widened == ["model.layers.0.mlp.up_proj"]


def test_a_wide_rotation_keeps_lengths_and_the_vector_of_ones_and_spreads_a_channel():
    rotate = rewrite.rotator(1280)
    assert torch.allclose(rotate(torch.ones(1280)), torch.ones(1280), atol=1e-4)
    matrix = rotate(torch.eye(1280))
    assert torch.allclose(matrix @ matrix.T, torch.eye(1280), atol=1e-4) and matrix.abs().max() < 0.35


def test_a_rare_later_token_that_is_huge_does_not_take_the_range():
    model, ids, text = with_a_sink("qwen3"), [1, *random_ids(CONTEXT - 1)], random_ids(640, seed=0)

    def reached():
        decoder = convert(model, [text], tokenizer=tiny_tokenizer(), scheme="16a16w")
        return worst_db(float_logits(model, ids), decoder.logits(ids))

    without = reached()
    text[100] = 1
    assert reached() > without - 6


def test_the_host_gets_the_blocks_as_multipliers():
    """Its fast kernels take no other blocks."""
    decoder = convert(tiny_model("qwen2"), scheme="16a4w-block")
    assert '"lpbq"' in npuc.load(decoder.compilations["decoder"]).to_json()
