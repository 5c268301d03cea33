"""Runs the language model or the Whisper model in this folder. It needs numpy, tokenizers and onnxruntime-qnn.

    python run_decoder.py "The capital of France is"
    python run_decoder.py speech.wav    # 16 kHz, 16 bits, one channel

manifest.json lists the models and the KV cache. A step reads the cache, and gives only its new keys and values.
"""

from __future__ import annotations

import json
import platform
import sys
import wave
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ZERO = 32768  # Keys, values and logits are uint16, and this stands for 0.


def log_mel(audio: Array, filters: Array, given: Mapping[str, Any]) -> Array:
    """Whisper's spectrogram, of one window."""
    size = given["fft"]
    padded = np.pad(np.pad(audio, (0, given["window"] - len(audio))), size // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, size)[: -1 : given["hop"]]
    power = np.abs(np.fft.rfft(frames * np.hanning(size + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(filters @ power.T, 1e-10))
    return ((np.maximum(levels, levels.max() - 8) + 4) / 4).astype(np.float32)[None]


class Decoder:
    """`read` gives the bytes of one of the folder's files, and `open_model` something like an InferenceSession."""

    def __init__(
        self, manifest: Mapping[str, Any], read: Callable[[str], Array], open_model: Callable[[str], Any]
    ) -> None:
        self.manifest, self.read, self.open_model = manifest, read, open_model
        self.models: dict[str, Any] = {}
        self.table = read("embedding.bin").reshape(manifest["vocabulary"], -1)
        self.table_scales = read("embedding_scales.bin").view("<f4")
        self.tokenizer = None
        if manifest["has_tokenizer"]:
            from tokenizers import Tokenizer

            self.tokenizer = Tokenizer.from_str(read("tokenizer.json").tobytes().decode())
            self.tokenizer.no_truncation()
            self.tokenizer.no_padding()

    def run(self, part: Mapping[str, Any], entry: str, tensors: dict[str, Array]) -> None:
        if part[entry] not in self.models:
            self.models[part[entry]] = self.open_model(part[entry])
        results = self.models[part[entry]].run(part["outputs"], {name: tensors[name] for name in part["inputs"]})
        tensors.update(zip(part["outputs"], results, strict=True))

    def embed(self, tokens: Array) -> Array:
        rows = self.table[tokens]
        if self.manifest["embedding_bits"] == 4:  # Two to a byte, the first in the low half.
            rows = np.stack([rows << 4, rows], -1).reshape(len(tokens), -1).view(np.int8) >> 4
        return rows.view(np.int8) * self.table_scales[tokens, None]

    def features(self, audio: Array) -> Array:
        given = self.manifest["audio"]
        return log_mel(audio, self.read("mel_filters.bin").view("<f4").reshape(-1, given["fft"] // 2 + 1), given)

    def complete(self, prompt: Sequence[int], most: int, temperature: float = 0, seed: int | None = None) -> list[int]:
        """The tokens that follow, up to an end token or the end of the context."""
        random = np.random.default_rng(seed)

        def choose(logits: Array, count: int) -> int:
            return int((logits + temperature * random.gumbel(size=len(logits)) if temperature else logits).argmax())

        return list(Cache(self).continuation(prompt, most, choose))

    def transcribe(self, audio: Array, most: int, language: str | None = None) -> list[int]:
        """Greedily, one window after another."""
        given = self.manifest["audio"]
        tokens: list[int] = []

        def choose(logits: Array, count: int) -> int:
            logits[given["suppressed"] + ([] if count else given["suppressed_first"])] = -np.inf
            return int(logits.argmax())

        for start in range(0, len(audio), given["window"]):
            cache = Cache(self, self.features(audio[start : start + given["window"]]))
            prompt = [given["start"], *given["task"]]
            if language:
                prompt.insert(1, given["languages"][language])
            elif languages := list(given["languages"].values()):
                prompt[0] = languages[cache.feed(prompt[:1])[0, languages].argmax()]
            tokens += cache.continuation(prompt, most, choose)
        return tokens


class Cache:
    """The KV cache of one sequence of tokens."""

    def __init__(self, decoder: Decoder, features: Array | None = None) -> None:
        self.decoder, self.length = decoder, 0
        self.context, self.prefill = decoder.manifest["context"], decoder.manifest["prefill"]
        self.tensors = {name: np.full(shape, ZERO, np.uint16) for name, shape in decoder.manifest["cache"].items()}
        # 0 hides a slot of the cache, and 65535 shows it. The new tokens come after the slots.
        self.tensors["mask"] = np.repeat(np.array([[[[0, 65535]]]], np.uint16), [self.context, self.prefill], 3)
        if features is not None:
            self.tensors["features"] = features
            for part in decoder.manifest["encoder"]:
                decoder.run(part, "model", self.tensors)

    def step(self, tokens: Sequence[int]) -> Array:
        """One run of prefill, which is padded, or of decode."""
        manifest, tensors, count = self.decoder.manifest, self.tensors, len(tokens)
        size = 1 if count == 1 else self.prefill
        tensors["embeddings"] = self.decoder.embed(np.pad(tokens, (0, size - count), "edge"))[None]
        tensors["positions"] = self.length + np.minimum(np.arange(size, dtype=np.int32), count - 1)[None]
        for part in manifest["decoder"]:
            self.decoder.run(part, "decode" if size == 1 else "prefill", tensors)
        slots = slice(self.length, self.length + count)
        for name in manifest["cache"]:
            new = tensors[f"new_{name}"][0, :count]  # [token, head, width]
            if name.startswith("keys"):
                tensors[name][0, :, :, slots] = new.transpose(1, 2, 0)
            else:
                tensors[name][0, :, slots] = new.transpose(1, 0, 2)
        tensors["mask"][..., slots] = 65535
        self.length += count
        return tensors["logits"][0, :count]

    def pieces(self, tokens: Sequence[int]) -> Iterator[Array]:
        if self.length + len(tokens) > self.context:
            raise ValueError(f"{self.length + len(tokens)} tokens do not fit the context length of {self.context}")
        return (self.step(tokens[start : start + self.prefill]) for start in range(0, len(tokens), self.prefill))

    def real(self, logits: Array) -> Array:
        return (logits.astype(np.float32) - ZERO) * np.float32(self.decoder.manifest["logit_scale"])

    def feed(self, tokens: Sequence[int]) -> Array:
        """The logits after each token."""
        return self.real(np.concatenate(list(self.pieces(tokens))))

    def continuation(self, prompt: Sequence[int], most: int, choose: Callable[[Array, int], int]) -> Iterator[int]:
        for count in range(most):
            for logits in self.pieces(prompt):
                last = logits[-1]
            prompt = [choose(self.real(last), count)]
            if prompt[0] in self.decoder.manifest["end_tokens"]:
                return
            yield prompt[0]
            if self.length == self.context:
                return


def read_wav(path: str) -> Array:
    with wave.open(path) as file:
        if (file.getframerate(), file.getsampwidth(), file.getnchannels()) != (16000, 2, 1):
            raise ValueError("it must have 16 kHz, 16 bits and one channel")
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / 32768


def main(prompt: str) -> None:
    from qnn_session import open_on_npu

    folder = Path(__file__).parent
    manifest = json.loads((folder / "manifest.json").read_bytes())
    shared = {part[entry] for part in manifest["decoder"] for entry in ("prefill", "decode")}

    def open_model(name: str) -> Any:
        if name in shared and is_simulated():  # The simulator cannot load a binary that models share.
            return open_on_npu(str(folder / "simulator" / name))
        return open_on_npu(str(folder / name), shares_weights=name in shared)

    decoder = Decoder(manifest, lambda name: np.memmap(folder / name, np.uint8, "r"), open_model)
    tokenizer = decoder.tokenizer
    if manifest["audio"]:
        tokens = decoder.transcribe(read_wav(prompt), manifest["context"])
    else:
        tokens = decoder.complete(tokenizer.encode(prompt).ids if tokenizer else list(map(int, prompt.split())), 64)
    print(tokenizer.decode(tokens) if tokenizer else " ".join(map(str, tokens)))


def is_simulated() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
