from __future__ import annotations

from typing import Any, Unpack

from npuc import _native
from npuc._data import Data, open_samples
from npuc._errors import UsageError
from npuc._models import Model, read_source
from npuc._options import Path, QuantizeOptions
from npuc._paths import output_path
from npuc._progress import ProgressLine
from npuc._reports import Decision, HtmlParts, PageReport, to_decisions


class Quantization(PageReport):
    """A Q/DQ model, and the report of how it was made. `compile`, `check` and `validate` take it as it is."""

    def __init__(self, native: _native.Quantization, source_path: str | None) -> None:
        self._native, self._source_path = native, source_path

    @property
    def decisions(self) -> list[Decision]:
        return to_decisions(self._native.decisions())

    @property
    def sqnr_db(self) -> float | None:
        """The figure of the worst output, if there was data. For "auto" it is on the samples that were held out."""
        return self._native.sqnr_db()

    @property
    def meets_target(self) -> bool | None:
        """None if no `target_sqnr` was given."""
        return self._native.meets_target()

    @property
    def widened(self) -> dict[str, str]:
        """The layers that the search widened, as `layers` takes them."""
        return dict(self._native.widened())

    def to_text(self, verbose: bool = False) -> str:
        """What `npuc quantize` prints: a summary, or with `verbose` every decision."""
        return self._native.to_text(bool(verbose))

    def to_json(self) -> str:
        return self._native.to_json()

    def _html_parts(self) -> HtmlParts:
        return self._native.html_parts()

    def save(
        self, path: Path | None = None, *, encodings: Path | None = None, encodings_version: str = "2.0.0"
    ) -> None:
        """Writes the Q/DQ ONNX model; and AIMET's encodings, with the float model that they fit beside them."""
        if path is None and encodings is None:
            raise UsageError("save needs a path to write to")
        source = self._source_path
        self._native.save(output_path(path, source), output_path(encodings, source), encodings_version)


def quantize(
    model: Model,
    data: Data | None = None,
    *,
    example_inputs: Any = None,
    native_raw: bool = False,
    separate_streams: bool = False,
    **options: Unpack[QuantizeOptions],
) -> Quantization:
    """Quantizes a float model, calibrating on the data. That may be left out if `encodings` covers every activation."""
    with (
        ProgressLine("quantizing", options.get("progress")) as line,
        open_samples(data, is_read_again=True, native_raw=native_raw, separate_streams=separate_streams) as samples,
    ):
        source = read_source(model, samples.example_for(model, example_inputs))
        keywords = line.counting(options, progress="samples", trial_progress="trials")
        return Quantization(_native.quantize(source.native, samples, keywords), source.path)
