"""Takes a session's ONNX files along when it is pickled, since the other process may be on another machine."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from npuc._errors import Error


def stamp_of(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class LoadedFiles:
    """A model's file, and then those that it refers to, as they were when it was loaded."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._stamps = {path: stamp_of(path) for path in paths}

    def __bool__(self) -> bool:
        return bool(self._stamps)

    def read(self) -> dict[str, bytes]:
        """By their paths from the model's folder."""
        folder = os.path.dirname(next(iter(self._stamps)))
        for path, stamp in self._stamps.items():
            if stamp_of(path) != stamp:
                raise Error(f"{path!r} has changed since the session loaded it, so the session cannot be pickled")
        return {os.path.relpath(path, folder): Path(path).read_bytes() for path in self._stamps}


def unpack(files: Mapping[str, bytes]) -> tuple[TemporaryDirectory[str], Path]:
    """Gives a folder, which lasts as long as that object, and the model in it."""
    folder = TemporaryDirectory(prefix="npuc-")
    for name, content in files.items():
        path = Path(folder.name, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder, Path(folder.name, next(iter(files)))
