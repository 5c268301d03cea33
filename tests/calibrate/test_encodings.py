import json

import numpy as np
import onnx
import pytest

from tests.acceptance.command import ROOT, call, run
from tests.calibrate.bench import convnet, sqnr

FROM_AIMET = ROOT / "tests" / "calibrate" / "aimet"  # bench/quantize/aimet.py wrote it, with aimet-onnx 2.42.0.


def linear_relu(net):
    return net.op("Relu", net.op("MatMul", net.input(4, 8), net.const(net.random(8, 3))))


WEIGHT_SCALES = [0.02, 0.03, 0.025]


def old(scale, offset, symmetric="False"):
    return {"bitwidth": 8, "dtype": "int", "is_symmetric": symmetric, "scale": scale, "offset": offset}


def flat(name, scale, offset, kind="PER_TENSOR"):
    return {"name": name, "enc_type": kind, "dtype": "INT", "bw": 8, "scale": scale, "offset": offset}


FILES = {
    "0.6.1": {
        "activation_encodings": {"x0": [old(0.03, -100)], "relu_1_out": [old(0.04, 0)]},
        "param_encodings": {"c0": [old(scale, -128, "True") for scale in WEIGHT_SCALES]},
    },
    "1.0.0": {
        "activation_encodings": [flat("x0", [0.03], [-100]), flat("relu_1_out", [0.04], [0])],
        "param_encodings": [flat("c0", WEIGHT_SCALES, [-128] * 3, "PER_CHANNEL")],
    },
    "2.0.0": {
        "encodings": [
            {"name": "x0", "output_dtype": "uint8", "y_scale": 0.03, "y_zero_point": 100},
            {"name": "relu_1_out", "output_dtype": "uint8", "y_scale": 0.04},
            {"name": "c0", "output_dtype": "int8", "y_scale": WEIGHT_SCALES, "axis": -1},
        ]
    },
}


def write(b, contents, version="2.0.0"):
    path = b.folder / "model.encodings"
    path.write_text(json.dumps({"version": version, **contents}, indent=1))
    return path


def rounded(values, scale, least, most):
    return np.clip(np.rint(values / np.float32(scale)), least, most) * np.float32(scale)


@pytest.mark.parametrize("version", FILES)
@pytest.mark.parametrize("with_data", [False, True])
def test_a_file_is_honoured_exactly(bench, version, with_data):
    b = bench(linear_relu)
    result = b.quantize("--encodings", write(b, FILES[version], version), "--scheme", "16a8w", data=with_data)

    weight = np.frombuffer(b.net.constants[0].raw_data, np.float32).reshape(8, 3)
    product = rounded(b.unseen["x0"], 0.03, -100, 155) @ rounded(weight, WEIGHT_SCALES, -128, 127)
    np.testing.assert_allclose(b.results(result.path)["relu_1_out"], rounded(product, 0.04, 0, 255), atol=1e-6)
    assert (result.complaints(), result.count("Convert")) == ([], 0)


@pytest.mark.parametrize("path", sorted(FROM_AIMET.glob("*.encodings")), ids=lambda path: path.stem)
def test_files_from_the_real_aimet_give_what_it_simulates(npuc, tmp_path, path):
    context, simulated = tmp_path / "model.npuc", np.load(FROM_AIMET / "simulated.npz")
    kind = path.stem.split("-")[0]
    strict = ["--strict"] if kind == "8a8w" else []  # The blocks are too small for HTP, so they run on the CPU.
    call(npuc, "compile", FROM_AIMET / "float.onnx", "--encodings", path, "-o", context, *strict)
    np.savez(tmp_path / "inputs.npz", x0=simulated["x0"])
    (found,) = run(npuc, context, tmp_path / "inputs.npz").values()

    # At 16 bits, HTP's own encoding of Tanh and the int32 biases move the result by a few steps.
    assert sqnr(simulated[kind], found) > (200 if kind == "8a8w" else 80)


def test_block_multipliers_may_be_an_object_as_in_2_1_0(npuc, tmp_path):
    contents = json.loads((FROM_AIMET / "lpbq-2.0.0.encodings").read_text()) | {"version": "2.1.0"}
    for entry in (entry for entry in contents["encodings"] if "per_block_int_scale" in entry):
        multipliers, scales = entry.pop("per_block_int_scale"), entry.pop("per_channel_float_scale")
        entry["y_scale"] = {"x": multipliers, "x_scale": np.ravel(scales).tolist(), "axis": 1 - entry["axis"]}
    (tmp_path / "new").write_text(json.dumps(contents))

    for name, path in (("old", FROM_AIMET / "lpbq-2.0.0.encodings"), ("new", tmp_path / "new")):
        call(npuc, "quantize", FROM_AIMET / "float.onnx", "--encodings", path, "-o", tmp_path / f"{name}.onnx")
    assert (tmp_path / "old.onnx").read_bytes() == (tmp_path / "new.onnx").read_bytes()


