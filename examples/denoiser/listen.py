"""Prints how much noise a run removed, and writes the audio before and after as WAV files beside its output.

usage: listen.py DENOISED.npz
It needs only Python's standard library, so that the demo installs no packages.
"""

from __future__ import annotations

import math
import sys
import wave
import zipfile
from array import array
from collections.abc import Sequence
from pathlib import Path

FOLDER = Path(__file__).parent
SAMPLE_RATE = 8000


def samples_of(npy: bytes) -> Sequence[float]:
    """The values of a float32 .npy file, whose header ends with its first newline after the length field."""
    return array("f", npy[npy.index(b"\n", 10) + 1 :])


def snr_db(clean: Sequence[float], audio: Sequence[float]) -> float:
    noise = sum((a - c) ** 2 for a, c in zip(audio, clean, strict=True))
    return 10 * math.log10(sum(c**2 for c in clean) / noise)


def write_wav(path: Path, audio: Sequence[float]) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, len(audio), "NONE", ""))
        file.writeframes(array("h", (round(32767 * max(-1, min(1, sample))) for sample in audio)).tobytes())


def main(output: Path) -> None:
    clean, noisy = (samples_of((FOLDER / name).read_bytes()) for name in ("clean.npy", "noisy.npy"))
    with zipfile.ZipFile(output) as arrays:
        denoised = samples_of(arrays.read("denoised.npy"))
    before, after = snr_db(clean, noisy), snr_db(clean, denoised)
    print(f"Signal to noise: {before:.1f} dB before, {after:.1f} dB after.", end=" ")
    print(f"{1 - 10 ** ((before - after) / 10):.0%} of the noise power is gone.")
    for name, audio in (("noisy.wav", noisy), ("denoised.wav", denoised)):
        write_wav(output.with_name(name), audio)
    print(f"Listen: {output.with_name('noisy.wav')}, {output.with_name('denoised.wav')}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
