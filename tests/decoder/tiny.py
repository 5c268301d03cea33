"""Tiny seeded models of each family, with the features of real checkpoints that a fresh model lacks."""

import npuc
import numpy as np
import tokenizers
import torch
import transformers

VOCABULARY, CONTEXT, PREFILL = 96, 24, 8
SIZES = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
LLAMA = {
    **SIZES,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}
WHISPER = {
    **{
        f"{side}_{key}": value for side in ("encoder", "decoder") for key, value in {"layers": 2, "ffn_dim": 64}.items()
    },
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{"d_model": 32, "num_mel_bins": 16, "max_source_positions": 20, "max_target_positions": 32},
    **{"decoder_start_token_id": 1, "begin_suppress_tokens": [2], "suppress_tokens": [5, 6], **SIZES},
}
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(**LLAMA, tie_word_embeddings=True),
    "mistral": lambda: transformers.MistralConfig(**LLAMA, sliding_window=CONTEXT),
    "qwen2": lambda: transformers.Qwen2Config(**LLAMA),
    "qwen3": lambda: transformers.Qwen3Config(**LLAMA, head_dim=32),
    "gpt2": lambda: transformers.GPT2Config(**SIZES, n_embd=64, n_layer=2, n_head=2, n_positions=64),
    "whisper": lambda: transformers.WhisperConfig(**WHISPER),
}
WINDOW = 2 * WHISPER["max_source_positions"] * 160


def tiny_model(family):
    """Its weights are large enough for attention to matter, and its norms and biases are not ones and zeros."""
    torch.manual_seed(0)
    auto = transformers.AutoModelForSpeechSeq2Seq if family == "whisper" else transformers.AutoModelForCausalLM
    model = auto.from_config(CONFIGS[family]()).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        if parameter.dim() > 1:
            parameter.normal_(0, 0.15)
        else:
            parameter.normal_(0 if name.endswith("bias") else 1, 0.2)
    if family == "whisper":
        languages = {"is_multilingual": True, "lang_to_id": {"<|en|>": 90, "<|de|>": 91}}
        model.generation_config.update(
            **languages, task_to_id={"transcribe": 92}, no_timestamps_token_id=93, allow_custom_entries=True
        )
    return model


def tiny_tokenizer():
    """The words are w3 to w95, and it puts <s> first."""
    words = {word: index for index, word in enumerate(["<unk>", "<s>", "</s>", *(f"w{n}" for n in range(3, 96))])}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    core.post_processor = tokenizers.processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")


def random_ids(count, seed=1):
    return np.random.default_rng(seed).integers(3, VOCABULARY, count).tolist()


def random_audio(count=WINDOW, seed=1):
    random = np.random.default_rng(seed)
    return (np.sin(np.cumsum(random.random(count)) * random.random()) * 0.3).astype(np.float32)


def convert(model, samples=None, **options):
    if samples is None and model.config.model_type == "whisper":
        samples = [random_audio(seed=seed) for seed in range(10, 16)]
    defaults = {"context": CONTEXT, "prefill": PREFILL, "target": "SM8650", "estimate": False, "threads": 1}
    samples = [random_ids(640, seed=0)] if samples is None else samples
    return npuc.decoder(model, samples, **{**defaults, "calibration_tokens": 480, **options})


def features_of(audio):
    extractor = transformers.WhisperFeatureExtractor(feature_size=WHISPER["num_mel_bins"])
    return extractor(audio, sampling_rate=16000, max_length=WINDOW, return_tensors="pt").input_features


def float_logits(model, ids, audio=None):
    ids = torch.tensor([ids])
    return (model(ids) if audio is None else model(features_of(audio), decoder_input_ids=ids)).logits[0].numpy()


def worst_db(expected, found):
    """Of any token."""
    assert expected.shape == found.shape
    return float(10 * np.log10(((expected**2).sum(1) / (((expected - found) ** 2).sum(1) + 1e-30)).min()))
