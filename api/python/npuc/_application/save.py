"""Writes an application's folder."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from npuc import _native
from npuc._application.application import Application
from npuc._application.load import SIMULATOR_FOLDER
from npuc._compile import DeviceModel
from npuc._data import Data, open_samples
from npuc._drivers.run_application import Values, fitting_lengths, pieces, run_step
from npuc._errors import Error, UsageError
from npuc._folder import writing_folder
from npuc._options import Path
from npuc._paths import path_text
from npuc._progress import ProgressLine
from npuc._reports import Report

DRIVERS = ("run_application.py", "qnn_session.py", "run_application.cpp", "qnn_session.h")
CHECK_SECONDS = 300
MOST_SAMPLES = 8


class DeviceFolder(Report, os.PathLike[str]):
    """A folder that was written, and what the check found. `load` runs it in the simulator."""

    def __init__(self, path: str, application: Application, checks: Mapping[str, DeviceModel], why_steps: str) -> None:
        self.path = path
        self.application = application  # with the mends
        self.soc = application.target
        self.is_one_model = not why_steps  # model.onnx then stands in for the source, and needs no driver
        self.mends = [mend for check in checks.values() for mend in check.mends]
        self.unchecked = [name for check in checks.values() for name in check.unchecked]
        figures = [check.sqnr_db for check in checks.values()]
        self.sqnr_db = None if None in figures else min(f for f in figures if f is not None)  # against the host
        self._why_steps = why_steps
        self._checks = {name: json.loads(check.to_json())["device"] for name, check in checks.items()}
        self._lines = [
            f"{name}: {line}"
            for name, check in checks.items()
            for line in (*map(str, check.mends), *check.to_text().splitlines()[1:])
        ]
        for fields in self._checks.values():
            del fields["paths"]  # They are in a folder that is gone.

    def __fspath__(self) -> str:
        return self.path

    def to_text(self) -> str:
        form = (
            "model.onnx takes the source's place"
            if self.is_one_model
            else f"run_application.py or .cpp runs it: {self._why_steps}"
        )
        return "\n".join([*self._lines, f"{_native.printable(self.path)}: for {self.soc}; {form}"]) + "\n"

    def to_json(self) -> str:
        device = {"path": self.path, "soc": self.soc, "is_one_model": self.is_one_model, "regions": self._checks}
        return json.dumps({**json.loads(self.application.to_json()), "device": device}, indent=2) + "\n"


def pieces_to_check(
    application: Application, data: Data, native_raw: bool
) -> tuple[dict[str, list[Values]], list[str]]:
    """What reaches each region when the application runs on the data, and the files that were read."""
    from npuc._application.samples import SampleReader, evenly

    manifest, reader = application._manifest, SampleReader(application._manifest["inputs"])
    with open_samples(data, is_read_again=False, native_raw=native_raw, separate_streams=False) as given:
        samples = evenly(reader.read(given), MOST_SAMPLES)
    found: dict[str, list[Values]] = {}
    for values in map(dict, samples):
        for region, step in zip(application.regions, manifest["steps"], strict=True):
            if "models" in step and (lengths := fitting_lengths(step, values)) is not None:
                found.setdefault(region.name, []).extend(feed for _, feed in pieces(step, values, lengths))
            values |= run_step(step, values, application._session)
    return found, reader.files


def save_folder(
    application: Application, path: Path, data: Data | None, check: bool, native_raw: bool, options: Mapping[str, Any]
) -> DeviceFolder:
    from npuc._application.one_model import merge_into_one_model

    parts, options = application._parts, {name: value for name, value in options.items() if value is not None}
    if "emit_unshared" in options:
        raise UsageError(f"a folder has those files in {SIMULATOR_FOLDER}/ anyway, so it takes no emit_unshared")
    _native.require_device_tools(application.target)
    if not parts.compilations:
        raise Error("no region of the model runs on the NPU, so there is nothing to write; the report says why")
    given, files = pieces_to_check(application, data, native_raw) if data is not None else ({}, [])
    if isinstance(seconds := options.get("check_seconds", CHECK_SECONDS), int | float):
        options["check_seconds"] = seconds / len(parts.compilations)
    checks = {}
    with (
        ProgressLine("writing the folder", options.get("progress")),
        writing_folder(path, "application", [*parts.files_read, *files]) as new,
    ):
        for name, compilation in parts.compilations.items():
            own: dict[str, Any] = {**options, "emit_unshared": new.path / SIMULATOR_FOLDER}
            if "emit_fault" in options:
                own["emit_fault"] = os.path.join(options["emit_fault"], name)
            checks[name] = compilation.save_for_device(new.path / f"{name}.onnx", given.get(name), check, **own)
        mended = replace(parts, compilations={name: each.compilation for name, each in checks.items()})
        new.manifest = copy.deepcopy(parts.manifest)
        if why_steps := merge_into_one_model(new, parts.float_models):
            for name, model in parts.float_models.items():
                (new.path / name).write_bytes(model)
            new.add_drivers(*DRIVERS)
    return DeviceFolder(path_text(path), Application(mended), checks, why_steps)
