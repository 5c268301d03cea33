"""The figures, against the same ones from ONNX Runtime's tensors, and the options that judge them."""

import itertools

import numpy as np
import onnx
import pytest

from tests.validate.models import IMAGES, activations, classifier, command, make_model, node, quantized, random, renamed

FLOAT = classifier()
QUANTIZED = quantized(FLOAT, IMAGES)

# Each layer's float tensor, and the tensor of the quantized model that holds it.
HOLDERS = {"x": "x", "relu1": "conv1", "pool": "pool", "relu2": "conv2", "conv3": "conv3", "sum": "sum", "tanh": "tanh"}


def by_tensor(report):
    return {layer["tensor"]: layer for layer in report["layers"]}


def constant(model, name):
    return next(onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer if tensor.name == name)


def assert_agrees(figures, expected, actual, step):
    expected, actual = expected.astype(np.float64).ravel(), actual.astype(np.float64).ravel()
    error = expected - actual
    assert figures["sqnr_db"] == pytest.approx(10 * np.log10(expected @ expected / (error @ error)), abs=0.1)
    cosine = expected @ actual / np.linalg.norm(expected) / np.linalg.norm(actual)
    assert 1 - figures["cosine"] == pytest.approx(1 - cosine, rel=0.03)
    assert figures["max_error"] == pytest.approx(np.abs(error).max(), abs=float(step))


def exact_bias(model):
    """With the bias already on the grid that HTP forces, so that ONNX Runtime runs the same model."""
    step = constant(model, "x.scale") * constant(model, "w1.scale")
    bias = next(tensor for tensor in model.graph.initializer if tensor.name == "b1")
    bias.CopyFrom(onnx.numpy_helper.from_array(np.rint(constant(model, "b1") / step) * step, "b1"))
    return model


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_every_figure_agrees_with_onnx_runtime(report, dtype):
    model = exact_bias(quantized(FLOAT, IMAGES, dtype, times={"conv3": 0.5, "sum": 3}))
    expected, actual = activations(FLOAT, IMAGES), activations(model, IMAGES)
    found = report(FLOAT, model, IMAGES)

    assert_agrees(found["outputs"]["logits"], expected["logits"], actual["logits"], constant(model, "logits.scale"))
    agreement = np.mean(expected["logits"].argmax(-1) == actual["logits"].argmax(-1))
    assert found["outputs"]["logits"]["top1_agreement"] == pytest.approx(agreement)
    for name, holder in HOLDERS.items():
        layer, step = by_tensor(found)[name], constant(model, f"{holder}.scale")
        assert layer["shape"] == list(expected[name].shape[1:])
        assert_agrees(layer["accumulated"], expected[name], actual[f"{holder}.dq"], step)
        stored = actual[f"{holder}.q"].astype(int)
        assert layer["range_used"] == pytest.approx((stored.max() - stored.min() + 1) / 256, abs=1 / 256)
        wanted = np.rint(expected[name] / step) + constant(model, f"{holder}.zero")
        outside = (wanted < np.iinfo(dtype).min) | (wanted > np.iinfo(dtype).max)
        assert layer["saturated"] == pytest.approx(outside.mean(), abs=1e-4)
        assert layer["float_range"] == pytest.approx([expected[name].min(), expected[name].max()], rel=1e-4)
    assert by_tensor(found)["conv3"]["saturated"] > 0.01


@pytest.mark.parametrize(("name", "inputs"), [("relu2", ["pool"]), ("conv3", ["relu2"]), ("sum", ["conv3", "pool"])])
def test_own_error_is_that_of_the_layer_on_the_float_input(report, name, inputs):
    expected, holder = activations(FLOAT, IMAGES), HOLDERS[name]
    feeds = {f"{HOLDERS[each]}.dq": expected[each] for each in inputs}
    alone = onnx.utils.Extractor(QUANTIZED).extract_model(list(feeds), [f"{holder}.dq"])

    own = by_tensor(report(FLOAT, QUANTIZED, IMAGES))[name]["own"]
    assert_agrees(
        own, expected[name], activations(alone, feeds)[f"{holder}.dq"], constant(QUANTIZED, f"{holder}.scale")
    )


def test_a_conv_whose_relu_went_into_its_encoding_is_compared_with_the_relu(report):
    found = report(FLOAT, QUANTIZED, IMAGES)
    layer = by_tensor(found)["relu1"]
    assert (layer["op"], layer["sources"]) == ("Conv+Relu", ["conv1.node", "relu1.node"])
    assert layer["own"]["sqnr_db"] > 35
    assert found["unmatched"] == {"quantized": [], "float": ["conv1", "conv2"]}


