"""Help, version, colour and nearest matches, for the program and for the command that pip installs in front of it."""

import os
import pty
import re
import shlex
import subprocess
import sys

import npuc
import pytest

from tests.acceptance.command import call
from tests.python.models import DENOISER

MODEL = DENOISER / "float.onnx"


def test_each_command_has_help_with_examples_of_its_own_flags(command):
    names = re.findall(r"^  (\w+) ", call(command, "--help"), re.MULTILINE)
    assert {"compile", "check", "run", "inspect", "quantize", "validate", "bench"} <= set(names)
    for name in names:
        options, examples = re.split(r"\nExamples?:\n", call(command, name, "--help"))
        for example in examples.replace("\\\n", "").splitlines():
            words = shlex.split(example)
            assert words[:2] == ["npuc", name]
            assert all(re.search(rf" {word}\b", options) for word in words if re.match("--?[a-z]", word))


def test_the_installed_command_is_the_program(command):
    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(command.parent / "python")}
        done = subprocess.run(
            [sys.executable, "-m", "npuc", *arguments], env=environment, capture_output=True, text=True
        )
        return done.returncode, done.stdout

    assert run("--version") == (0, f"npuc {npuc.__version__}\n")
    assert run("check", "absent.onnx") == (1, "")
    assert run("chekc") == (2, "")


@pytest.mark.parametrize(
    ("on_terminal", "variables", "coloured"),
    [(True, {}, True), (True, {"NO_COLOR": "1"}, False), (True, {"TERM": "dumb"}, False), (False, {}, False)],
)
def test_colour(command, on_terminal, variables, coloured):
    reader, writer = pty.openpty() if on_terminal else os.pipe()
    subprocess.run([command, "check", "absent.onnx"], stderr=writer, env={"TERM": "xterm"} | variables)
    message = os.read(reader, 4096)
    os.close(reader)
    os.close(writer)
    assert b"absent.onnx" in message
    assert (b"\x1b" in message) == coloured


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        (["chekc", MODEL], "check"),
        (["check", MODEL, "--stritc"], "--strict"),
        (["check", MODEL, "--target", "sn8650"], "SM8650"),
        (["check", MODEL, "--disable-pass", "lift1d"], "lift-1d"),
        (["check", MODEL, "--to", "/Abs_output0"], "/Abs_output_0"),
        (["check", MODEL, "--from", "/Abs_output0"], "/Abs_output_0"),
        (["check", MODEL, "--input-shape", "nosy=1,1,16000"], "noisy"),
        (["check", MODEL, "--channels-last", "nosy"], "noisy"),
        (["validate", MODEL, MODEL, "--data", DENOISER / "noisy.npy", "--ignore", "denoisd"], "denoised"),
        (["validate", MODEL, MODEL, "--data", DENOISER / "noisy.npy", "--state", "denoisd=noisy"], "denoised"),
        (["validate", MODEL, MODEL, "--data", f"nosy={DENOISER / 'noisy.npy'}"], "noisy"),
    ],
)
def test_a_mistyped_name_gets_the_nearest(command, arguments, meant):
    done = subprocess.run([command, *arguments], capture_output=True, text=True)
    assert done.returncode != 0
    assert f"did you mean '{meant}'?" in done.stderr
