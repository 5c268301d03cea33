"""The `npuc` command as pip installs it: the native program, after any .pt2 among its arguments has become ONNX.

It stands outside the package so that starting it imports neither NumPy nor the extension module.
"""

from __future__ import annotations

import os
import signal
import sys
from importlib.util import find_spec

MODEL_COMMANDS = ("compile", "check", "quantize", "validate")


def native_program() -> str:
    spec = find_spec("npuc")
    for folder in (spec and spec.submodule_search_locations) or []:
        if os.path.exists(program := os.path.join(folder, "bin", "npuc")):
            return program
    sys.exit("error: the npuc package has no bin/npuc; install it again")


def pt2_models(arguments: list[str]) -> list[str]:
    if not arguments or arguments[0] not in MODEL_COMMANDS:
        return []
    return [
        word
        for before, word in zip(arguments, arguments[1:], strict=False)  # noqa: RUF007
        if word.endswith(".pt2") and os.path.isfile(word) and not before.startswith(("-o", "--output", "--emit"))
    ]


def run_on_exports(program: str, arguments: list[str], models: list[str]) -> int:
    import subprocess
    import tempfile

    import npuc

    with tempfile.TemporaryDirectory(prefix="npuc-") as folder:
        for index, model in enumerate(dict.fromkeys(models)):
            # Were an output the model itself, the program would see that it is this file, and refuse.
            exported = os.path.join(folder, str(index), os.path.basename(model) + ".onnx")
            os.mkdir(os.path.dirname(exported))
            try:
                proto = npuc.from_torch(model)
            except npuc.Error as error:
                sys.exit(f"error: {error}")
            import onnx

            onnx.save_model(proto, exported, save_as_external_data=True)
            arguments = [exported_word(word, model, exported) for word in arguments]
        status = subprocess.run([program, *arguments], check=False).returncode
    return status if status >= 0 else 128 - status


def exported_word(word: str, model: str, exported: str) -> str:
    flag, equals, path = word.partition("=") if word.startswith("--") else ("", "", word)
    return flag + equals + exported if os.path.exists(path) and os.path.samefile(path, model) else word


def main() -> None:
    program, arguments = native_program(), sys.argv[1:]
    os.environ.setdefault("NPUC_PYTHON", sys.executable)  # Where the program finds Qualcomm's wheel.
    if models := pt2_models(arguments):
        try:
            sys.exit(run_on_exports(program, arguments, models))
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(program, ["npuc", *arguments])
