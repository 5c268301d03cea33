"""What `delegate` returns, and what it has in common with a folder that is loaded."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

from numpy.typing import NDArray

from npuc import _native
from npuc._application.cpu import CpuSession
from npuc._application.report import RegionReport, regions_text, summary_text
from npuc._compile import Compilation
from npuc._data import Data, is_array, to_array
from npuc._drivers.run_application import Values, run_step
from npuc._errors import Error, UsageError
from npuc._folder import Manifest
from npuc._options import DeviceOptions, Path
from npuc._reports import Report
from npuc._session import ONNX_TYPE_NAMES, ModelMetadata, NodeArg, load

if TYPE_CHECKING:
    from npuc._application.save import DeviceFolder


def node_args(ports: Sequence[Mapping[str, Any]]) -> list[NodeArg]:
    return [NodeArg(p["name"], f"tensor({ONNX_TYPE_NAMES.get(p['type'], p['type'])})", p["shape"] or []) for p in ports]


def checked_input(port: Mapping[str, Any], value: Any) -> NDArray[Any]:
    """An array must have the input's type already. Lists and numbers take it."""
    name, shape = port["name"], port["shape"]
    array = to_array(value, f"the input {name!r}", None if is_array(value) else port["type"])
    if array.dtype.name != port["type"]:
        raise Error(f"the input {name!r} takes {port['type']}, not {array.dtype}")
    sizes = zip(shape or [], array.shape, strict=False)
    if shape is not None and (len(shape) != array.ndim or any(isinstance(a, int) and a != b for a, b in sizes)):
        raise Error(f"the input {name!r} takes the shape {shape}, not {list(array.shape)}")
    return array


class Runnable(Report):
    """Runs a manifest's steps, in place of an onnxruntime.InferenceSession. Any number of threads may run it."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._sessions: dict[str, Any] = {}
        self._lock = threading.Lock()
        report = manifest["report"]
        self.target: str = report["target"]
        self.npu_share: float = report["npu_share"]  # of the multiply-adds on the samples, from 0 to 1
        self.sqnr_db: float | None = report["sqnr_db"]  # of the worst output on the samples, if one can be scored
        self.meets_target: bool | None = report["meets_target"]  # None if no `target_sqnr` was given
        self.regions = [RegionReport.from_json(region) for region in report["regions"]]

    def _open(self, name: str) -> Any:
        raise NotImplementedError

    def _session(self, name: str) -> Any:
        with self._lock:
            if name not in self._sessions:
                self._sessions[name] = self._open(name)
            return self._sessions[name]

    def get_inputs(self) -> list[NodeArg]:
        return node_args(self._manifest["inputs"])

    def get_outputs(self) -> list[NodeArg]:
        return node_args(self._manifest["outputs"])

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(self._manifest["name"], dict(self._manifest["metadata"]))

    def get_providers(self) -> list[str]:
        return ["CPUExecutionProvider"]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[NDArray[Any]]:
        """Gives the named outputs, or all of them in order. `run_options`, ONNX Runtime's, is ignored."""
        if isinstance(output_names, str | Mapping) or not isinstance(input_feed, Mapping):
            raise UsageError("run takes a list of output names or None, and then a dict of inputs by name")
        inputs = {port["name"]: port for port in self._manifest["inputs"]}
        outputs = [port["name"] for port in self._manifest["outputs"]]
        for what, given, known in (("output", output_names or [], outputs), ("input", input_feed, list(inputs))):
            if unknown := [name for name in given if name not in known]:
                guess = _native.did_you_mean(unknown[0], known)
                raise Error(f"the model has no {what} {unknown[0]!r}; it has {', '.join(map(repr, known))}{guess}")
        if missing := [name for name in inputs if name not in input_feed]:
            raise Error(f"the input {missing[0]!r} is missing")
        values: Values = {name: checked_input(port, input_feed[name]) for name, port in inputs.items()}
        for step in self._manifest["steps"]:
            values |= run_step(step, values, self._session)
        return [values[name] for name in output_names or outputs]

    def to_text(self, verbose: bool = False) -> str:
        """What `npuc delegate` prints; with `verbose`, every reason."""
        return "\n".join([*regions_text(self.regions, verbose), *summary_text(self._manifest["report"])]) + "\n"

    def to_json(self) -> str:
        return json.dumps(self._manifest["report"], indent=2) + "\n"


@dataclass(frozen=True)
class Parts:
    manifest: Manifest
    float_models: dict[str, bytes]  # by file name
    compilations: dict[str, Compilation]  # by region
    quantizations: dict[str, str]  # The quantizer's report, by region.
    files_read: list[str]
    threads: int


class Application(Runnable):
    """A whole model, whose regions for the NPU run in npuc's interpreter, and the others in ONNX Runtime."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts.manifest)
        self._parts = parts
        self.compilations = dict(parts.compilations)  # of each region that is for the NPU, by its name

    def __reduce__(self) -> tuple[type[Application], tuple[Parts]]:
        return Application, (self._parts,)

    def _open(self, name: str) -> Any:
        if name in self._parts.float_models:
            return CpuSession(self._parts.float_models[name], self._parts.threads)
        region = name.split(".")[0]  # One session has all of its buckets.
        if region not in self._sessions:
            self._sessions[region] = load(self._parts.compilations[region], threads=self._parts.threads)
        return self._sessions[region]

    def to_text(self, verbose: bool = False) -> str:
        """What `npuc delegate` prints; with `verbose`, every reason, and each region's own reports."""
        parts = self._parts
        own = [f"== {name}\n{parts.quantizations[name]}{each.to_text()}\n" for name, each in parts.compilations.items()]
        return "".join(own if verbose else []) + super().to_text(verbose)

    def save_for_device(
        self,
        path: Path,
        data: Data | None = None,
        check: bool = True,
        *,
        native_raw: bool = False,
        **options: Unpack[DeviceOptions],
    ) -> DeviceFolder:
        """Writes the folder for the SoC that was the target, once Qualcomm's simulator agrees with the host on it.

        Without data, the check takes a few of each region's calibration samples. Needs npuc[qnn].
        """
        from npuc._application.save import save_folder

        return save_folder(self, path, data, check, native_raw, options)
