import ast
import json
import os
import subprocess
import sys
import typing
from pathlib import Path

import npuc
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from npuc import _native, _options

from tests.acceptance.command import call
from tests.python.models import DENOISER, classifier, parse, random, samples

QUANTIZED = DENOISER / "16a8w.onnx"


def test_every_form_of_a_model_gives_the_commands_context(command, tmp_path):
    printed = call(command, "compile", QUANTIZED, "-o", tmp_path / "m.npuc", "--target", "SM8650")
    for model in (QUANTIZED, str(QUANTIZED), QUANTIZED.read_bytes(), onnx.load(QUANTIZED)):
        compiled = npuc.compile(model, target="SM8650")
        assert compiled.to_bytes() == (tmp_path / "m.npuc").read_bytes()
        assert f"{compiled}\n" == f"{compiled!r}\n" == printed
        assert compiled.target == "SM8650"


def test_check_has_the_commands_decisions(command):
    report = npuc.check(QUANTIZED)
    expected = json.loads(call(command, "check", QUANTIZED, "--json"))
    assert json.loads(report.to_json()) == expected
    assert [vars(decision) for decision in report.decisions] == expected["decisions"]
    assert report.to_text(verbose=True) == call(command, "check", QUANTIZED, "--verbose")


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"quantize_io": True}, ["--quantize-io"]),
        ({"channels_last": "noisy"}, ["--channels-last", "noisy"]),
        ({"disabled_passes": ("lift-1d", "fuse-clamp")}, ["--disable-pass", "lift-1d", "--disable-pass", "fuse-clamp"]),
    ],
)
def test_a_keyword_is_its_flag(command, tmp_path, options, flags):
    call(command, "compile", QUANTIZED, "-o", tmp_path / "m.npuc", *flags)
    context = npuc.compile(QUANTIZED, **options).to_bytes()
    assert context == (tmp_path / "m.npuc").read_bytes()
    assert context != npuc.compile(QUANTIZED).to_bytes()


def test_cuts_and_shapes(tmp_path):
    model = parse("(float[n,4] x) => (float[n,4] y) { a = Neg(x)  b = Relu(a)  y = Exp(b) }")
    compiled = npuc.compile(model, input_shapes={"x": np.array([2, 4])}, cut_to="b", dump_ir=tmp_path / "ir")
    compiled.save(onnx=tmp_path / "legal.onnx", rest=tmp_path / "rest.onnx")
    x = random(2, 4)
    (b,) = ort.InferenceSession(tmp_path / "legal.onnx").run(["b"], {"x": x})
    np.testing.assert_array_equal(b, np.maximum(-x, 0))
    assert [node.op_type for node in onnx.load(tmp_path / "rest.onnx").graph.node] == ["Exp"]
    assert any((tmp_path / "ir").iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "SN8650"}, "did you mean 'SM8650'"),
        ({"taget": "v73"}, "did you mean 'target'"),
        ({"disabled_passes": "fuse-clam"}, "did you mean 'fuse-clamp'"),
        ({"target": 73}, "target takes a string, not 73"),
        ({"strict": "no"}, "strict takes True or False"),
        ({"dims": {"n": 1.5}}, r"dims\['n'\] takes a whole number"),
        ({"input_shapes": [1, 16]}, "input_shapes takes a dict"),
        ({"example_inputs": random(1, 16)}, "is for a torch.nn.Module"),
    ],
)
def test_a_wrong_keyword_is_a_usage_error(options, message):
    with pytest.raises(npuc.UsageError, match=message):
        npuc.check(classifier(), **options)


@pytest.mark.parametrize(
    ("function", "keywords"),
    [
        (lambda **options: npuc.check(classifier(), **options), _options.CompileOptions),
        (lambda **options: npuc.load(npuc.compile(classifier()), **options), _options.SessionOptions),
        (lambda **options: npuc.quantize(classifier(), samples(), **options), _options.QuantizeOptions),
        (lambda **options: npuc.validate(classifier(), classifier(), samples(), **options), _options.ValidateOptions),
    ],
)
def test_the_typed_keywords_are_those_that_are_taken(function, keywords):
    with pytest.raises(npuc.UsageError) as raised:
        function(xxxxxxxxxxxx=1)
    assert set(str(raised.value).split("the options are ")[1].split(", ")) == set(typing.get_type_hints(keywords))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("absent.onnx", "absent.onnx"),
        (b"not a model", "ONNX"),
        (7, "not int"),
        ("", "not a path"),
        ("a\0b", "not a path"),
    ],
)
def test_a_wrong_model_is_an_error(model, message):
    with pytest.raises(npuc.Error, match=message):
        npuc.compile(model)


def test_saving_loses_nothing(tmp_path):
    source = tmp_path / "m.onnx"
    onnx.save(classifier(), source)
    before, compiled = source.read_bytes(), npuc.compile(source, target="SM8650")
    for save in (compiled.save, compiled.save_for_device):
        with pytest.raises(npuc.UsageError, match="also an input"):
            save(source)
    with pytest.raises(npuc.Error, match="absent"):
        compiled.save(tmp_path / "m.npuc", onnx=tmp_path / "absent" / "legal.onnx")
    assert list(tmp_path.iterdir()) == [source]
    assert source.read_bytes() == before


@pytest.mark.parametrize("modules", ["npuc, onnx, onnxruntime", "onnxruntime, onnx, npuc"])
def test_it_loads_beside_other_users_of_protobuf(command, modules):
    script = f"""import sys, {modules}
model = onnx.load({str(QUANTIZED)!r})
npuc.compile(model), onnx.checker.check_model(model), onnxruntime.InferenceSession(model.SerializeToString())
assert "torch" not in sys.modules"""
    environment = os.environ | {"PYTHONPATH": str(command.parent / "python")}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_stub_names_what_the_extension_has():
    def declared(body):
        names = {
            getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", "_"): node for node in body
        }
        return {name: node for name, node in names.items() if not name.startswith("_")}

    def public(value):
        return {name for name in dir(value) if not name.startswith("_")}

    stub = declared(ast.parse(Path(npuc.__file__).with_name("_native.pyi").read_text()).body)
    assert set(stub) == public(_native)
    for name, node in stub.items():
        if isinstance(node, ast.ClassDef):
            assert set(declared(node.body)) == public(getattr(_native, name))
