import npuc
import numpy as np
import pytest
import transformers
from safetensors.torch import load_file, save_file

from tests.decoder.tiny import CONTEXT, LLAMA, WINDOW, convert, random_audio, random_ids, tiny_model


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": "8a8w"}, "activations need 16 bits"),
        ({"scheme": "16a4w-block", "target": "SM8350"}, "needs v69"),
        ({"target": "SM865"}, "no target 'SM865'"),
        ({"context": 65}, "has 64 positions"),
        ({"prefill": CONTEXT + 1}, "over the context"),
        ({"prefill": 1.5}, "whole number"),
        ({"contex": 8}, "no option 'contex'"),
        ({"mean_bits": 5}, "4-bit weights"),
        ({"layers": {"head": "16a8w"}}, "matches no layer"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(npuc.UsageError, match=message):
        convert(tiny_model("llama"), **options)


@pytest.mark.parametrize(
    ("family", "samples", "message"),
    [
        ("llama", [], "have 0 tokens"),
        ("llama", ["a text"], "no tokenizer"),
        ("llama", [[3, 96]], "item 0 of the samples has the token 96"),
        ("llama", [random_audio()], "token ids"),
        ("whisper", [], "no samples"),
        ("whisper", ["a text"], "not an array of numbers"),
        ("whisper", [np.zeros((2, 100), np.float32)], "one channel"),
        ("whisper", [np.full(100, np.nan)], "NaN"),
    ],
)
def test_wrong_samples(family, samples, message):
    with pytest.raises(npuc.Error, match=message):
        convert(tiny_model(family), samples)


def test_another_architecture_is_refused_by_name(tmp_path):
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(npuc.Error, match=r"type 'bert'.*takes llama"):
        npuc.decoder(tmp_path, ["a text"])
    with pytest.raises(npuc.Error, match="neither a folder nor"):
        npuc.decoder(tmp_path / "none", ["a text"])


def test_a_checkpoint_that_lacks_a_weight_is_refused(tmp_path):
    tiny_model("qwen2").save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["model.norm.weight"]
    save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(npuc.Error, match=r"lacks 1 .*model\.norm\.weight"):
        npuc.decoder(tmp_path, [random_ids(50)])


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (transformers.MistralConfig(**LLAMA, sliding_window=8), "sliding window of 8"),
        (transformers.LlamaConfig(**LLAMA, hidden_act="mish"), r"mish in model\.layers\.0\.mlp"),
    ],
)
def test_what_the_graph_cannot_hold_is_refused(config, message):
    with pytest.raises(npuc.Error, match=message):
        convert(transformers.AutoModelForCausalLM.from_config(config))


def test_a_trace_that_differs_from_the_model_is_refused():
    model = tiny_model("llama")
    model.model.norm.forward = lambda x: x
    with pytest.raises(npuc.Error, match="other logits"):
        convert(model)


def test_wrong_prompts(converted):
    (_, llama), (_, whisper) = converted("llama"), converted("whisper")
    for call, message in [
        (lambda: llama.logits(random_ids(CONTEXT + 1)), "25 tokens do not fit the context length of 24"),
        (lambda: llama.generate("w5 " * CONTEXT), "25 tokens do not fit"),
        (lambda: llama.logits([]), "no token"),
        (lambda: llama.logits([-1]), "the token -1"),
        (lambda: llama.logits([3], random_audio()), "only Whisper"),
        (lambda: llama.generate([3], temperature=-1), "temperature"),
        (lambda: whisper.logits([1]), "need the audio"),
        (lambda: whisper.logits([1], random_audio(WINDOW + 1)), "at most"),
        (lambda: whisper.generate(random_audio(), language="xx"), "it has en, de"),
    ]:
        with pytest.raises(npuc.Error, match=message):
            call()