@pytest.mark.parametrize("keep_relu", [False, True])
@pytest.mark.parametrize("is_misleading", [False, True])
def test_tensors_are_found_under_other_names(report, keep_relu, is_misleading):
    model = quantized(FLOAT, IMAGES, keep_relu=keep_relu)
    swapped = {"conv3": "tanh", "tanh": "pool", "pool": "conv3"}
    other = renamed(model, lambda name: swapped.get(name, name) if is_misleading else f"t{name[::-1]}")

    found = report(FLOAT, other, IMAGES)
    assert found["layers"] == report(FLOAT, model, IMAGES)["layers"]
    assert is_misleading or "by its position" in found["warnings"][0]


def test_a_1d_model_is_matched_with_its_legal_2d_form(npuc, report, tmp_path):
    data = {"x": random(3, 1, 4, 30)}
    nodes = [node("Conv", ["x", "w"], "conv"), node("Tanh", ["conv"], "tanh"), node("Conv", ["tanh", "v"], "y")]
    model = make_model(nodes, {"x": data["x"][0]}, ["y"], {"w": random(6, 4, 3) / 4, "v": random(2, 6, 3)})
    onnx.save(quantized(model, data), tmp_path / "1d.onnx")
    command(npuc, "compile", "1d.onnx", "-o", "1d.npuc", "--emit-onnx", "2d.onnx", cwd=tmp_path)
    found = report(model, onnx.load(tmp_path / "2d.onnx"), data)
    assert found["layers"] == report(model, quantized(model, data), data)["layers"]


def test_an_early_step_is_not_taken_for_the_result_that_it_is_near(report):
    data = {"x": random(3, 1, 60)}
    names = ["x", *(f"step{i}" for i in range(8)), "scaled"]
    steps = [node("Mul", [before, f"{after}.c"], after) for before, after in itertools.pairwise(names)]
    whole, unrolled = (
        make_model([*nodes, node("Tanh", ["scaled"], "y")], {"x": data["x"][0]}, ["y"], constants)
        for nodes, constants in (
            ([node("Mul", ["x", "c"], "scaled")], {"c": np.float32(1.005**9)}),
            (steps, {f"{name}.c": np.float32(1.005) for name in names[1:]}),
        )
    )
    found = report(whole, quantized(unrolled, data, np.uint16), data)
    assert [layer["tensor"] for layer in found["layers"] if layer["own"]["sqnr_db"] > 70] == ["x", "scaled", "y"]
    assert found["unmatched"]["quantized"] == names[1:-1]


def test_a_tensor_that_equalization_rescaled_is_listed_and_not_blamed(report):
    gain = np.float32([0.4, 1, 2.5] * 4)
    equalized = classifier(
        w2=constant(FLOAT, "w2") * gain[:, None, None, None], w3=constant(FLOAT, "w3") / gain[:, None, None]
    )
    found = report(FLOAT, quantized(equalized, IMAGES), IMAGES)

    assert found["unmatched"]["quantized"] == ["conv2"]
    assert by_tensor(found)["conv3"]["sources"] == ["conv2.node", "conv3.node", "relu2.node"]
    assert min(layer["own"]["sqnr_db"] for layer in found["layers"]) > 25


@pytest.mark.parametrize(
    "flags", [[], ["--quantize-io"], ["--channels-last", "x"], ["--disable-pass", "cancel-transposes"]]
)
def test_a_context_gives_the_same_figures_whatever_its_edges(report, flags):
    plain, found = report(FLOAT, QUANTIZED, IMAGES), report(FLOAT, QUANTIZED, IMAGES, compiled=flags)
    assert found["outputs"] == plain["outputs"]
    for name, layer in by_tensor(plain).items():
        assert by_tensor(found)[name]["accumulated"] == pytest.approx(layer["accumulated"])


def test_a_context_brings_its_shapes_and_the_data_picks_a_graph(report):
    model = make_model([node("Tanh", ["x"], "y")], {"x": random(1, 4)}, ["y"])
    for port in (model.graph.input[0], model.graph.output[0]):
        port.type.tensor_type.shape.dim[1].dim_param = "n"
    found = report(model, model, {"x": random(3, 1, 7)}, "--precision", "fp16", compiled=["--dim", "n=4,7"])
    assert by_tensor(found)["y"]["shape"] == [1, 7]
    assert 60 < found["outputs"]["y"]["sqnr_db"] < 90


def test_threads_change_no_figure(report):
    assert report(FLOAT, QUANTIZED, IMAGES, "--threads", 1) == report(FLOAT, QUANTIZED, IMAGES, "--threads", 3)


