from __future__ import annotations

import copy
import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, Unpack, overload

from numpy.typing import NDArray

from npuc import _native
from npuc._carried_files import LoadedFiles, unpack
from npuc._compile import Compilation, DeviceModel
from npuc._data import is_array, to_array
from npuc._errors import Error, UsageError
from npuc._folder import load_folder
from npuc._models import Bytes
from npuc._options import Arrays, Path, SessionOptions
from npuc._paths import is_path, path_text
from npuc._reports import Report

Context: TypeAlias = "Path | Bytes | Compilation | DeviceModel | Session"

ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}  # The rest are NumPy's.


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as ONNX Runtime describes one."""

    name: str
    type: str  # "tensor(float)"
    shape: list[int | None]  # None where the context's graphs differ


@dataclass(frozen=True)
class ModelMetadata:
    """The part of ONNX Runtime's class that a context keeps."""

    graph_name: str
    custom_metadata_map: dict[str, str]
    producer_name: str = "npuc"


def node_args(ports_of_graphs: Sequence[Sequence[tuple[str, str, list[int]]]]) -> list[NodeArg]:
    args = []
    for same_port in zip(*ports_of_graphs, strict=True):
        name, dtype, _ = same_port[0]
        axes = zip(*(shape for _, _, shape in same_port), strict=False)
        shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
        args.append(NodeArg(name, f"tensor({ONNX_TYPE_NAMES.get(dtype, dtype)})", shape))
    return args


class Session(Report):
    """A compiled model made ready to run on this host, by `load`. Any number of threads may run it at once."""

    def __init__(self, model: _native.CompiledModel, options: SessionOptions) -> None:
        self._model, self._options = model, options
        self._files = LoadedFiles(model.onnx_files())
        self._load_file: Callable[[Path], Session] = partial(load, **options)
        self._folder: object = None  # that holds the files, after unpickling
        self._native = _native.open_session(model, options)
        inputs, outputs = model.graphs()[0]
        self._input_types = {name: dtype for name, dtype, _ in inputs}
        self._output_names = [name for name, _, _ in outputs]

    def __reduce__(self) -> tuple[Callable[..., Session], tuple[Any, ...]]:
        if self._files:
            return load_carried, (self._load_file, self._files.read())
        return partial(load, **self._options), (self._model.to_bytes(),)

    def get_inputs(self) -> list[NodeArg]:
        return node_args([inputs for inputs, _ in self._model.graphs()])

    def get_outputs(self) -> list[NodeArg]:
        return node_args([outputs for _, outputs in self._model.graphs()])

    def get_modelmeta(self) -> ModelMetadata:
        described = json.loads(self.to_json())
        return ModelMetadata(described["graphs"][0]["name"], described["metadata"])

    def get_providers(self) -> list[str]:
        """A session runs on the host."""
        return ["CPUExecutionProvider"]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[NDArray[Any]]:
        """Gives the named outputs, or all of them in order. `run_options`, ONNX Runtime's, is ignored."""
        return self._run_with(self._native.run, output_names, input_feed)

    @property
    def state(self) -> dict[str, str]:
        """The input that each output of the state feeds."""
        return dict(self._model.state())

    def stream(self, state: Mapping[str, str] | None = None) -> Stream:
        """A new stream, which carries the model's own state, and these outputs to these inputs besides."""
        return Stream(self, self._native.stream(state))

    def _run_with(
        self, run: Callable[[Arrays], Arrays], output_names: Sequence[str] | None, input_feed: Mapping[str, Any]
    ) -> list[NDArray[Any]]:
        if isinstance(output_names, str | Mapping) or not isinstance(input_feed, Mapping):
            raise UsageError("run takes a list of output names or None, and then a dict of inputs by name")
        names = list(output_names or self._output_names)
        for name in names:
            if name not in self._output_names:
                known = ", ".join(map(repr, self._output_names))
                guess = _native.did_you_mean(name, self._output_names)
                raise Error(f"the model has no output {name!r}; it gives {known}{guess}")
        outputs = run(self._arrays(input_feed))
        return [outputs[name] for name in names]

    def tensors(self, input_feed: Mapping[str, Any]) -> Arrays:
        """Runs, and gives what `npuc run --dump-tensors` writes: every activation, as the source model has it."""
        if not isinstance(input_feed, Mapping):
            raise UsageError("tensors takes a dict of inputs by name")
        return self._native.tensors(self._arrays(input_feed))

    def _arrays(self, input_feed: Mapping[str, Any]) -> Arrays:
        """An array must have the input's type already. Lists and numbers take it."""
        return {
            name: to_array(value, f"the input {name!r}", None if is_array(value) else self._input_types.get(name))
            for name, value in input_feed.items()
        }

    def to_text(self) -> str:
        """What `npuc inspect` prints."""
        return self._model.to_text()

    def to_json(self) -> str:
        return self._model.to_json()


class Stream:
    """Runs a session step after step, and feeds its state back. A copy goes on by itself from the same state."""

    def __init__(self, session: Session, native: _native.Stream) -> None:
        self._session, self._native, self._lock = session, native, threading.Lock()

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[NDArray[Any]]:
        """As the session's. An input that is state may be left out: it is what the last run gave, or zeros at first."""
        with self._lock:
            return self._session._run_with(self._native.run, output_names, input_feed)

    def reset(self) -> None:
        with self._lock:
            self._native.reset()

    def __copy__(self) -> Stream:
        with self._lock:
            return Stream(self._session, self._native.copy())

    def __deepcopy__(self, memo: object) -> Stream:
        return copy.copy(self)


def read_context(context: Context) -> _native.CompiledModel:
    if isinstance(context, DeviceModel):
        return read_context(context.path)
    if isinstance(context, Compilation):
        return context._native.model()
    if isinstance(context, Session):
        return context._model
    if is_path(context):
        return _native.CompiledModel.read(path_text(context))
    if isinstance(context, bytes | bytearray | memoryview):
        return _native.CompiledModel.read(bytes(context))
    raise UsageError(f"a compiled model is a path, bytes or what npuc.compile returns, not {type(context).__name__}")


@overload
def load(context: Bytes | Compilation | DeviceModel | Session, **options: Unpack[SessionOptions]) -> Session: ...
@overload
def load(context: Path, **options: Unpack[SessionOptions]) -> Session | Any: ...
def load(context: Context, **options: Unpack[SessionOptions]) -> Session | Any:
    """Makes a context, a device file or a folder ready to run, in place of an onnxruntime.InferenceSession."""
    if is_path(context) and os.path.isdir(path_text(context)):
        return load_folder(context, options)
    return Session(read_context(context), options)


def load_unchanged(
    path: Path, soc: str = "", *, max_seconds: float = 3600, max_memory: int = 0, keep_worker: bool = False
) -> Session:
    """An ONNX file with none of npuc's rewrites: in ONNX Runtime, or with a SoC wholly in Qualcomm's simulator."""
    model = _native.CompiledModel.unchanged(path_text(path), soc, max_seconds, keep_worker)
    session = Session(model, {"max_memory": max_memory})
    session._load_file = partial(load_unchanged, soc=soc, max_seconds=max_seconds, max_memory=max_memory)
    return session


def load_carried(load_file: Callable[[Path], Session], files: Mapping[str, bytes]) -> Session:
    folder, path = unpack(files)
    session = load_file(path)
    session._folder = folder
    return session
