"""Checks the tokens, the audio and the numbers that a caller gives."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npuc._data import to_array
from npuc._errors import Error, UsageError


def whole_number(value: Any, name: str, least: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or value < least:
        raise UsageError(f"{name} takes a whole number of at least {least}, not {value!r}")
    return int(value)


def token_ids(value: Any, what: str, vocabulary: int) -> list[int]:
    """A batch of one counts too, as a tokenizer gives it."""
    ids = to_array(value, what)
    if ids.size and (ids.dtype.kind not in "iu" or ids.shape not in ((ids.size,), (1, ids.size))):
        raise Error(f"{what} must be one sequence of token ids, not {ids.dtype} of shape {list(ids.shape)}")
    if len(unknown := ids[(ids < 0) | (ids >= vocabulary)]):
        raise Error(f"{what} has the token {unknown[0]}, and the vocabulary is 0 to {vocabulary - 1}")
    return ids.reshape(-1).tolist()


def waveform(value: Any, what: str) -> NDArray[np.float32]:
    audio = to_array(value, what)
    if audio.shape not in ((audio.size,), (1, audio.size)) or (audio.dtype.kind != "f" and audio.dtype != np.int16):
        raise Error(f"{what} must be one channel of 16 kHz audio, float or int16, not {audio.dtype}{list(audio.shape)}")
    if not audio.size or not np.isfinite(audio).all():
        raise Error(f"{what} {'holds NaN or infinity' if audio.size else 'is empty'}")
    return (audio.reshape(-1) / (1 if audio.dtype.kind == "f" else 32768)).astype(np.float32)
