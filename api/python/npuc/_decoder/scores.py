"""Compares the compiled decoder, run on the host through its cache, with the float model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from npuc._decoder.evaluate import Batch
from npuc._drivers.run_decoder import Cache, Decoder


def score(driver: Decoder, held_out: Sequence[Batch], float_logits: Callable[[Batch], torch.Tensor]) -> dict[str, Any]:
    """For Whisper the tokens are the float model's transcript, after the prompt."""
    audio = driver.manifest["audio"]
    given = 1 + (len(audio["task"]) + bool(audio["languages"]) if audio else 0)
    sums, count = torch.zeros(4, dtype=torch.float64), 0
    for batch in held_out:
        tokens = batch["tokens"][0]
        exact = float_logits(batch)[0]
        cache = Cache(driver, batch["features"].numpy() if audio else None)
        for stored in cache.pieces(tokens[:-1].tolist()):
            positions = torch.arange(cache.length - len(stored), cache.length)
            wanted = positions + 1 >= given
            positions, ours = positions[wanted], torch.from_numpy(cache.real(stored))[wanted].log_softmax(-1)
            theirs, following = exact[positions].log_softmax(-1), tokens[positions + 1, None]
            terms = [theirs.gather(1, following), ours.gather(1, following), ours.argmax(1) == theirs.argmax(1)]
            sums += torch.tensor([float(each.sum()) for each in (*terms, theirs.exp() * (theirs - ours))])
            count += len(positions)
    names = ("float_perplexity", "perplexity", "top1_agreement", "kl_divergence")
    if not count:
        return {"held_out_tokens": 0, **dict.fromkeys(names)}
    exact_mean, mean, agreement, divergence = (sums / count).tolist()
    figures = (math.exp(-exact_mean), math.exp(-mean), agreement, divergence)
    return {"held_out_tokens": count, **dict(zip(names, figures, strict=True))}
