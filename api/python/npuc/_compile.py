from __future__ import annotations

from typing import Any, Unpack

from npuc import _native
from npuc._device import DeviceModel, write_device_model
from npuc._errors import UsageError
from npuc._models import Model, read_source
from npuc._options import CompileOptions, Path
from npuc._paths import output_path
from npuc._reports import Decision, Report, to_decisions


class CompileReport(Report):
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


class Compilation(CompileReport):
    """A context, and the report of how it was made. `load` and `validate` take it as it is."""

    def save(self, path: Path | None = None, *, onnx: Path | None = None, rest: Path | None = None) -> None:
        """Writes the context, the legal model as Q/DQ ONNX, and what the cuts left: all that are named, or none."""
        paths = [output_path(each, self._source_path) for each in (path, onnx, rest)]
        if not any(paths):
            raise UsageError("save needs a path to write to")
        self._native.save(*paths)

    def to_bytes(self) -> bytes:
        return self._native.model().to_bytes()

    def save_for_device(self, path: Path) -> DeviceModel:
        """Has Qualcomm's compiler write the EPContext model for the SoC that was the target. Needs npuc[qnn]."""
        return write_device_model(self._native, output_path(path, self._source_path))


def compile(model: Model, example_inputs: Any = None, **options: Unpack[CompileOptions]) -> Compilation:
    """Lowers a model, float or quantized, to a context. A torch.nn.Module needs `example_inputs`."""
    source = read_source(model, example_inputs)
    return Compilation(_native.compile(source.native, options), source.path)


def check(model: Model, example_inputs: Any = None, **options: Unpack[CompileOptions]) -> CompileReport:
    """Says what `compile` would do."""
    source = read_source(model, example_inputs)
    return CompileReport(_native.compile(source.native, options), source.path)
