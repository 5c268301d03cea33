"""Holds each folder's #includes to the table in docs/architecture.md."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

BASE = {"support", "ir"}
STAGES = {"target", "kernels", "frontend", "rewrite", "quant", "canonicalize", "delegate"}
VALIDATE = BASE | STAGES | {"pipeline", "interpreter"}
SHELL = BASE | {"npuc", "tensor_io"}

# "npuc" stands for the public headers, which are in api/include/npuc.
MAY_INCLUDE = {
    "support": set(),
    "ir": {"support"},
    "target": BASE,
    "kernels": BASE,
    "rewrite": BASE,
    "serializer": BASE,
    "frontend": BASE | {"kernels"},
    "quant": BASE | {"rewrite", "target"},
    "canonicalize": BASE | {"rewrite", "target", "quant", "kernels"},
    "delegate": BASE | {"rewrite", "target", "quant"},
    "pipeline": BASE | STAGES,
    "interpreter": BASE | {"kernels"},
    "tensor_io": BASE | {"frontend", "npuc"},
    "validate": VALIDATE,
    "calibrate": VALIDATE | {"validate"},
    "api": VALIDATE | {"validate", "calibrate", "serializer", "tensor_io", "npuc"},
    "npuc": set(),
    "cli": SHELL | {"api"},
    "python": SHELL,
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


def complaints(file: Path, text: str) -> Iterator[str]:
    folder = "npuc" if file.is_relative_to("api/include") else file.parts[0]
    if folder in UNRESTRICTED:
        return
    if folder not in MAY_INCLUDE:
        yield f"{folder}/ is not in the table of folders"
        return
    forbidden = (MAY_INCLUDE.keys() | UNRESTRICTED) - MAY_INCLUDE[folder] - {folder}
    for quoted, path in includes_of(text):
        first = path.split("/")[0]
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
