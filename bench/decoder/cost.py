"""The time and memory that npuc.decoder takes at 16a8w on one thread, for SmolLM2-135M and for a seeded 1B Llama.

usage: python -m bench.decoder.cost FOLDER [smollm2] [llama-1b]

The seeded model is saved in FOLDER, which needs 2.5 GB. Each model runs in a process of its own, with no estimate.
"""

import multiprocessing
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import npuc
import numpy as np

MODELS = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "llama-1b": None}


def save_seeded_llama(folder: Path) -> None:
    """With the sizes of Llama 3.2 1B."""
    import torch
    import transformers

    sizes = {"vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=32, num_key_value_heads=8, tie_word_embeddings=True)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    torch.manual_seed(0)
    for weight in model.to_empty(device="cpu").requires_grad_(False).parameters():
        weight.copy_(torch.randn(weight.shape) * 0.02 if weight.dim() > 1 else torch.ones(1))
    model.tie_weights()
    model.save_pretrained(folder)


def measure(model: str) -> tuple[float, float, float]:
    """Millions of weights, processor seconds and the peak in GiB."""
    ids = np.random.default_rng(0).integers(100, 49000, 4096)
    made = npuc.decoder(model, [ids], context=256, prefill=32, target="SM8650", estimate=False, threads=1)
    print(made, flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return made.figures.float_bytes / 4e6, sum(os.times()[:4]), peak


def in_new_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(folder: str, *names: str) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    for name in names or MODELS:
        if MODELS[name] is None and not Path(folder, name).exists():
            in_new_process(save_seeded_llama, Path(folder, name))
        millions, seconds, peak = in_new_process(measure, MODELS[name] or str(Path(folder, name)))
        print(
            f"{name}: {millions:.0f} M weights, {seconds:.0f} s, {seconds / millions:.2f} s a million, {peak:.1f} GiB"
        )


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 1 else sys.exit(__doc__)
