"""Small models that other people trained and ship, with samples like those that they get in use.

The files are not ours to commit. Put them in one folder, under these names:

    yunet.onnx         ShiqiYu/libfacedetection.train  onnx/yunet_n_dynamic.onnx
    dtln_1.onnx        breizhn/DTLN                    pretrained_model/model_1.onnx
    basic_pitch.onnx   spotify/basic-pitch             basic_pitch/saved_models/icassp_2022/nmp.onnx
    song.wav           spotify/basic-pitch             tests/resources/vocadito_10.wav
    magika.onnx        google/magika                   assets/models/standard_v3_3/model.onnx
    gtcrn.onnx         Xiaobin-Rong/gtcrn              stream/onnx_models/gtcrn_simple.onnx
    noisy_speech.wav   Xiaobin-Rong/gtcrn              test_wavs/mix.wav
"""

from __future__ import annotations

import sysconfig
import wave
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import skimage
from PIL import Image

from tests.acceptance.net import Arrays

PICTURES = Path(skimage.data.data_dir)


@dataclass
class Job:
    file: str
    output: str  # The one that an application uses.
    unseen: list[Arrays]
    seen: list[Arrays]
    state: dict[str, str] = field(default_factory=dict)


def split(samples: list[Arrays], unseen: int) -> tuple[list[Arrays], list[Arrays]]:
    converted = [
        {name: np.ascontiguousarray(x, np.float32 if x.dtype.kind == "f" else None) for name, x in sample.items()}
        for sample in samples
    ]
    return converted[:unseen], converted[unseen:]


def read_wave(path: Path) -> np.ndarray:
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15


def windows(signal: np.ndarray, length: int, hop: int, most: int) -> np.ndarray:
    starts = range(0, len(signal) - length + 1, hop)[:most]
    return np.stack([signal[start : start + length] for start in starts])


def yunet(folder: Path) -> Job:
    samples = []
    for path in sorted([*PICTURES.glob("*.png"), *PICTURES.glob("*.jpg")]):
        with Image.open(path) as image:
            if image.mode == "RGB":
                bgr = np.moveaxis(np.array(image.resize((160, 160)), np.float32), 2, 0)[None, ::-1]
                samples += [{"input": bgr}, {"input": np.flip(bgr, 3)}]
    return Job("yunet.onnx", "bbox_8", *split(samples, 4))


def dtln(folder: Path) -> Job:
    magnitudes = abs(np.fft.rfft(windows(read_wave(folder / "noisy_speech.wav"), 512, 128, 900)))
    samples = [{"input_2": row.reshape(1, 1, -1), "input_3": np.zeros((1, 2, 128, 2))} for row in magnitudes]
    return Job("dtln_1.onnx", "activation_2", *split(samples, 300), {"tf_op_layer_stack_2": "input_3"})


def basic_pitch(folder: Path) -> Job:
    clips = windows(read_wave(folder / "song.wav")[::2], 43844, 22000, 8)
    samples = [{"serving_default_input_2:0": clip.reshape(1, -1, 1)} for clip in clips]
    return Job("basic_pitch.onnx", "StatefulPartitionedCall:1", *split(samples, 2))


def magika(folder: Path) -> Job:
    library = Path(sysconfig.get_path("stdlib"))
    patterns = {
        library: ("*.py", "idlelib/*.txt", "lib-dynload/*.so", "idlelib/*.def"),
        PICTURES: ("*.png", "*.jpg"),
        folder: ("*.wav", "*.onnx"),
    }
    files = [file for place, globs in patterns.items() for glob in globs for file in sorted(place.glob(glob))[:4]]
    samples = []
    for file in files[::2] + files[1::2]:
        content = np.frombuffer(file.read_bytes().strip(), np.uint8)
        ends, kept = np.full((1, 2048), 256, np.int32), min(len(content), 1024)
        ends[0, :kept], ends[0, 2048 - kept :] = content[:kept], content[len(content) - kept :]
        samples.append({"bytes": ends})
    return Job("magika.onnx", "target_label", *split(samples, 10))


def gtcrn(folder: Path) -> Job:
    window = np.sin(np.pi * np.arange(512) / 512)
    spectra = np.fft.rfft(windows(read_wave(folder / "noisy_speech.wav"), 512, 256, 400) * window)
    shapes = {"conv_cache": (2, 1, 16, 16, 33), "tra_cache": (2, 3, 1, 1, 16), "inter_cache": (2, 1, 33, 16)}
    caches = {name: np.zeros(shape) for name, shape in shapes.items()}
    samples = [{"mix": row.view(np.float64).reshape(1, -1, 1, 2), **caches} for row in spectra]
    return Job("gtcrn.onnx", "enh", *split(samples, 150), {f"{name}_out": name for name in shapes})


JOBS: dict[str, Callable[[Path], Job]] = {make.__name__: make for make in (yunet, dtln, basic_pitch, magika, gtcrn)}
