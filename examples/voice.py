"""Speaks a text with a piper voice, whose flow and vocoder run as they would on the NPU.

    pip install 'npuc[qnn]' huggingface_hub    # and espeak-ng, from the system's packages
    python examples/voice.py "Hello from the NPU." hello.wav [FOLDER]

With FOLDER, it also writes the voice for a Snapdragon 8 Gen 3 there.
"""

import json
import subprocess
import sys
import wave
from pathlib import Path
from typing import Any

import npuc
import numpy as np
from huggingface_hub import hf_hub_download

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
CALIBRATION = [
    "Yes.",
    "Where did you leave the keys?",
    "A thick fog rolled over the harbour, and the fishing boats stayed in.",
    "Measure twice and cut once; good judgement usually comes from bad choices.",
]


def feed_for(text: str, config: dict[str, Any]) -> dict[str, Any]:
    """Piper takes espeak's phonemes, with a blank after each, between a start and an end."""
    command = ["espeak-ng", "-q", "--ipa", "-v", config["espeak"]["voice"], "--stdin"]
    phonemes = " ".join(subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout.split())
    table, scales = config["phoneme_id_map"], config["inference"]
    ids = [number for each in f"^{phonemes}." if each in table for number in table[each] + table["_"]] + table["$"]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([scales["noise_scale"], scales["length_scale"], scales["noise_w"]], np.float32),
    }


def main(text: str, wav: str, folder: str = "") -> None:
    model, settings = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    config = json.loads(Path(settings).read_bytes())

    voice = npuc.delegate(model, [feed_for(sentence, config) for sentence in CALIBRATION], target="SM8650")
    print(voice)
    (audio,) = voice.run(None, feed_for(text, config))

    with wave.open(wav, "wb") as file:
        file.setparams((1, 2, config["audio"]["sample_rate"], 0, "NONE", ""))
        file.writeframes((audio.clip(-1, 1) * 32767).astype("<i2").tobytes())
    if folder:
        print(voice.save_for_device(folder))


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else sys.exit(__doc__)
