"""What `npuc.decoder` returns, and the folder that it writes."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from npuc import _native, _options, _session
from npuc._compile import Compilation
from npuc._decoder.load import SIMULATOR_FOLDER
from npuc._decoder.report import Figures, describe, mebibytes
from npuc._decoder.runnable import Runnable
from npuc._drivers import run_decoder
from npuc._errors import UsageError
from npuc._folder import Manifest, writing_folder
from npuc._options import Arrays, DeviceOptions
from npuc._paths import path_text
from npuc._progress import ProgressLine
from npuc._reports import Report

DRIVERS = ("run_decoder.py", "qnn_session.py", "run_decoder.cpp", "qnn_session.h")
CHECK_SECONDS = 300


@dataclass(frozen=True)
class Example:
    """What the device check runs."""

    tokens: list[int]
    features: NDArray[np.float32] | None


class Recorder:
    """A session that keeps its last inputs."""

    def __init__(self, session: Any) -> None:
        self.session, self.inputs = session, Arrays()

    def run(self, names: Sequence[str], feed: Mapping[str, Any]) -> Any:
        self.inputs = {name: array.copy() for name, array in feed.items()}  # The cache changes in place.
        return self.session.run(names, feed)


def part_of(model: str) -> str:
    return model.split(".")[0]


class DeviceDecoder(Report):
    """A folder that was written, and what the check found of each part."""

    def __init__(self, path: str, device_bytes: int, parts: dict[str, tuple[str, dict[str, Any]]]) -> None:
        self.path = path
        self.device_bytes = device_bytes  # of the files that a device needs
        self._parts = parts

    def __fspath__(self) -> str:
        return self.path

    def to_text(self) -> str:
        size = f"{mebibytes(self.device_bytes)} for the device, which does not need {SIMULATOR_FOLDER}/"
        return "".join(text for text, _ in self._parts.values()) + f"{_native.printable(self.path)}: {size}\n"

    def to_json(self) -> str:
        parts = {name: fields for name, (_, fields) in self._parts.items()}
        return json.dumps({"path": self.path, "device_bytes": self.device_bytes, "parts": parts}, indent=2) + "\n"


class Decoder(Runnable):
    """A quantized language model or Whisper model with a KV cache, which runs on the host, and its report."""

    figures: Figures

    def __init__(
        self,
        manifest: Manifest,
        files: dict[str, bytes],
        compilations: dict[str, Compilation],
        example: Example,
        threads: int | None,
    ) -> None:
        super().__init__(manifest)
        self.compilations = compilations  # by part; a decoder's part has a graph for prefill and one for decode
        self._files, self._example, self._threads = files, example, threads
        self._sessions: dict[str, _session.Session] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_sessions": {}}

    def _read(self, name: str) -> NDArray[np.uint8]:
        return np.frombuffer(self._files[name], np.uint8)

    def _open(self, name: str) -> _session.Session:
        if (part := part_of(name)) not in self._sessions:
            options: Any = {"threads": self._threads}
            self._sessions[part] = _session.load(self.compilations[part], **options)
        return self._sessions[part]

    def to_text(self, verbose: bool = False) -> str:
        """With `verbose`, also the layers that got more bits, and what compiling did to each part."""
        text = describe(self._manifest, self.figures)
        if verbose:
            text += "".join(f"More bits: {_native.printable(name)}\n" for name in self.figures.widened)
            text += "".join(f"\n{name}:\n{each.to_text()}" for name, each in self.compilations.items())
        return text

    def to_json(self) -> str:
        fields = {key: self._manifest[key] for key in ("model", "target", "scheme", "context", "prefill")}
        return json.dumps({**fields, **asdict(self.figures), "parts": list(self.compilations)}, indent=2) + "\n"

    def _check_data(self) -> dict[str, list[Arrays]]:
        """Prefill with the first token, whose values are the largest, and decode with the cache at its fullest."""
        driver = run_decoder.Decoder(self._manifest, self._read, lambda name: Recorder(self._open(name)))
        tokens = np.resize(self._example.tokens, self.context).tolist()
        cache = run_decoder.Cache(driver, self._example.features)
        cache.feed(tokens[: self.prefill])
        fed = {name: recorder.inputs for name, recorder in driver.models.items()}
        cache.length = min(cache.length, self.context - 1)
        for _ in cache.pieces(tokens[cache.length : -1]):
            pass
        cache.feed(tokens[-1:])
        data: dict[str, list[Arrays]] = {}
        for name, recorder in driver.models.items():
            data.setdefault(part_of(name), []).append(fed.get(name, recorder.inputs))
        return data

    def save_for_device(
        self, path: _options.Path, check: bool = True, **options: Unpack[DeviceOptions]
    ) -> DeviceDecoder:
        """Writes the folder for the SoC that was the target, once Qualcomm's simulator agrees with the host on it.

        The parts share `check_seconds`. Needs npuc[qnn].
        """
        _native.require_device_tools(self.target)
        seconds = options.pop("check_seconds", None)
        if not isinstance(seconds := CHECK_SECONDS if seconds is None else seconds, int | float):
            raise UsageError(f"check_seconds takes a number, not {seconds!r}")
        options["check_seconds"] = seconds / len(self.compilations)
        faults = options.pop("emit_fault", None)
        parts = {}
        with (
            ProgressLine("writing the decoder", options.get("progress")) as line,
            writing_folder(path, "decoder") as new,
        ):
            data = self._check_data() if check else {}
            (new.path / SIMULATOR_FOLDER).mkdir()
            for done, (name, compilation) in enumerate(self.compilations.items()):
                line.counter("parts")(done, len(self.compilations))
                given: Any = {**options, "emit_fault": faults and Path(faults, name)}
                if name.startswith("decoder"):
                    given["emit_unshared"] = new.path / SIMULATOR_FOLDER
                written = compilation.save_for_device(new.path / f"{name}.onnx", data.get(name), check, **given)
                text = written.to_text() + "".join(f"  {mend}\n" for mend in written.mends)
                fields = json.loads(written.to_json())
                fields["device"]["paths"] = [Path(each).name for each in written.paths]
                parts[name] = text.replace(_native.printable(f"{new.path}/"), ""), fields
            for name, content in self._files.items():
                (new.path / name).write_bytes(content)
            new.add_drivers(*DRIVERS)
            new.manifest.update(self._manifest, figures=asdict(self.figures))
            size = sum(file.stat().st_size for file in new.path.iterdir() if file.is_file())
        return DeviceDecoder(path_text(path), size, parts)
