"""Lists every flag, field of validate's JSON and Python name that npuc offers, one on each line.

usage: PYTHONPATH=build/python python -m tests.compatibility.interface
prints those that interface.txt lacks. At a release, add to it the ones that the user docs show.
"""

import dataclasses
import inspect
import json
import re
import tempfile
import typing
from pathlib import Path

import npuc
import numpy as np
import onnx

from tests.acceptance.command import DEFAULT_NPUC, call
from tests.frontend.workbench import parse

RECORDED = Path(__file__).with_name("interface.txt")
COMMANDS = "compile", "check", "quantize", "validate", "run", "bench", "inspect", "targets"
KEYED_BY_NAMES = {"outputs", "metrics"}
NETWORK = """(float[1,32,8] x) => (float[1,5] y) {
  a = Conv(x, w) b = Relu(a) c = Erf(b) d = Flatten(c) e = Gemm(d, v) y = Softmax(e) }"""


def flags(command):
    for name in COMMANDS:
        rows = re.findall(r"^ +(-[\w-]+(?:, ?-[\w-]+)?)", call(command, name, "--help"), re.M)
        yield from (f"npuc {name} {flag}" for row in rows for flag in re.findall(r"[\w-]+", row))


def fields(path, value):
    if isinstance(value, dict):
        is_map = path.rpartition(".")[2] in KEYED_BY_NAMES
        for key, item in value.items():
            yield from fields(f"{path}.{'*' if is_map else key}", item)
    elif isinstance(value, list):
        for item in value:
            yield from fields(f"{path}[]", item)
    elif value is not None:
        yield f"{path}: { {str: 'text', bool: 'bool'}.get(type(value), 'number') }"


def json_fields(command, folder):
    rng = np.random.default_rng(0)
    source, data, labels, quantized = (folder / name for name in ("a.onnx", "x.npy", "y.npy", "q.onnx"))
    weights = {"w": rng.standard_normal((8, 32, 1), np.float32) / 6, "v": rng.standard_normal((64, 5), np.float32) / 8}
    onnx.save(parse(NETWORK, **weights), source)
    np.save(data, rng.standard_normal((12, 32, 8), np.float32))
    np.save(labels, np.arange(12) % 5)
    call(command, "quantize", source, "--calibration", data, "-o", quantized, "--scheme", "8a4w")
    words = "validate", source, quantized, "--data", data, "--labels", labels, "--min-sqnr", -99, "--json"
    yield from fields("json validate ", json.loads(call(command, *words)))


def parameters(path, function):
    """A position is part of the interface, and so is having a default."""
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            options = function.__globals__[re.fullmatch(r"Unpack\[(\w+)\]", parameter.annotation)[1]]
            yield from (f"{path}({name}=)" for name in typing.get_type_hints(options))
        elif parameter.name != "self":
            position = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{index}: "
            yield f"{path}({position}{parameter.name}{'' if parameter.default is parameter.empty else '='})"


def python_names():
    for name in npuc.__all__:
        value = getattr(npuc, name)
        yield f"npuc.{name}"
        if inspect.isfunction(value):
            yield from parameters(f"npuc.{name}", value)
        if dataclasses.is_dataclass(value):
            yield from (f"npuc.{name}.{field.name}" for field in dataclasses.fields(value))
        elif inspect.isclass(value) and not issubclass(value, Exception):
            for member in (member for member in dir(value) if member[0] != "_"):
                yield f"npuc.{name}.{member}"
                if inspect.isfunction(getattr(value, member)):
                    yield from parameters(f"npuc.{name}.{member}", getattr(value, member))


def offered(command):
    with tempfile.TemporaryDirectory() as folder:
        return {*flags(command), *json_fields(command, Path(folder)), *python_names()}


def recorded():
    return set(RECORDED.read_text().splitlines())


if __name__ == "__main__":
    print(*sorted(offered(DEFAULT_NPUC) - recorded()), sep="\n")
