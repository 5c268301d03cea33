"""Holds each folder's #includes to the table in docs/architecture.md."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

BASE = {"core/support", "core/ir"}
REWRITES = BASE | {"core/rewrite", "delegate/target"}
STAGES = REWRITES | {"runtime/kernels", "frontend", "quant", "canonicalize", "delegate"}
VALIDATE = STAGES | {"runtime/interpreter", "runtime/executors"}
SERIALIZERS = {"serializer/context", "serializer/onnx", "serializer/arrays", "serializer/device"}
SHELL = BASE | {"npuc", "serializer/arrays"}

# "npuc" stands for the public headers, which are in api/include/npuc.
MAY_INCLUDE = {
    "core/support": set(),
    "core/ir": {"core/support"},
    "core/rewrite": BASE,
    "frontend": BASE | {"runtime/kernels"},
    "canonicalize": REWRITES | {"quant", "runtime/kernels"},
    "quant": REWRITES,
    "quant/calibrate": VALIDATE | {"validate"},
    "delegate": REWRITES | {"quant", "canonicalize", "runtime/kernels"},
    "delegate/target": BASE,
    "serializer/context": BASE,
    "serializer/onnx": REWRITES | {"frontend"},
    "serializer/arrays": BASE | {"frontend", "npuc"},
    "serializer/device": REWRITES | {"frontend", "delegate", "serializer/onnx", "runtime/executors"},
    "runtime/kernels": BASE,
    "runtime/interpreter": BASE | {"runtime/kernels", "runtime/executors", "delegate/target"},
    "runtime/executors": BASE | {"delegate/target"},
    "validate": VALIDATE,
    "validate/device": VALIDATE | {"validate", "serializer/onnx", "serializer/device"},
    "api": VALIDATE | SERIALIZERS | {"validate", "validate/device", "quant/calibrate", "api/pipeline", "npuc"},
    "api/pipeline": STAGES | {"quant/calibrate"},
    "api/cli": SHELL | {"api", "runtime/executors"},
    "api/python": SHELL | {"api", "serializer/context", "delegate/target", "runtime/executors"},
    "npuc": set(),
}
UNRESTRICTED = {"tests", "bench", "examples"}

# Public headers that only define plain types, so that inner folders need no copy of them.
PLAIN_PUBLIC_HEADERS = {"npuc/error.h", "npuc/session_options.h"}

PROTOBUF = ("google/protobuf/", "onnx/")
SLOW_TO_PARSE = ("Eigen/", "nlohmann/json.hpp", "CLI/", *PROTOBUF)
WIDELY_INCLUDED = BASE | {"npuc"}


def includes_of(text: str) -> list[tuple[bool, str]]:
    """Each #include, as whether it is in quotes, and its path."""
    return [(mark == '"', path) for mark, path in re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', text, re.MULTILINE)]


def folder_of(path: Path) -> str:
    """The row of the table that a file belongs to: the one with the longest name."""
    if path.is_relative_to("api/include"):
        return "npuc"
    inner = "/".join(path.parts[:2])
    return inner if inner in MAY_INCLUDE else path.parts[0]


def complaints(file: Path, text: str) -> Iterator[str]:
    folder = folder_of(file)
    if folder in UNRESTRICTED:
        return
    if folder not in MAY_INCLUDE:
        yield f"{folder}/ is not in the table of folders"
        return
    forbidden = (MAY_INCLUDE.keys() | UNRESTRICTED) - MAY_INCLUDE[folder] - {folder}
    for quoted, path in includes_of(text):
        first = folder_of(Path(path))
        if path.startswith(PROTOBUF) and folder != "frontend":
            yield f"includes {path}, and only frontend/ may use Protobuf"
        elif path.startswith(SLOW_TO_PARSE) and folder in WIDELY_INCLUDED and file.suffix == ".h":
            yield f"includes {path}, which would slow every build"
        elif quoted and ".." in path:
            yield f"includes {path}; give the path from the root"
        elif first in forbidden and path not in PLAIN_PUBLIC_HEADERS:
            yield f"includes {path}, and {folder}/ may not depend on {first}/"


def check_includes(files: list[Path]) -> bool:
    found = [f"{file}: {complaint}" for file in files for complaint in complaints(file, file.read_text())]
    for line in found:
        print(line)
    return not found
