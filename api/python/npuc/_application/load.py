"""`npuc.load` of an application's folder."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from npuc import _native, _session
from npuc._application.application import Runnable
from npuc._application.cpu import CpuSession
from npuc._carried_files import LoadedFiles, unpack
from npuc._data import to_array
from npuc._errors import Error, UsageError
from npuc._folder import MANIFEST, Manifest, load_folder
from npuc._options import Arrays, SessionOptions

ONE_MODEL = "model.onnx"
SIMULATOR_FOLDER = "simulator"  # Each bucket in a file of its own, since the simulator cannot load a shared binary.


class WholeModel:
    def __init__(self, path: Path, soc: str, max_memory: int) -> None:
        self.simulator = _native.Simulator(str(path), soc, max_memory)

    def run(self, output_names: Sequence[str], feed: Arrays) -> list[Any]:
        results = self.simulator.run({name: to_array(array, name) for name, array in feed.items()}, list(output_names))
        return [results[name] for name in output_names]


class SimulatedApplication(Runnable):
    """An application's folder, whose device files run in Qualcomm's simulator."""

    def __init__(self, folder: Path, manifest: Manifest, options: SessionOptions) -> None:
        super().__init__(manifest)
        self._folder, self._options = folder, options
        self._device_files = {
            name: len(step["models"]) for step in manifest["steps"] for name in step.get("models", [])
        }
        models = [str(folder / name) for name in manifest["files"] if name.endswith((".onnx", ".bin"))]
        self._files = LoadedFiles([str(folder / MANIFEST), *(path for path in models if Path(path).exists())])
        self._unpacked: object = None  # The folder, after unpickling.

    def __reduce__(self) -> tuple[Callable[..., SimulatedApplication], tuple[Any, ...]]:
        return load_carried, (self._files.read(), self._options)

    def _open(self, name: str) -> Any:
        if name not in self._manifest["files"]:
            raise Error(f"{str(self._folder / MANIFEST)!r} is damaged: a step names {name!r}, which it does not list")
        if name == ONE_MODEL:
            return WholeModel(self._folder / name, self.target, self._options.get("max_memory") or 0)
        if name not in self._device_files:
            return CpuSession(str(self._folder / name), self._options.get("threads") or 0)
        folder = self._folder / SIMULATOR_FOLDER if self._device_files[name] > 1 else self._folder
        return _session.load(folder / name, **self._options)


def load_carried(files: dict[str, bytes], options: SessionOptions) -> SimulatedApplication:
    folder, manifest = unpack(files)
    application: SimulatedApplication = load_folder(manifest.parent, options)
    application._unpacked = folder
    return application


def load(folder: Path, manifest: Manifest, options: SessionOptions) -> SimulatedApplication:
    if unknown := [name for name in options if name not in SessionOptions.__annotations__]:
        raise UsageError(
            f"there is no option {unknown[0]!r}; the options are {', '.join(SessionOptions.__annotations__)}"
        )
    try:
        return SimulatedApplication(folder, manifest, options)
    except (KeyError, TypeError, AttributeError) as error:
        raise Error(f"{str(folder / MANIFEST)!r} is damaged: {type(error).__name__}: {error}") from error
