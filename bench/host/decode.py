"""How near SmolLM2-135M at 16a8w decodes to the rate at which one core can read its weights.

usage: python -m bench.host.decode FILE
FILE keeps the decoder, which takes minutes to make, for later runs. It is a pickle, so name only one of your own.
"""

from __future__ import annotations

import pickle
import sys
from pathlib import Path
from typing import Any

import npuc
import numpy as np

from bench.host.core import least_seconds, peak_rates

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GOAL = 0.7
TOKENS = 8
ROUNDS = 5


def decoder_in(path: Path) -> Any:
    if not path.exists():
        ids = np.random.default_rng(0).integers(100, 49000, 300)  # The time does not depend on the calibration.
        made = npuc.decoder(MODEL, [ids], context=256, prefill=32, target="SM8650", estimate=False, threads=1)
        path.write_bytes(pickle.dumps(made))
    return pickle.loads(path.read_bytes())


def main(file: str) -> int:
    decoder = decoder_in(Path(file))
    weights = decoder.figures.float_bytes // 4  # A byte each.
    prompt = decoder.encode("Once")
    if len(decoder.generate(prompt, 1 + TOKENS)) <= TOKENS:
        sys.exit("the model ended its text early")

    # The difference leaves out the prompt and the making of the cache. The memory's rate drifts, so they take turns.
    runners = {"one": lambda: decoder.generate(prompt, 1), "more": lambda: decoder.generate(prompt, 1 + TOKENS)}
    rounds = [(least_seconds(runners, 1), peak_rates(weights)["read"]) for _ in range(ROUNDS)]
    one, more = (min(seconds[name] for seconds, _ in rounds) for name in runners)
    token, read = (more - one) / TOKENS, max(rate for _, rate in rounds)
    share = weights / token / read
    print(f"{1e3 * token:.2f} ms a token, for {weights / 1e6:.0f} MB of weights: {weights / token / 1e9:.1f} GB/s")
    print(f"The core reads {read / 1e9:.1f} GB/s, so that is {share:.0%} (goal {GOAL:.0%})")
    return 0 if share >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
