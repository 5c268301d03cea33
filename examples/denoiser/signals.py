"""Synthetic audio for the denoiser: melodies of harmonic notes, under hiss."""

from __future__ import annotations

import numpy as np
from listen import SAMPLE_RATE


def melody(rng: np.random.Generator, length: int) -> np.ndarray:
    """Notes of random pitch, timbre and duration, some with vibrato, with rests between them."""
    audio = np.zeros(length)
    start = -int(rng.integers(0, SAMPLE_RATE // 8))
    while start < length:
        time = np.arange(rng.integers(SAMPLE_RATE // 8, SAMPLE_RATE // 2)) / SAMPLE_RATE
        pitch = 110 * 2 ** rng.uniform(0, 3)
        phase = 2 * np.pi * pitch * time + rng.uniform(0, 1.5) * np.sin(2 * np.pi * 5 * time)
        harmonics = [k for k in range(1, 5) if k * pitch < SAMPLE_RATE / 2]
        note = sum(rng.uniform(0.3, 1) / k * np.sin(k * phase + rng.uniform(0, 2 * np.pi)) for k in harmonics)
        envelope = np.minimum(1, 100 * np.minimum(time, time[-1] - time)) * np.exp(-rng.uniform(0, 6) * time)
        first, last = max(start, 0), min(start + len(time), length)
        audio[first:last] += (rng.uniform(0.2, 0.5) * envelope * note)[first - start : last - start]
        start += len(time) + int(rng.integers(0, SAMPLE_RATE // 10))
    return audio


def noisy_and_clean(rng: np.random.Generator, count: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Two float32 arrays of shape [count, 1, length]."""
    clean = np.stack([melody(rng, length) for _ in range(count)])[:, None]
    noisy = clean + rng.uniform(0.05, 0.15, (count, 1, 1)) * rng.standard_normal(clean.shape)
    return noisy.astype(np.float32), clean.astype(np.float32)
