from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Unpack

from npuc import _native
from npuc._compile import Compilation, compile
from npuc._errors import UsageError
from npuc._models import Model
from npuc._options import CompileOptions
from npuc._progress import ProgressLine
from npuc._reports import HtmlParts, PageReport


@dataclass(frozen=True)
class NpuCost:
    """What Qualcomm's compiler expects of one run. It is not a device's time."""

    cycles: int
    spilled_bytes: int  # that do not fit the on-chip memory
    uncosted_ops: int  # the cycles leave these out


class Estimate(PageReport):
    """Qualcomm's estimate for a model, before npuc and after."""

    def __init__(self, text: str, json_text: str, html: HtmlParts) -> None:
        self._text, self._json, self._html = text, json_text, html
        found = json.loads(json_text)
        self.target: str = found["target"]
        self.soc: str = found["soc"]  # the target, or else the nearest SoC that has an estimate
        self.vtcm_mb: int = found["vtcm_mb"]
        self.finalization_mode: int = found["finalization_mode"]
        self.before = NpuCost(**found["before"]) if found["before"] else None  # the source model as it is
        self.why_no_before: str = found["why_no_before"]
        self.plain = NpuCost(**found["plain"]) if found["plain"] else None  # without the speed passes
        self.after = NpuCost(**found["after"])  # the graph that ships
        self.graphs: int = found["graphs"]  # the costs are their sum
        self.cpu_ops: int = found["cpu_ops"]  # `plain` and `after` leave these out

    def to_text(self) -> str:
        return self._text

    def to_json(self) -> str:
        return self._json

    def _html_parts(self) -> HtmlParts:
        return self._html


def estimate(model: Model | Compilation, example_inputs: Any = None, **options: Unpack[CompileOptions]) -> Estimate:
    """Compiles the model, unless that is done, and asks Qualcomm's compiler for its cycles. Needs npuc[qnn]."""
    if not isinstance(model, Compilation):
        model = compile(model, example_inputs, **options)
    elif options or example_inputs is not None:
        raise UsageError("a Compilation is estimated as it is; give the options to compile")
    with ProgressLine("estimating in Qualcomm's compiler"):
        return Estimate(*_native.estimate(model._native))
