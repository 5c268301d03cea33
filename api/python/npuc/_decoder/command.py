"""`npuc decoder`. api/cli/decoder.cpp has its flags."""

from __future__ import annotations

import json
import wave
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from npuc import _native
from npuc._command import print_result
from npuc._decoder import decoder
from npuc._drivers.run_decoder import read_wav
from npuc._errors import Error
from npuc._folder import try_out_folder

SUFFIXES = (".txt", ".md", ".wav", ".npy")


def read_sample(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".wav":
            return read_wav(str(path))
        return np.load(path) if path.suffix.lower() == ".npy" else path.read_text("utf-8-sig")
    except (OSError, ValueError, EOFError, wave.Error) as error:
        raise Error(f"cannot read {str(path)!r}: {getattr(error, 'strerror', None) or error}") from error


def files_in(paths: list[str]) -> Iterator[Path]:
    for path in map(Path, paths):
        files = sorted(each for each in path.iterdir() if each.suffix.lower() in SUFFIXES) if path.is_dir() else [path]
        if not files or not path.exists():
            raise Error(
                f"{str(path)!r} {'has no file of ' + ', '.join(SUFFIXES) if path.exists() else 'does not exist'}"
            )
        yield from files


def main(request: dict[str, Any]) -> int:
    options, folder = request["options"], request["folder"]
    samples, held_out = list(files_in(request["samples"])), list(files_in(request["held_out"]))
    prompts = [read_sample(Path(each)) if each.lower().endswith(".wav") else each for each in request["prompts"]]
    if folder:
        _native.require_device_tools(options.get("target", "v73"))
        try_out_folder(folder, [*samples, *held_out])
    options["held_out"] = map(read_sample, held_out) if held_out else None
    made = decoder(request["model"], map(read_sample, samples), **options)
    fields, text = json.loads(made.to_json()), made.to_text(request["verbose"])
    fields["generated"] = [made.generate(prompt) for prompt in prompts]
    for prompt, answer in zip(request["prompts"], fields["generated"], strict=True):
        text += f"{_native.printable(prompt)} -> {_native.printable(str(answer))}\n"
    if folder:
        written = made.save_for_device(folder, **request["device"])
        fields["device"], text = json.loads(written.to_json()), text + written.to_text()
    print_result(json.dumps(fields, indent=2) if request["json"] else text)
    return 0