def with_top_class():
    model = classifier()
    model.graph.node.append(node("ArgMax", ["logits"], "best", axis=1, keepdims=0))
    model.graph.output.append(onnx.helper.make_tensor_value_info("best", onnx.TensorProto.INT64, [1]))
    return model, quantized(model, IMAGES, times={"tanh": 100})


@pytest.mark.parametrize("form", ["npy", "txt"])
def test_agreement_and_accuracy(report, tmp_path, form):
    model, broken = with_top_class()
    expected, actual = (activations(each, IMAGES)["best"].ravel() for each in (model, broken))
    labels = np.concatenate([[-1], (expected[1:3] + 1) % 10, expected[3:]])
    (np.save if form == "npy" else np.savetxt)(tmp_path / f"labels.{form}", labels)
    outputs = report(model, broken, IMAGES, "--labels", tmp_path / f"labels.{form}")["outputs"]

    assert 0 < np.mean(expected == actual) < 1
    assert outputs["best"]["agreement"] == pytest.approx(np.mean(expected == actual))
    assert outputs["logits"]["top1_agreement"] == pytest.approx(np.mean(expected == actual))
    for output in outputs.values():
        assert output["float_accuracy"] == pytest.approx(9 / 11)
        assert output["accuracy"] == pytest.approx(np.mean(actual[1:] == labels[1:]))


@pytest.mark.parametrize(
    ("text", "message"),
    [("1\n" * 11, "11 labels"), ("10\n" * 12, "from 0 to 9"), ("1\ncat\n", "line 2: 'cat'"), ("", "no labels")],
)
def test_labels_that_do_not_fit_are_refused(validate, tmp_path, text, message):
    (tmp_path / "labels.txt").write_text(text)
    done = validate(FLOAT, QUANTIZED, IMAGES, "--labels", tmp_path / "labels.txt")
    assert (done.status, done.out) == (1, "")
    assert message in done.err


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--min-sqnr", "-5"], 0, ""),
        (["--min-sqnr", "60"], 1, "'logits' has an SQNR of"),
        (["--min-sqnr", "log*=-5", "--min-sqnr", "60"], 0, ""),
        (["--min-sqnr", "logit=5"], 2, "did you mean 'logits'"),
        (["--min-sqnr", "best=5"], 2, "agreement"),
        (["--min-sqnr", "nan"], 2, "DB or OUTPUT=DB"),
        (["--ignore", "nothing"], 2, "matches no output"),
        (["--ignore", "*"], 2, "no output to compare"),
        (["--max-memory", "1K"], 1, "the limit is 1.0 KiB"),
    ],
)
def test_thresholds_and_wrong_usage(validate, flags, status, message):
    done = validate(*with_top_class(), IMAGES, *flags)
    assert done.status == status
    assert message in done.err


def test_an_ignored_output_is_neither_scored_nor_blamed_for(report):
    data = {"x": random(4, 1, 50)}
    model = make_model([node("Tanh", ["x"], "a"), node("Sin", ["x"], "b")], {"x": data["x"][0]}, ["a", "b"])
    broken = quantized(model, data, times={"b": 16})
    assert report(model, broken, data)["blame"][0]["tensor"] == "b"

    found = report(model, broken, data, "--ignore", "b", "--min-sqnr", 30)
    assert list(found["outputs"]) == ["a"]
    assert "b" not in [culprit["tensor"] for culprit in found["blame"]]


@pytest.mark.parametrize(("offset", "sqnr", "cosine"), [(0, 200, 1), (1, -200, 0)])
def test_an_all_zero_reference_has_a_defined_result(report, offset, sqnr, cosine):
    zeros = {"x": np.zeros((2, 1, 6), np.float32)}
    first, second = (
        make_model([node("Add", ["x", "c"], "y")], {"x": zeros["x"][0]}, ["y"], {"c": np.float32(c)})
        for c in (0, offset)
    )
    found = report(first, second, zeros)
    assert (found["outputs"]["y"]["sqnr_db"], found["outputs"]["y"]["cosine"]) == (sqnr, cosine)
    assert any("all zeros" in warning for warning in found["warnings"])


def test_models_that_do_not_belong_together(validate):
    other = make_model([node("Relu", ["x"], "logits")], {"x": IMAGES["x"][0]}, ["logits"])
    assert "'logits' is float32[1,10] in the float model" in validate(FLOAT, other, IMAGES).err
    assert "it should come first" in validate(QUANTIZED, FLOAT, IMAGES).err