def test_a_partial_file_is_completed_or_its_gaps_are_listed(bench):
    b = bench(linear_relu)
    path = write(b, {"encodings": FILES["2.0.0"]["encodings"][:1]})

    assert "'relu_1_out'" in b.refusal("--encodings", path, data=False)
    result = b.quantize("--encodings", path)
    assert result.tensor("matmul_0", 0)["encoding"]["zero_point"] == [100]
    assert result.complaints() == []
    assert b.quality(result) > 30


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_way_a_file_is_saved_changes_nothing(bench, codec):
    b = bench(linear_relu)
    path = write(b, FILES["2.0.0"])
    clean = b.quantize("--encodings", path, data=False).path.read_bytes()
    text = "# exported\n// for v73\n\n" + path.read_text().replace("[\n", "[ /* é */\n\n  # one entry\n")
    (b.folder / "модель é.encodings").write_bytes(text.replace("\n", "\r\n").encode(codec))
    assert b.quantize("--encodings", b.folder / "модель é.encodings", data=False).path.read_bytes() == clean


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "c00"}, "did you mean 'c0'"),
        ({"name": "x0"}, "twice"),
        ({"output_dtype": "float8e4m3fn"}, "HTP has no 'float8e4m3fn'"),
        ({"y_scale": [0.1, 0.2]}, "2 scales"),
        ({"y_scale": [0.1, 0, 0.2]}, "not a positive float"),
        ({"y_scale": "big"}, "where a number should"),
        ({"y_zero_point": [0, 0, 300]}, "outside -128..127"),
        ({"axis": 2}, "no axis 2"),
    ],
)
def test_an_entry_that_does_not_fit_is_refused_by_name(bench, change, message):
    b = bench(linear_relu)
    *rest, weight = FILES["2.0.0"]["encodings"]
    assert message in b.refusal("--encodings", write(b, {"encodings": [*rest, weight | change]}))


def test_an_encoding_that_htp_forces_is_a_reported_repair(bench):
    b = bench(lambda net: net.op("Sigmoid", net.input(4, 8)))
    entries = [
        {"name": name, "output_dtype": "uint16", "y_scale": 1e-4, "y_zero_point": 30000}
        for name in ("x0", "sigmoid_0_out")
    ]
    result = b.quantize("--encodings", write(b, {"encodings": entries}), data=False)

    assert [decision["topic"] for decision in result.report["decisions"] if decision["kind"] == "repair"] == [
        "fixed-output"
    ]
    assert result.tensor("sigmoid_0")["encoding"]["scale"] == [1 / 65536]


@pytest.mark.parametrize(
    ("version", "flags"),
    [
        ("0.6.1", ()),
        ("1.0.0", ("--scheme", "16a4w-block", "--block-size", 8)),
        ("2.0.0", ("--scheme", "16a4w-block", "--block-size", 8)),
        ("1.0.0", ("--layer", "conv_2=fp16")),
        ("2.0.0", ("--layer", "conv_2=16a16w", "--layer", "gemm*=fp16")),
    ],
)
def test_emitted_encodings_give_the_same_model_again(bench, version, flags):
    b = bench(convnet)
    path = b.folder / "ours.encodings"
    first = b.quantize(*flags, "--emit-encodings", path, "--encodings-version", version)
    second = b.quantize("--encodings", path, source=f"{path}.onnx", data=False)

    assert json.loads(path.read_text())["version"] == version
    assert [op["type"] for op in second.ops] == [op["type"] for op in first.ops]
    assert np.array_equal(*(b.results(result.path)[b.outputs[0]] for result in (first, second)))


def test_a_second_encoding_of_a_tensor_follows_an_op_that_aimet_quantizes(bench):
    def scores(net):
        x = net.op("Relu", net.input(2, 8, 8))
        return net.op("MatMul", x, net.op("Transpose", x, perm=[0, 2, 1]))

    b = bench(scores)
    path = b.folder / "ours.encodings"
    first = b.quantize("--scheme", "16a8w", "--emit-encodings", path)
    names = {entry["name"] for entry in json.loads(path.read_text())["encodings"]}
    encoded = [node.op_type for node in onnx.load(f"{path}.onnx").graph.node if node.output[0] in names]
    assert "Clip" in encoded and not {"Identity", "Reshape"} & set(encoded)
    second = b.quantize("--encodings", path, source=f"{path}.onnx", data=False)
    assert np.array_equal(*(b.results(result.path)[b.outputs[0]] for result in (first, second)))


def test_a_shifted_zero_point_is_refused(bench):
    contents = FILES["1.0.0"] | {"param_encodings": [flat("c0", [0.02], [-128]) | {"zero_point_shift": [0.5]}]}
    b = bench(linear_relu)
    assert "zero_point_shift is 0.5" in b.refusal("--encodings", write(b, contents, "1.0.0"))


def test_an_entry_for_what_was_folded_is_a_warning(bench):
    def clipped(net):
        product = net.op("MatMul", net.input(4, 8), net.const(net.random(8, 3)))
        return net.op("Clip", product, net.const(np.float32(0)), net.const(np.float32(6)))

    b = bench(clipped)
    names = ("x0", "c1", "c2", "clip_1_out")
    entries = [{"name": name, "output_dtype": "uint8", "y_scale": 0.03, "y_zero_point": 50} for name in names]
    decisions = b.quantize("--encodings", write(b, {"encodings": entries}), data=False).report["decisions"]
    assert "'c1', 'c2'" in next(each["message"] for each in decisions if each["topic"] == "unused-encodings")


def test_the_tensor_before_a_leaky_relu_needs_no_entry(bench):
    b = bench(lambda net: net.op("LeakyRelu", net.conv(net.input(1, 4, 8, 8), 4, 4, 1, 1), alpha=0.25))
    entries = [
        {"name": "x0", "output_dtype": "uint8", "y_scale": 1 / 32, "y_zero_point": 128},
        {"name": b.outputs[0], "output_dtype": "uint8", "y_scale": 1 / 32, "y_zero_point": 48},
    ]
    assert b.quality(b.quantize("--encodings", write(b, {"encodings": entries}), data=False)) > 28


def test_every_entry_of_version_2_has_a_scale_as_aimet_needs(bench):
    b = bench(convnet)
    b.quantize("--layer", "conv_2=fp16", "--emit-encodings", b.folder / "ours")
    assert all("y_scale" in entry for entry in json.loads((b.folder / "ours").read_text())["encodings"])
