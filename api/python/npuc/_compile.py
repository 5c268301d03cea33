from __future__ import annotations

import sys
from typing import Any, Unpack

from npuc import _native
from npuc._data import Data, open_samples
from npuc._errors import Error, UsageError
from npuc._models import Model, read_source
from npuc._options import CompileOptions, DeviceOptions, Path
from npuc._paths import output_path
from npuc._progress import ProgressLine
from npuc._reports import Decision, HtmlParts, PageReport, to_decisions

_native.set_worker_python(sys.executable)


class CompileReport(PageReport):
    """What was rewritten, repaired and left on the CPU."""

    def __init__(self, native: _native.Compilation, source_path: str | None) -> None:
        self._native, self._source_path = native, source_path

    @property
    def target(self) -> str:
        return self._native.model().target()

    @property
    def decisions(self) -> list[Decision]:
        return to_decisions(self._native.decisions())

    def to_text(self, verbose: bool = False) -> str:
        """What `npuc check` prints: a summary, or with `verbose` every decision."""
        return self._native.to_text(bool(verbose))

    def to_json(self) -> str:
        return self._native.to_json()

    def _html_parts(self) -> HtmlParts:
        return self._native.html_parts()

    def __getstate__(self) -> tuple[str, tuple[bytes, bytes, bytes], str | None]:
        return _native.version, self._native.snapshot(), self._source_path

    def __setstate__(self, state: tuple[str, tuple[bytes, bytes, bytes], str | None]) -> None:
        version, snapshot, self._source_path = state
        if version != _native.version:
            raise Error(f"npuc {version} pickled this, and this is {_native.version}; `save` writes a file that lasts")
        self._native = _native.Compilation.restore(*snapshot)


class Compilation(CompileReport):
    """A compiled model, and the report of how it was made. `load` and `validate` take it as it is."""

    def save(self, path: Path | None = None, *, onnx: Path | None = None, rest: Path | None = None) -> None:
        """Writes the .npuc file, the legal model as Q/DQ ONNX, and the nodes that were cut off: all, or none."""
        paths = [output_path(each, self._source_path) for each in (path, onnx, rest)]
        if not any(paths):
            raise UsageError("save needs a path to write to")
        self._native.save(*paths)

    def to_bytes(self) -> bytes:
        return self._native.model().to_bytes()

    def save_for_device(
        self,
        path: Path,
        data: Data | None = None,
        check: bool = True,
        *,
        native_raw: bool = False,
        separate_streams: bool = False,
        **options: Unpack[DeviceOptions],
    ) -> DeviceModel:
        """Writes the file for the SoC that was the target, once Qualcomm's simulator agrees with the host on it.

        Without data, the check takes a few calibration samples, or else seeded input. Needs npuc[qnn].
        """
        file = output_path(path, self._source_path)
        with (
            ProgressLine("in Qualcomm's compiler and simulator", options.get("progress")) as line,
            open_samples(data, is_read_again=False, native_raw=native_raw, separate_streams=separate_streams) as given,
        ):
            keywords = line.counting({"check": check, **options}, progress="")
            written = _native.save_for_device(self._native, file, given, keywords)
        return DeviceModel(written, self._source_path)


class DeviceModel(PageReport):
    """A device file that was written, and what the check found. `load` and `validate` run it in the simulator."""

    def __init__(self, native: _native.DeviceModel, source_path: str | None) -> None:
        self._text, self._json, self._html = native.to_text(), native.to_json(), native.html_parts()
        self.compilation = Compilation(native.compilation(), source_path)  # with the mends
        self.paths = native.paths()  # one for each graph
        self.path = self.paths[0]
        self.soc = self.compilation.target
        self.contexts = native.contexts  # the number of HTP contexts: one for each NPU partition
        self.cpu_nodes = native.cpu_nodes()  # the nodes between them, which ONNX Runtime runs on the device's CPU
        self.mends = [decision for decision in self.compilation.decisions if decision.kind == "mend"]
        self.samples = native.samples  # that were simulated
        self.sqnr_db = native.sqnr_db()  # of the worst output against the host, if the file was simulated whole
        self.unchecked = native.unchecked()  # the nodes that the time did not cover

    def to_text(self) -> str:
        return self._text

    def to_json(self) -> str:
        return self._json

    def _html_parts(self) -> HtmlParts:
        return self._html


def compile(model: Model, example_inputs: Any = None, **options: Unpack[CompileOptions]) -> Compilation:
    """Compiles a model, float or quantized, for the target. A torch.nn.Module needs `example_inputs`."""
    with ProgressLine("compiling"):
        source = read_source(model, example_inputs)
        return Compilation(_native.compile(source.native, options), source.path)


def check(model: Model, example_inputs: Any = None, **options: Unpack[CompileOptions]) -> CompileReport:
    """Says what `compile` would do."""
    compiled = compile(model, example_inputs, **options)
    return CompileReport(compiled._native, compiled._source_path)
