"""Turns texts or audio into batches: some to calibrate on, and some that are held out for the report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import GenerationMixin

from npuc._data import is_array
from npuc._decoder.arguments import token_ids, waveform
from npuc._decoder.checkpoint import Checkpoint, InFloat32
from npuc._decoder.evaluate import Batch, batch_of
from npuc._drivers.run_decoder import log_mel
from npuc._errors import Error, UsageError

LONGEST_WINDOW = 1024
HELD_OUT_TOKENS = 1024
FIRST_TOKENS = 64
MOST_CLIPS = 10


@dataclass
class Samples:
    windows: list[Batch]
    held_out: list[Batch]
    extremes: list[Batch] = field(default_factory=list)  # Unusual input, for the ranges to cover.
    sampled_tokens: int = 0  # Of the windows' tokens, those that the model wrote.


def items_of(samples: Any, what: str) -> Iterator[tuple[str, Any]]:
    if isinstance(samples, str) or (is_array(samples) and samples.ndim == 1):
        samples = [samples]
    if not isinstance(samples, Iterable) or isinstance(samples, Mapping | bytes):
        raise UsageError(f"{what} are texts, lists of token ids or arrays of audio, not {type(samples).__name__}")
    return ((f"item {index} of {what}", item) for index, item in enumerate(samples))


def joined_tokens(checkpoint: Checkpoint, samples: Any, what: str, most: int) -> list[int]:
    """Short texts are joined, since a late position must be calibrated too."""
    tokenizer = checkpoint.tokenizer
    tokens: list[int] = []
    for name, item in items_of(samples, what):
        if isinstance(item, str):
            if tokenizer is None:
                raise Error(f"{checkpoint.name!r} has no tokenizer, so {what} must be lists of token ids")
            item = tokenizer.encode(("\n\n" if tokens and item else "") + item, add_special_tokens=False)
        tokens += token_ids(item, name, checkpoint.vocabulary)
        if len(tokens) >= most:
            break
    if len(tokens) < 4:
        raise Error(f"{what} have {len(tokens)} tokens; give at least a few sentences")
    return tokens[:most]


def windows_of(tokens: list[int], opening: list[int], length: int) -> list[Batch]:
    step = length - len(opening)
    windows = [opening + tokens[start : start + step] for start in range(0, len(tokens), step)]
    return [batch_of(torch.tensor([window])) for window in windows if len(window) > 1]


def written_by_model(checkpoint: Checkpoint, prompts: torch.Tensor, length: int) -> list[Batch]:
    settings = {"do_sample": True, "temperature": 1.0, "top_k": 200, "top_p": 1.0, "repetition_penalty": 1.0}
    settings |= {"max_new_tokens": length - prompts.shape[1], "min_new_tokens": length - prompts.shape[1]}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        written = checkpoint.model.generate(prompts, attention_mask=torch.ones_like(prompts), **settings)
    return [batch_of(row[None]) for row in written]


def extremes_of(checkpoint: Checkpoint, tokens: list[int], length: int) -> list[Batch]:
    """First tokens from all over the vocabulary, and a chat, whose special tokens plain text lacks."""
    tokenizer = checkpoint.tokenizer
    special = [token for token in tokenizer.all_special_ids if token < checkpoint.vocabulary][:8] if tokenizer else []
    spread = torch.linspace(0, checkpoint.vocabulary - 1, FIRST_TOKENS).long().tolist()
    extremes = [batch_of(torch.tensor(special + spread)[:, None])]
    if tokenizer and tokenizer.chat_template:
        turns = [{"role": role, "content": tokenizer.decode(tokens[:16])} for role in ("user", "assistant", "user")]
        with suppress(Exception):  # A template is a program, and may want other roles or fields.
            chat = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
            ids = token_ids(tokenizer.encode(chat, add_special_tokens=False), "a chat", checkpoint.vocabulary)
            extremes += windows_of(ids, [], length)[:1]
    return extremes


def text_samples(checkpoint: Checkpoint, texts: Any, held_out: Any, context: int, wanted: int) -> Samples:
    """If the texts have fewer than `wanted` tokens, the model writes the rest."""
    length, tokenizer = min(context, LONGEST_WINDOW), checkpoint.tokenizer
    opening = [token for token in tokenizer.encode("a")[:1] if token == tokenizer.bos_token_id] if tokenizer else []
    tokens = joined_tokens(checkpoint, texts, "the samples", 16 * wanted + HELD_OUT_TOKENS)
    if held_out is None:
        kept = len(tokens) - min(HELD_OUT_TOKENS, max(len(tokens) // 4, 2))
        tokens, unseen = tokens[:kept], tokens[kept:]
    else:
        unseen = joined_tokens(checkpoint, held_out, "the held-out samples", 16 * HELD_OUT_TOKENS)

    windows = windows_of(tokens, opening, length)
    count = min(len(windows), -(-wanted // length))
    windows = [windows[index * len(windows) // count] for index in range(count)]
    samples = Samples(windows, windows_of(unseen, opening, context), extremes_of(checkpoint, tokens, length))
    short = min(length, 256)  # Many short windows are sampled faster than a few long ones.
    if (missing := (wanted - len(tokens)) // short) > 0 and short > len(opening) + 1:
        prompts = torch.tensor([[*opening, tokens[index * len(tokens) // missing]] for index in range(missing)])
        samples.windows += written_by_model(checkpoint, prompts, short)
        samples.sampled_tokens = missing * short
    return samples


def transcribed(checkpoint: Checkpoint, features: torch.Tensor, context: int) -> Batch:
    """With the tokens that the float model gives for it, decoded as the driver decodes."""
    model, given = checkpoint.model, checkpoint.audio_settings()
    assert given is not None
    tokens, languages = [given["start"]], list(given["languages"].values())
    with InFloat32():
        encoded = model.get_encoder()(features)
        if languages:
            logits = model(encoder_outputs=encoded, decoder_input_ids=torch.tensor([tokens])).logits
            tokens.append(languages[logits[0, 0, languages].argmax()])
        prompt = torch.tensor([tokens + given["task"]])
        settings = {"suppress_tokens": given["suppressed"], "begin_suppress_tokens": given["suppressed_first"]}
        settings |= {"max_new_tokens": max(context - prompt.shape[1], 1), "do_sample": False, "num_beams": 1}
        tokens = GenerationMixin.generate(model, encoder_outputs=encoded, decoder_input_ids=prompt, **settings)
    return batch_of(tokens[:, :context], features)


def clips_of(samples: Any, what: str, window: int) -> Iterator[NDArray[np.float32]]:
    for name, item in items_of(samples, what):
        audio = waveform(item, name)
        yield from (audio[start : start + window] for start in range(0, len(audio), window))


def audio_samples(checkpoint: Checkpoint, audio: Any, held_out: Any, context: int) -> Samples:
    given, filters = checkpoint.audio_settings(), checkpoint.feature_extractor().mel_filters.T
    assert given is not None

    def batch_for(clip: NDArray[np.float32], length: int = context) -> Batch:
        return transcribed(checkpoint, torch.from_numpy(log_mel(clip, filters, given)), length)

    clips = list(islice(clips_of(audio, "the samples", given["window"]), MOST_CLIPS))
    if not clips:
        raise Error("there are no samples")
    if held_out is None:
        kept = len(clips) - (len(clips) + 2) // 4  # A lone clip cannot be spared.
        clips, unseen = clips[:kept], clips[kept:]
    else:
        unseen = list(islice(clips_of(held_out, "the held-out samples", given["window"]), MOST_CLIPS))
    # Speech that fills the window and silence that does are the two ends of what the encoder meets.
    full = np.resize(np.concatenate(clips), given["window"])
    ends = [full[:1600], *([full] if max(map(len, clips)) < len(full) else [])]
    extremes = [batch_for(clip, min(context, 32)) for clip in ends]
    return Samples(list(map(batch_for, clips)), list(map(batch_for, unseen)), extremes)
