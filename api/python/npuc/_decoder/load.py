"""`npuc.load` of a decoder's folder."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npuc import _session
from npuc._decoder.report import Figures, describe
from npuc._decoder.runnable import Runnable
from npuc._errors import Error, UsageError
from npuc._folder import MANIFEST, Manifest, digest_of
from npuc._options import SessionOptions

SIMULATOR_FOLDER = "simulator"  # Prefill and decode in a file each, since the simulator cannot load a shared binary.


class SimulatedDecoder(Runnable):
    """A decoder's folder, whose device files run in Qualcomm's simulator. A pickle of it holds only the path."""

    def __init__(self, folder: Path, manifest: Manifest, options: SessionOptions) -> None:
        super().__init__(manifest)
        self._folder, self._options = folder, options
        self._shared = {part[entry] for part in manifest["decoder"] for entry in ("prefill", "decode")}
        self.figures = Figures.from_dict(manifest["figures"])

    def _path(self, name: str) -> Path:
        """Files are opened as they are needed, so each is held to the manifest that was loaded."""
        path = self._folder / name
        if name not in self._manifest["files"] or not path.is_file():
            raise Error(f"{str(self._folder)!r} lacks {name!r}")
        if digest_of(path) != self._manifest["files"][name]:
            raise Error(f"{str(path)!r} is not the file that the folder's manifest listed when it was loaded")
        return path

    def _read(self, name: str) -> NDArray[np.uint8]:
        return np.fromfile(self._path(name), np.uint8)

    def _open(self, name: str) -> Any:
        return _session.load(
            self._path(f"{SIMULATOR_FOLDER}/{name}" if name in self._shared else name), **self._options
        )

    def to_text(self) -> str:
        return describe(self._manifest, self.figures)

    def to_json(self) -> str:
        return json.dumps(self._manifest, indent=2) + "\n"


def load(folder: Path, manifest: Manifest, options: SessionOptions) -> SimulatedDecoder:
    known = SessionOptions.__annotations__
    if unknown := [name for name in options if name not in known]:
        raise UsageError(f"there is no option {unknown[0]!r}; the options are {', '.join(known)}")
    try:
        return SimulatedDecoder(folder, manifest, options)
    except (KeyError, TypeError, AttributeError) as error:
        raise Error(f"{str(folder / MANIFEST)!r} is damaged: {type(error).__name__}: {error}") from error
