"""Drives the npuc command, for the tests and the benchmarks."""

from __future__ import annotations

import json
import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from tests.acceptance.net import Arrays

ROOT = Path(__file__).parents[2]
DEFAULT_NPUC = ROOT / "build" / "npuc"

PLUMBING = {"Reshape", "Transpose", "Quantize", "Dequantize", "Convert"}
WEIGHTED = {"Conv2d", "DepthWiseConv2d", "TransposeConv2d", "Conv3d", "TransposeConv3d", "FullyConnected"}


class Failure(AssertionError):
    """npuc did something other than what is expected of it."""


def require(condition: Any, message: str) -> None:
    if not condition:
        raise Failure(message)


def call(*command: Any, timeout: float = 300) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=timeout, check=False)
    require(done.returncode == 0, f"{command[1]} exited {done.returncode}: {done.stderr.strip()[-300:]}")
    return done.stdout


def run(npuc: Path, context: Path, inputs: Path, *flags: Any) -> Arrays:
    outputs = context.with_suffix(".out.npz")
    call(npuc, "run", context, "--input", inputs, "-o", outputs, *flags)
    with np.load(outputs) as arrays:
        return dict(arrays)


def inspect(npuc: Path, context: Path) -> dict[str, Any]:
    return json.loads(call(npuc, "inspect", context, "--json"))["graphs"][0]


def printed_cut(message: str) -> list[str]:
    """The flags on the last line of a refusal."""
    flags = shlex.split(message.strip().splitlines()[-1])
    require(flags[0].startswith("--to"), f"the refusal offers no cut: {message.strip()}")
    return flags
