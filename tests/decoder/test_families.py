"""Each family on the host, against transformers' own model."""

import json
import pickle

import npuc
import numpy as np
import pytest
import torch

from tests.decoder.tiny import (
    CONFIGS,
    CONTEXT,
    PREFILL,
    WINDOW,
    convert,
    features_of,
    float_logits,
    random_audio,
    random_ids,
    tiny_model,
    tiny_tokenizer,
    worst_db,
)


def audio_for(family):
    return random_audio(5000) if family == "whisper" else None


@pytest.mark.parametrize("family", CONFIGS)
def test_logits_follow_the_float_model_to_the_end_of_the_context(converted, family):
    model, decoder = converted(family)
    ids, audio = random_ids(CONTEXT), audio_for(family)
    assert worst_db(float_logits(model, ids, audio), decoder.logits(ids, audio)) > 22
    assert not decoder.figures.cpu_layers


@pytest.mark.parametrize("family", ["llama", "gpt2", "whisper"])
def test_prefill_and_decode_differ_only_by_rounding(converted, family):
    """The sums over the cache and over the new tokens are rounded apart."""
    _, decoder = converted(family)
    ids, audio = random_ids(CONTEXT), audio_for(family)
    whole = decoder.logits(ids, audio)
    for length in (1, 2, 3, PREFILL, PREFILL + 1, PREFILL + 2, CONTEXT - 1):
        assert worst_db(whole[:length], decoder.logits(ids[:length], audio)) > 50


def test_a_step_reads_the_cache_and_gives_only_the_new_keys_and_values(converted):
    _, decoder = converted("llama")
    (compilation,) = decoder.compilations.values()
    session = npuc.load(compilation)
    inputs, outputs = (
        {each.name: each.shape for each in ports()} for ports in (session.get_inputs, session.get_outputs)
    )
    assert inputs["keys_1"] == [1, 2, 16, CONTEXT]
    assert outputs["new_keys_1"] == outputs["new_values_1"] == [1, None, 2, 16]
    assert not any(CONTEXT in shape for shape in outputs.values())


def test_generate_is_greedy_and_takes_text_or_ids(converted):
    _, decoder = converted("llama")
    prompt = decoder.encode("w5 w6 w7 w8 w9 w10 w11 w12 w13 w14")
    assert prompt == [1, *range(5, 15)]
    new = decoder.generate(prompt, 6)
    assert new == decoder.logits(prompt + new[:-1])[-6:].argmax(1).tolist()
    assert decoder.generate(decoder.decode(prompt), 6) == decoder.decode(new)
    assert len(decoder.generate(prompt)) == CONTEXT - len(prompt) + 1
    sampled = [decoder.generate(prompt, 6, temperature=2, seed=seed) for seed in (1, 1, 2)]
    assert sampled[0] == sampled[1] != sampled[2]


def test_generate_stops_at_an_end_token(converted):
    model, decoder = converted("llama")
    new = decoder.generate([7, 8], 3)
    model = tiny_model("llama")
    model.generation_config.eos_token_id = [2, new[2]]
    assert convert(model, tokenizer=tiny_tokenizer()).generate([7, 8]) == new[: new.index(new[2])]


def test_whisper_decodes_as_the_library_does_window_by_window(converted):
    model, decoder = converted("whisper")
    audio = random_audio(WINDOW + 3000)
    expected = [model.generate(features_of(part), max_new_tokens=5)[0] for part in (audio[:WINDOW], audio[WINDOW:])]
    assert decoder.generate(audio, 5) == decoder.decode(torch.cat(expected))
    german = model.generate(features_of(audio[:WINDOW]), max_new_tokens=5, language="de")[0]
    assert decoder.generate(audio[:WINDOW], 5, language="de") == decoder.decode(german)


@pytest.mark.parametrize("family", ["qwen2", "whisper"])
def test_parts_give_the_bits_of_the_whole(converted, family):
    model, whole = converted(family)
    split = convert(model, tokenizer=tiny_tokenizer(), max_part_bytes=10_000)
    assert len(split.compilations) > len(whole.compilations) + 2
    ids, audio = random_ids(CONTEXT), audio_for(family)
    np.testing.assert_array_equal(split.logits(ids, audio), whole.logits(ids, audio))


def test_the_figures_are_those_of_the_held_out_text():
    model, ids = tiny_model("gpt2"), random_ids(CONTEXT, seed=5)
    decoder = convert(model, held_out=[ids], scheme="16a4w")
    logits = [torch.tensor(each[:-1]) for each in (float_logits(model, ids), decoder.logits(ids))]
    perplexities = [float(torch.nn.functional.cross_entropy(each, torch.tensor(ids[1:])).exp()) for each in logits]
    found = json.loads(decoder.to_json())
    assert [found["float_perplexity"], found["perplexity"]] == pytest.approx(perplexities, 1e-4)
    assert found["top1_agreement"] == pytest.approx(float((logits[0].argmax(1) == logits[1].argmax(1)).float().mean()))
    assert found["held_out_tokens"] == CONTEXT - 1
    assert f"{perplexities[1]:.2f}"[:-1] in repr(decoder)


def test_the_model_writes_what_a_short_text_lacks_and_is_left_as_it_was():
    model, ids = tiny_model("gpt2").train(), random_ids(CONTEXT)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    decoder = convert(model, "w5 w9 w7 w4 w33 w21 w8 w70", tokenizer=tiny_tokenizer())
    assert model.training and model.config._attn_implementation != "npuc"
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert decoder.figures.sampled_tokens > 400
    assert worst_db(float_logits(model.eval(), ids), decoder.logits(ids)) > 22


@pytest.mark.parametrize("family", ["llama", "whisper"])
def test_a_folder_of_16_bit_weights(family, tmp_path):
    model = tiny_model(family).bfloat16()
    model.save_pretrained(tmp_path)
    samples = [random_audio()] if family == "whisper" else [random_ids(640)]
    decoder = npuc.decoder(tmp_path, samples, context=CONTEXT, prefill=PREFILL, calibration_tokens=480, estimate=False)
    ids, audio = random_ids(CONTEXT), audio_for(family)
    assert worst_db(float_logits(model.float(), ids, audio), decoder.logits(ids, audio)) > 22


def test_it_pickles(converted):
    _, decoder = converted("gpt2")
    restored = pickle.loads(pickle.dumps(decoder))
    assert repr(restored) == repr(decoder)
    np.testing.assert_array_equal(restored.logits("w3 w4 w5"), decoder.logits("w3 w4 w5"))
