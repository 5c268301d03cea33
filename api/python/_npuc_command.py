"""The `npuc` command as pip installs it: the native program, told which Python it came with.

It stands outside the package so that starting it imports neither NumPy nor the extension module.
"""

from __future__ import annotations

import os
import signal
import sys
from importlib.util import find_spec


def native_program() -> str:
    spec = find_spec("npuc")
    for folder in (spec and spec.submodule_search_locations) or []:
        if os.path.exists(program := os.path.join(folder, "bin", "npuc")):
            return program
    sys.exit("error: the npuc package has no bin/npuc; install it again")


def main() -> None:
    os.environ.setdefault("NPUC_PYTHON", sys.executable)  # Where the program finds Qualcomm's wheel and PyTorch.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(native_program(), ["npuc", *sys.argv[1:]])
