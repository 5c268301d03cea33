"""`npuc.delegate` on applications that other people trained. Each prints its report, and figures on unseen inputs.

    python -m bench.applications voice [NAME] [--folder DIR]    a voice of rhasspy/piper-voices; it needs espeak-ng
    python -m bench.applications speech WAV [--folder DIR]      facebook/wav2vec2-base-960h, on a minute of speech
    python -m bench.applications detector DIR [--folder DIR]    the detector of bench.models.make_applications

With --folder, the application is also written for the device, and run from there in the simulator.
"""

from __future__ import annotations

import argparse
import json
import os
import tempfile
import time
import wave
from pathlib import Path
from typing import Any

import npuc
import numpy as np

TARGET = "SM8650"
RATE = 16000
TEXTS = {
    "a word": "Hello.",
    "a sentence": "The museum opens at nine, except on public holidays.",
    "a paragraph": (
        "The old lighthouse keeper climbed the stairs every evening at dusk. He trimmed the wick, polished the glass, "
        "and wrote the weather in a heavy book. Ships passed far out in the channel, and none of their crews ever "
        "learned his name. When the lamp was finally made automatic, he kept climbing anyway, just for the view."
    ),
}


def source_session(model: Path | str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model, options)


def compared(expected: Any, found: Any) -> str:
    if expected.shape != found.shape:
        return f"the shape {found.shape}, where the source has {expected.shape}"
    db = 10 * np.log10(np.square(expected, dtype=float).sum() / np.square(expected - found, dtype=float).sum())
    return f"the source's shape {found.shape}, {db:.1f} dB"


def delegated(model: Path | str, samples: Any) -> npuc.Application:
    began = time.process_time()
    application = npuc.delegate(model, samples, target=TARGET, threads=1)
    print(application, f"It took {time.process_time() - began:.0f} s of the processor", sep="\n", flush=True)
    return application


def simulated(application: npuc.Application, folder: str) -> Any:
    print(application.save_for_device(folder), flush=True)
    return npuc.load(folder)


def voice(name: str, folder: str) -> None:
    from huggingface_hub import hf_hub_download

    from examples.voice import CALIBRATION, feed_for

    path = "/".join([name[:2], *name.split("-"), name])
    model, settings = (hf_hub_download("rhasspy/piper-voices", path + end) for end in (".onnx", ".onnx.json"))
    config = json.loads(Path(settings).read_bytes())
    application, source = delegated(model, [feed_for(text, config) for text in CALIBRATION]), source_session(model)
    feeds = {what: feed_for(text, config) | {"scales": np.array([0, 1, 0], np.float32)} for what, text in TEXTS.items()}
    for what, feed in feeds.items():
        print(f"On the host, {what}: {compared(source.run(None, feed)[0], application.run(None, feed)[0])}", flush=True)
    if folder:
        found = simulated(application, folder).run(None, feeds["a word"])[0]
        print(f"In the simulator, a word: {compared(source.run(None, feeds['a word'])[0], found)}")


def read_clip(path: str) -> Any:
    with wave.open(path) as file:
        if (file.getframerate(), file.getsampwidth()) != (RATE, 2):
            raise SystemExit(f"{path} is not 16-bit audio at 16 kHz")
        return np.frombuffer(file.readframes(file.getnframes()), "<i2")[:: file.getnchannels()].astype(np.float32)


def speech(recording: str, folder: str) -> None:
    """The first 20 seconds are tested on, and clips of the rest calibrate."""
    import torch
    from transformers import AutoTokenizer, Wav2Vec2ForCTC

    name = "facebook/wav2vec2-base-960h"
    tokenizer, audio = AutoTokenizer.from_pretrained(name), read_clip(recording)
    if len(audio) < 50 * RATE:
        raise SystemExit(f"{recording} is shorter than 50 seconds")

    def clip(start: int, seconds: int) -> dict[str, Any]:
        part = audio[start * RATE : (start + seconds) * RATE]
        return {"audio": ((part - part.mean()) / part.std())[None]}

    with tempfile.TemporaryDirectory() as scratch:
        model = f"{scratch}/model.onnx"
        module, example = Wav2Vec2ForCTC.from_pretrained(name).eval(), torch.from_numpy(clip(0, 1)["audio"])
        axes = {"audio": {0: "batch", 1: "samples"}}
        torch.onnx.export(module, (example,), model, input_names=["audio"], dynamic_axes=axes, dynamo=False)
        application = delegated(model, [clip(20, 2), clip(22, 3), clip(30, 20), clip(25, 5)])
        source = source_session(model)

    def report(where: str, session: Any, seconds: int) -> None:
        expected, found = (each.run(None, clip(0, seconds))[0] for each in (source, session))
        words = [tokenizer.decode(logits[0].argmax(-1)) for logits in (expected, found)]
        verdict = "the float model's words" if words[0] == words[1] else f"other words than {words[0]!r}"
        print(f"{where}, {seconds} s: {compared(expected, found)}; {verdict}: {words[1]!r}", flush=True)

    for seconds in (2, 20):
        report("On the host", application, seconds)
    if folder:
        report("In the simulator", simulated(application, folder), 2)


def detector(models: Path, folder: str) -> None:
    """The last frame is tested on, and the others calibrate."""
    *frames, last = np.load(models / "detector/data.npz")["frame"]
    model = models / "detector/float.onnx"
    application = delegated(model, [{"frame": frame} for frame in frames])
    boxes, scores, labels = source_session(model).run(None, {"frame": last})
    sessions = {"On the host": application} | ({"In the simulator": simulated(application, folder)} if folder else {})
    for where, session in sessions.items():
        found = session.run(None, {"frame": last})
        is_near = (np.abs(boxes[:, None] - found[0]).max(-1) < 2) & (labels[:, None] == found[2])
        print(
            f"{where}: {is_near.any(1).sum()} of the source's {len(boxes)} boxes; scores: {compared(scores, found[1])}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("application", choices=["voice", "speech", "detector"])
    parser.add_argument("operands", nargs="*")
    parser.add_argument("--folder", default="")
    given = parser.parse_args()
    if given.application == "voice":
        voice(given.operands[0] if given.operands else "en_US-ljspeech-medium", given.folder)
    elif not given.operands:
        parser.error(f"{given.application} needs a path")
    elif given.application == "speech":
        speech(given.operands[0], given.folder)
    else:
        detector(Path(given.operands[0]), given.folder)


if __name__ == "__main__":
    main()
