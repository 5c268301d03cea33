"""`generate` and `logits`, on the host and in the simulator. Both use the driver that ships."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npuc._decoder.arguments import token_ids, waveform, whole_number
from npuc._drivers import run_decoder
from npuc._errors import Error, UsageError, require_extra
from npuc._folder import Manifest
from npuc._reports import Report

DEFAULT_NEW_TOKENS = 64


class Runnable(Report):
    """Any number of threads may call it: each call has a KV cache of its own."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._opened: run_decoder.Decoder | None = None
        self.target: str = manifest["target"]
        self.scheme: str = manifest["scheme"]
        self.context: int = manifest["context"]
        self.prefill: int = manifest["prefill"]
        self.vocabulary: int = manifest["vocabulary"]

    def _read(self, name: str) -> NDArray[np.uint8]:
        raise NotImplementedError

    def _open(self, name: str) -> Any:
        raise NotImplementedError

    @property
    def _driver(self) -> run_decoder.Decoder:
        if self._opened is None:
            if self._manifest["has_tokenizer"]:
                require_extra("transformers", "the tokenizer", "tokenizers")
            self._opened = run_decoder.Decoder(self._manifest, self._read, self._open)
        return self._opened

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": None}

    def _tokenizer(self) -> Any:
        if self._driver.tokenizer is None:
            raise Error("the model has no tokenizer, so it takes token ids and no text")
        return self._driver.tokenizer

    def encode(self, text: str) -> list[int]:
        """The token ids, with any that the tokenizer puts first."""
        if not isinstance(text, str):
            raise UsageError(f"encode takes a str, not {type(text).__name__}")
        return self._tokenizer().encode(text.encode(errors="replace").decode()).ids

    def decode(self, ids: ArrayLike) -> str:
        """The text, without special tokens."""
        return self._tokenizer().decode(token_ids(ids, "ids", self.vocabulary))

    def _fitting_tokens(self, given: Any, what: str) -> list[int]:
        tokens = token_ids(self.encode(given) if isinstance(given, str) else given, what, self.vocabulary)
        if not tokens:
            raise Error(f"there is no token in {what}")
        if len(tokens) > self.context:
            raise Error(
                f"{len(tokens)} tokens do not fit the context length of {self.context}; "
                f"shorten {what}, or make the decoder with a larger context"
            )
        return tokens

    def logits(self, ids: ArrayLike | str, audio: ArrayLike | None = None) -> NDArray[np.float32]:
        """[len(ids), vocabulary]. The last token goes through decode, and those before it through prefill.

        Whisper also needs the audio, of at most one window.
        """
        tokens, settings = self._fitting_tokens(ids, "ids"), self._manifest["audio"]
        if (audio is None) != (settings is None):
            raise UsageError("Whisper's logits need the audio too" if settings else "only Whisper takes audio")
        features = None
        if settings:
            samples = waveform(audio, "the audio")
            if len(samples) > settings["window"]:
                raise Error(f"the audio has {len(samples)} samples, and logits takes at most {settings['window']}")
            features = self._driver.features(samples)
        cache = run_decoder.Cache(self._driver, features)
        return np.concatenate([cache.feed(piece) for piece in (tokens[:-1], tokens[-1:]) if piece])

    def generate(
        self,
        prompt: ArrayLike | str,
        max_new_tokens: int | None = None,
        *,
        temperature: float = 0,
        seed: int | None = None,
        language: str | None = None,
    ) -> Any:
        """The text that follows a text, or the ids that follow ids. For Whisper, the text of 16 kHz audio.

        It stops at an end token, at the end of the context, or after `max_new_tokens`: 64, or for Whisper no limit.
        It is greedy unless there is a `temperature`. Whisper detects the language unless it is given, such as "en".
        """
        settings = self._manifest["audio"]
        most = self.context if settings else DEFAULT_NEW_TOKENS
        most = most if max_new_tokens is None else whole_number(max_new_tokens, "max_new_tokens", 0)
        if not isinstance(temperature, numbers.Real) or not 0 <= temperature < math.inf or (settings and temperature):
            raise UsageError(
                f"temperature takes {'only 0 for Whisper' if settings else '0 or more'}, not {temperature!r}"
            )
        languages = settings["languages"] if settings else {}
        if language is not None and language not in languages:
            raise UsageError(f"the model has no language {language!r}; it has {', '.join(languages) or 'no choice'}")
        if settings:
            tokens = self._driver.transcribe(waveform(prompt, "the audio"), most, language)
            return self.decode(tokens).strip() if self._manifest["has_tokenizer"] else tokens
        seed = seed if seed is None else whole_number(seed, "seed", 0)
        tokens = self._driver.complete(self._fitting_tokens(prompt, "the prompt"), most, temperature, seed)
        return self.decode(tokens) if isinstance(prompt, str) else tokens
