"""Runs a command that is written in Python. api/cli/python_command.cpp has parsed its flags, and started this."""

from __future__ import annotations

import importlib
import json
import os
import signal
import sys
from typing import Any

from npuc import _native
from npuc._errors import Error, UsageError


def decoded(value: Any) -> Any:
    """Each character of a string stands for a byte, and "$pairs" for a dict in that order."""
    if isinstance(value, str):
        return os.fsdecode(value.encode("latin-1"))
    if isinstance(value, list):
        return [decoded(item) for item in value]
    if isinstance(value, dict):
        pairs = value["$pairs"] if list(value) == ["$pairs"] else value.items()
        return {decoded(key): decoded(item) for key, item in pairs}
    return value


def print_result(text: str) -> None:
    try:
        print(text.rstrip("\n"), flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python tries again as it ends.
        raise Error(f"cannot write the result: {error.strerror}") from error


def print_error(message: str) -> None:
    is_coloured = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("NO_COLOR")
    print("\x1b[1;31merror:\x1b[0m" if is_coloured else "error:", message, file=sys.stderr)


def run(module: str, request_file: int) -> int:
    """Calls main(request) of the module, and gives the exit status."""
    with open(request_file, "rb") as file:
        request = decoded(json.load(file))
    _native.spell_options_as_flags()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that half-written files are removed.
    try:
        return int(importlib.import_module(module).main(request))
    except Error as error:
        print_error(str(error))
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        print_error("there is not enough memory")
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception as error:
        print_error(f"internal error: {type(error).__name__}: {error}")
    return 1
