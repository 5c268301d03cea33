"""A folder for a device: its files, and a manifest that says what kind of folder it is and which files are npuc's."""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path, PurePosixPath
from typing import Any

from npuc import _native, _options
from npuc._errors import Error, UsageError
from npuc._paths import path_text

MANIFEST = "manifest.json"
FORMAT, VERSION = "npuc", 1

# The module whose load(folder, manifest, options) opens each kind.
LOADERS = {"application": "npuc._application.load", "decoder": "npuc._decoder.load"}

Manifest = dict[str, Any]


@dataclass
class NewFolder:
    """Write files under `path`, and put what a driver needs to know in `manifest`."""

    path: Path
    manifest: Manifest = field(default_factory=dict)

    def add_drivers(self, *names: str) -> None:
        """Copies files of npuc/_drivers."""
        for name in names:
            (self.path / name).write_bytes((resources.files("npuc") / "_drivers" / name).read_bytes())


def digest_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_inside(name: str) -> bool:
    return not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    try:
        manifest = json.loads(file.read_bytes())
    except OSError as error:
        raise Error(f"{str(folder)!r} is a folder that npuc did not write: {MANIFEST}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise Error(f"{str(file)!r} is not JSON: {error}") from error
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise Error(f"{str(file)!r} is not a manifest of npuc's")
    if not isinstance(manifest.get("files"), dict) or not all(map(is_inside, manifest["files"])):
        raise Error(f"{str(file)!r} is damaged: it does not list files of its folder")
    return manifest


def replaceable_files(folder: Path, inputs: Iterable[_options.Path]) -> list[str]:
    """The files that npuc wrote there before. One that the user has changed since is no longer npuc's."""
    if not os.path.lexists(folder / MANIFEST):
        return []
    try:
        digests = read_manifest(folder)["files"]
    except Error as error:
        raise UsageError(f"{error}, and is not replaced; choose another folder") from error
    names = [name for name in digests if (folder / name).is_file()]
    for name in names:
        file = folder / name
        if any(os.path.exists(each) and file.samefile(each) for each in inputs):
            raise UsageError(f"{str(file)!r} is also an input; choose another folder")
        if digest_of(file) != digests[name] or not file.parent.resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"{str(file)!r} has changed since npuc wrote it; move it away, or choose another folder")
    return [MANIFEST, *names]


def move_in(new: Path, folder: Path, old: list[str], attic: Path) -> None:
    """Swaps the files, and swaps them back on a failure. The manifest is the first to leave and the last to come."""
    names = [*json.loads((new / MANIFEST).read_bytes())["files"], MANIFEST]
    for name in names:
        if name not in old and os.path.lexists(folder / name):
            raise UsageError(f"{str(folder / name)!r} is not npuc's, and is not replaced; choose another folder")
    with ExitStack() as undo:
        for source, target in [(folder / n, attic / n) for n in old] + [(new / n, folder / n) for n in names]:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
    for inner in {(folder / name).parent for name in old} - {folder}:
        with suppress(OSError):
            inner.rmdir()


@contextmanager
def staging_for(path: _options.Path, inputs: list[_options.Path]) -> Iterator[tuple[Path, Path]]:
    """Gives the folder, and a hidden one on the same file system."""
    folder = Path(path_text(path))
    try:
        if os.path.lexists(folder) and not folder.is_dir():
            raise UsageError(f"{str(folder)!r} is a file; give the path of a folder to write")
        replaceable_files(folder, inputs)
        staging = tempfile.mkdtemp(prefix=".npuc-", dir=folder if folder.is_dir() else folder.parent)
        try:
            yield folder, Path(staging)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise Error(f"cannot write {str(folder)!r}: {error.strerror or error}") from error


def try_out_folder(path: _options.Path, inputs: Iterable[_options.Path] = ()) -> None:
    """Refuses now what `writing_folder` would refuse after long work."""
    with staging_for(path, list(inputs)):
        pass


@contextmanager
def writing_folder(path: _options.Path, kind: str, inputs: Iterable[_options.Path] = ()) -> Iterator[NewFolder]:
    """The folder appears whole when the block ends, or not at all. It replaces only files that npuc wrote there."""
    inputs = list(inputs)
    with staging_for(path, inputs) as (folder, staging):
        new = NewFolder(staging / "new")
        new.path.mkdir()
        yield new
        files = {str(file.relative_to(new.path)): digest_of(file) for file in new.path.rglob("*") if file.is_file()}
        head = {"format": FORMAT, "version": VERSION, "kind": kind, "npuc": _native.version}
        manifest = {**head, **new.manifest, "files": dict(sorted(files.items()))}
        (new.path / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
        if folder.is_dir():
            move_in(new.path, folder, replaceable_files(folder, inputs), staging / "old")
        else:
            new.path.rename(folder)


def load_folder(path: _options.Path, options: _options.SessionOptions) -> Any:
    folder = Path(path_text(path)).absolute()
    manifest = read_manifest(folder)
    kind = manifest.get("kind")
    if manifest.get("version") != VERSION or not isinstance(kind, str) or kind not in LOADERS:
        raise Error(f"{str(folder)!r} was written by npuc {manifest.get('npuc')}, in a form that this one cannot read")
    if missing := [name for name in manifest["files"] if not (folder / name).is_file() and name.endswith(".onnx")]:
        raise Error(f"{str(folder)!r} lacks {missing[0]!r}, which its manifest lists")
    return importlib.import_module(LOADERS[kind]).load(folder, manifest, options)
