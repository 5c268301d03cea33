"""A message names the keyword in Python and the flag in the command, and either can be pasted."""

import re
import subprocess

import npuc
import numpy as np
import onnx
import pytest

from tests.acceptance.command import ROOT
from tests.python.models import classifier, parse, samples

OPEN = parse("(float[n,2] x, float[?,2] z) => (float[?,2] y) { y = Concat<axis=0>(x, z) }")
DYNAMIC = parse("(float[4] x) => (int64[1,?] y) { r = Relu(x)  y = NonZero(r) }")


def pasted(message, keyword, **names):
    return eval(f"dict({message[message.rindex(keyword + '=') :]})", names)


def test_offered_shapes_compile():
    with pytest.raises(npuc.Error) as refusal:
        npuc.compile(OPEN)
    assert pasted(str(refusal.value), "dims", N=3) == {"dims": {"n": 3}, "input_shapes": {"z": (3, 2)}}
    assert npuc.load(npuc.compile(OPEN, **pasted(str(refusal.value), "dims", N=3))).get_outputs()[0].shape == [6, 2]


def test_an_offered_cut_compiles_whatever_the_name():
    model = onnx.ModelProto()
    model.CopyFrom(DYNAMIC)
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = name = '-a "b" \\n\n'
    with pytest.raises(npuc.Error) as refusal:
        npuc.compile(model)
    offered = re.search(r"cut_to=.*", str(refusal.value))[0]
    assert npuc.load(npuc.compile(model, **pasted(offered, "cut_to"))).get_outputs()[0].name == name


def test_the_command_offers_flags(command, tmp_path):
    onnx.save(OPEN, tmp_path / "open.onnx")
    done = subprocess.run([command, "check", tmp_path / "open.onnx"], capture_output=True, text=True)
    assert "--dim n=N --input-shape z=N,2" in done.stderr


def test_suggested_layers_are_printed_as_the_keyword():
    report = npuc.validate(classifier(), npuc.quantize(classifier(), samples(), scheme="8a4w"), samples())
    offered = re.search(r"layers=\{.*?\}", str(report), re.DOTALL)[0]
    assert pasted(offered, "layers") == {"layers": report.suggested_layers}


@pytest.mark.parametrize(
    "options",
    [
        {"block_size": 3},
        {"ranges": "x"},
        {"layers": {"x*": "fp16"}},
        {"cut_to": "nothing"},
        {"state": {"a": "b"}},
        {"disabled_passes": "x"},
        {"max_memory": -1},
    ],
    ids=str,
)
def test_an_error_names_its_keyword(options):
    with pytest.raises(npuc.Error, match=next(iter(options))) as refusal:
        npuc.quantize(classifier(), samples(), **options)
    assert "--" not in str(refusal.value)


def test_library_code_quotes_no_flag():
    folders = ("canonicalize", "core", "delegate", "frontend", "quant", "runtime", "serializer", "validate", "api")
    writes_for_the_command = (
        "api/cli/",
        "api/compiler/html_report.cpp",
        "core/support/spelling.cpp",
        "delegate/target/op_page.cpp",
    )
    quoted = [
        f"{file}: {text}"
        for folder in folders
        for file in (ROOT / folder).rglob("*.cpp")
        if not file.relative_to(ROOT).as_posix().startswith(writes_for_the_command)
        for text in re.findall(r'"(?:[^"\\\n]|\\.)*"', file.read_text())
        if re.search(r"--[a-z]", text)
    ]
    assert quoted == [], "core/support/spelling.h names an option"


def test_validate_asks_for_the_fixed_input_and_not_for_shapes():
    model = parse(
        "(float[n,4] x, int64[1] k) => (float[?,?] y) { y = Reshape(x, shape)  shape = Concat<axis=0>(k, rest) }",
        rest=np.array([-1]),
    )
    compiled = npuc.compile(model, dims={"n": 2}, input_values={"k": 4})
    with pytest.raises(npuc.Error, match=r'input_values=\{"k": V\}'):
        npuc.validate(model, compiled, np.ones((2, 4), np.float32))
