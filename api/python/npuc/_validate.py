from __future__ import annotations

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from npuc import _native
from npuc._compile import Compilation, DeviceModel
from npuc._data import Data, open_samples, to_array
from npuc._errors import UsageError
from npuc._models import Model, is_module, read_source
from npuc._options import ValidateOptions
from npuc._paths import is_path, path_text
from npuc._progress import ProgressLine
from npuc._reports import HtmlParts, PageReport
from npuc._session import Context, Session, read_context

HEAD_BYTES = 16


@dataclass(frozen=True)
class OutputScore:
    """One output over all samples. The last four are shares from 0 to 1, where they apply."""

    name: str
    sqnr_db: float
    cosine: float
    max_error: float
    agreement: float | None  # of an integer output: the elements that are equal
    top1_agreement: float | None  # of a classifier
    float_accuracy: float | None  # with labels, as is the next
    accuracy: float | None


@dataclass(frozen=True)
class Blame:
    """A layer that loses much of what the outputs lose."""

    tensor: str
    sources: list[str]
    cause: str
    evidence: str
    advice: str


class Validation(PageReport):
    """What quantization cost, and which layers are to blame."""

    def __init__(self, native: _native.Validation) -> None:
        # Plain values, so that a worker can return the report.
        self._misses, self._has_thresholds = native.misses(), native.has_thresholds()
        self._outputs, self._blame = native.outputs(), native.blame()
        self._layers, self._metrics, self._warnings = native.suggested_layers(), native.metrics(), native.warnings()
        self._texts = {verbose: native.to_text(verbose) for verbose in (False, True)}
        self._json, self._html = native.to_json(), native.html_parts()

    @property
    def passed(self) -> bool | None:
        """None if there was no `min_sqnr`."""
        return not self._misses if self._has_thresholds else None

    @property
    def misses(self) -> list[str]:
        """A sentence for each threshold of `min_sqnr` that was missed."""
        return list(self._misses)

    @property
    def outputs(self) -> dict[str, OutputScore]:
        return {row[0]: OutputScore(*row) for row in self._outputs}

    @property
    def blame(self) -> list[Blame]:
        """Worst first."""
        return [Blame(*row) for row in self._blame]

    @property
    def suggested_layers(self) -> dict[str, str]:
        """The `layers` for `quantize` that would mend what is blamed."""
        return dict(self._layers)

    @property
    def metrics(self) -> dict[str, float]:
        """The mean of each of the caller's metrics."""
        return dict(self._metrics)

    @property
    def warnings(self) -> list[str]:
        return list(self._warnings)

    def to_text(self, verbose: bool = False) -> str:
        """What `npuc validate` prints: the verdict and the worst layers, or with `verbose` every layer."""
        return self._texts[bool(verbose)]

    def to_json(self) -> str:
        return self._json

    def _html_parts(self) -> HtmlParts:
        return self._html

    def _repr_html_(self) -> str:
        """The page's script and style stay apart from the notebook's."""
        frame = 'sandbox="allow-scripts" title="npuc report" style="width: 100%; height: 720px; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.to_html())}"></iframe>'


def is_context(model: Any) -> bool:
    if isinstance(model, bytes | bytearray | memoryview):
        return _native.is_context(bytes(model[:HEAD_BYTES]))
    if is_path(model) and os.path.isfile(path := path_text(model)) and os.access(path, os.R_OK):
        with open(path, "rb") as file:
            return _native.is_context(file.read(HEAD_BYTES)) or _native.is_device_file(path)
    return isinstance(model, Compilation | DeviceModel | Session)


def validate(
    float_model: Model,
    quantized: Model | Context,
    data: Data,
    *,
    example_inputs: Any = None,
    native_raw: bool = False,
    separate_streams: bool = False,
    **options: Unpack[ValidateOptions],
) -> Validation:
    """Runs a float model and a quantized model or context on the data, and finds the layers that quantization broke."""
    if (labels := options.get("labels")) is not None:
        labels = to_array(labels, "labels")
        if labels.dtype.kind not in "iu":
            raise UsageError(f"labels takes whole numbers, not {labels.dtype}")
        options["labels"] = labels.ravel().tolist()
    if isinstance(metrics := options.get("metrics"), Mapping):
        options["metrics"] = dict(metrics)  # The library only borrows the functions.
    with (
        ProgressLine("validating", options.get("progress")) as line,
        open_samples(data, is_read_again=False, native_raw=native_raw, separate_streams=separate_streams) as samples,
    ):
        if samples.items is None:
            raise UsageError("validate needs data")

        def read(model: Any) -> _native.SourceModel:
            return read_source(model, samples.example_for(model, example_inputs) if is_module(model) else None).native

        other: Any = quantized
        models = read(float_model), read_context(other) if is_context(other) else read(other)
        report = Validation(_native.validate(*models, samples, line.counting(options, progress="samples")))
    if isinstance(quantized, DeviceModel):  # The file alone does not tell its partitions or its check.
        sections, files = quantized._html_parts()
        report._html = sections | report._html[0], files + report._html[1]
    return report
