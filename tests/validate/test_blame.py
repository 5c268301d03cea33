"""Each kind of fault is put into a model, and must be found and named."""

import numpy as np
import pytest

from tests.validate.models import IMAGES, activations, classifier, make_model, node, quantized, random

FLOAT = classifier()


def first(report):
    return report["blame"][0]["tensor"], report["blame"][0]["cause"]


def flags(report):
    return {layer["glob"]: layer["scheme"] for layer in report["suggested_layers"]}


@pytest.mark.parametrize(("factor", "cause"), [(16, "range too wide"), (1 / 16, "range too narrow")])
@pytest.mark.parametrize(
    ("broken", "tensor"),
    [
        ("x", "x"),
        ("conv1", "relu1"),
        ("pool", "pool"),
        ("conv2", "relu2"),
        ("sum", "sum"),
        ("flat", "flat"),
        ("logits", "logits"),
    ],
)
def test_a_wrong_scale_is_blamed_first(report, broken, tensor, factor, cause):
    found = report(FLOAT, quantized(FLOAT, IMAGES, times={broken: factor}), IMAGES)
    assert first(found) == (tensor, cause)
    assert len(found["blame"]) == 1


def test_the_flags_name_the_float_models_nodes(report):
    found = report(FLOAT, quantized(FLOAT, IMAGES, times={"conv2": 16}), IMAGES)
    assert found["blame"][0]["sources"] == ["conv2.node", "relu2.node"]
    assert flags(found) == {"conv2.node": "16a8w", "relu2.node": "16a8w"}
    assert flags(report(FLOAT, quantized(FLOAT, IMAGES, times={"x": 16}), IMAGES)) == {"conv1.node": "16a8w"}


def test_the_noisiest_layer_is_not_blamed_if_the_output_does_not_feel_it(report):
    data = {"x": random(4, 1, 200)}
    nodes = [node("Sin", ["x"], "aside"), node("Mul", ["aside", "c"], "small"), node("Tanh", ["x"], "main")]
    model = make_model(
        [*nodes, node("Add", ["main", "small"], "y")], {"x": data["x"][0]}, ["y"], {"c": np.float32(1e-3)}
    )
    found = report(model, quantized(model, data, times={"aside": 100, "main": 8}), data)
    assert min(found["layers"], key=lambda layer: layer["own"]["sqnr_db"])["tensor"] == "aside"
    assert [culprit["tensor"] for culprit in found["blame"]] == ["main"]


def test_one_bad_sample_among_many_is_enough(report):
    calm = {"x": random(200, 1, 64)}
    model = make_model([node("Neg", ["x"], "y")], {"x": calm["x"][0]}, ["y"])
    data = {"x": calm["x"].copy()}
    data["x"][137] *= 10
    assert first(report(model, quantized(model, calm, times={"y": 10}), data))[1] == "range too narrow"


def attention(masking):
    nodes = [
        node("Mul", ["hidden", "low"], "mask"),
        node("Add", ["scores", "mask"], "masked"),
        node("Softmax", ["masked"], "weights"),
    ]
    hidden = (np.arange(16) > np.arange(5, 11)[:, None]).astype(np.float32).reshape(6, 1, 1, 16)
    data = {"scores": 2 * random(6, 1, 16, 16), "hidden": hidden}
    return make_model(nodes, {k: v[0] for k, v in data.items()}, ["weights"], {"low": np.float32(masking)}), data


@pytest.mark.parametrize(("masking", "dtype"), [(-3.4e38, np.uint16), (-1e4, np.uint8)])
def test_an_attention_mask_is_named(report, masking, dtype):
    model, data = attention(masking)
    found = report(model, quantized(model, data, dtype), data)
    assert first(found) == ("masked", "outlier")
    assert "attention mask 'mask'" in found["blame"][0]["evidence"]


def test_a_mask_that_the_quantizer_clamped_is_not_blamed(report):
    (model, data), (clamped, _) = attention(-3.4e38), attention(-100)
    found = report(model, quantized(clamped, data, np.uint16, times={"weights": 200}), data)
    assert [culprit["tensor"] for culprit in found["blame"]] == ["weights"]


def test_a_few_large_values_are_an_outlier(report):
    data = {"x": random(4, 1, 500)}
    data["x"][:, :, 0] = 300
    model = make_model([node("Tanh", ["x"], "y")], {"x": data["x"][0]}, ["y"])
    assert first(report(model, quantized(model, data), data)) == ("x", "outlier")


@pytest.mark.parametrize(("target", "scheme"), [("v73", "16a16w"), ("v69", "fp16")])
def test_coarse_weights(report, target, scheme):
    gain = np.float32([60] + [1] * 11)[:, None, None]
    model = classifier(w2=random(12, 8, 3, 3) / 8 * gain[..., None], w3=random(8, 12, 1, 1) / 4 * (gain == 1))
    found = report(model, quantized(model, IMAGES, np.uint16, per_channel=False), IMAGES, "--target", target)
    assert first(found) == ("relu2", "coarse weights")
    assert "per channel" in found["blame"][0]["advice"]
    assert flags(found)["conv2.node"] == scheme


def test_weights_from_another_checkpoint(report):
    other = quantized(classifier(w2=random(12, 8, 3, 3, seed=1) / 8), IMAGES)
    assert first(report(FLOAT, other, IMAGES)) == ("relu2", "other weights")


def test_a_range_that_htp_forces_is_not_to_be_calibrated(report):
    data = {"x": random(4, 1, 500) / 4}
    model = make_model([node("Softmax", ["x"], "y")], {"x": data["x"][0]}, ["y"])
    whole_range = 1 / activations(model, data)["y"].max()
    found = report(model, quantized(model, data, times={"y": whole_range}), data)
    assert first(found) == ("y", "range too wide")
    assert found["blame"][0]["advice"] == "give it 16 bits"


def test_a_convert_for_one_reader_is_judged_by_what_that_reader_takes(report):
    data = {"x": random(4, 2, 100) * np.float32([[0.05], [1]])}
    nodes = [node("Slice", ["x", "zero", "one"], "quiet"), node("Neg", ["x"], "y")]
    model = make_model(nodes, {"x": data["x"][0]}, ["quiet", "y"], {"zero": [0], "one": [1]})
    assert max(layer["saturated"] for layer in report(model, quantized(model, data), data)["layers"]) == 0


def test_a_repair(report):
    data = {"x": random(4, 1, 300) / 2 - 10}
    model = make_model([node("Sigmoid", ["x"], "y")], {"x": data["x"][0]}, ["y"])
    assert first(report(model, quantized(model, data, np.uint16), data)) == ("y", "repair")


def test_fp16_overflow(report):
    data = {"x": 200 * random(4, 1, 50)}
    model = make_model([node("Mul", ["x", "x"], "square"), node("Sqrt", ["square"], "y")], {"x": data["x"][0]}, ["y"])
    found = report(model, model, data, "--precision", "fp16")
    assert first(found) == ("square", "fp16 overflow")
    assert found["outputs"]["y"]["sqnr_db"] == -200
    square = next(layer for layer in found["layers"] if layer["tensor"] == "square")
    assert square["saturated"] == pytest.approx(np.mean(data["x"] ** 2 >= 65520))


def test_a_mask_past_fp16_is_repaired(report):
    model, data = attention(-3.4e38)
    assert report(model, model, data, "--precision", "fp16")["outputs"]["weights"]["sqnr_db"] > 55


def test_the_float_model_again_has_nothing_to_blame(report):
    found = report(FLOAT, FLOAT, IMAGES, "--precision", "fp32")
    assert found["blame"] == []
    assert "leave out --precision fp32" in found["warnings"][0]


def test_state_exposes_a_calibration_made_with_zero_state(report):
    nodes = [node("Mul", ["h", "decay"], "kept"), node("Add", ["kept", "x"], "h_out"), node("Tanh", ["h_out"], "y")]
    zero_state = {"x": random(40, 1, 32) / 4, "h": np.zeros((40, 1, 32), np.float32)}
    model = make_model(nodes, {k: v[0] for k, v in zero_state.items()}, ["y", "h_out"], {"decay": np.float32(0.8)})
    careless = quantized(model, zero_state, np.uint16, times={"h": 1e-9, "kept": 1e-4})

    apart = report(model, careless, zero_state)
    assert apart["outputs"]["y"]["sqnr_db"] > 60
    assert "'h' never varies" in apart["warnings"][0]

    streamed = report(model, careless, {"x": zero_state["x"]}, "--state", "h_out=h")
    assert first(streamed) == ("h", "range too narrow")
    assert "--state h_out=h" in streamed["blame"][0]["advice"]

    def stream(each):
        state, outputs = zero_state["h"][:1], []
        for hop in zero_state["x"]:
            values = activations(each, {"x": hop[None], "h": state})
            state = values["h_out"]
            outputs.append(values["y"])
        return np.stack(outputs)

    expected, actual = stream(model), stream(careless)
    sqnr = 10 * np.log10(np.sum(expected**2) / np.sum((expected - actual) ** 2))
    assert streamed["outputs"]["y"]["sqnr_db"] == pytest.approx(sqnr, abs=0.01)
    assert sqnr < 10
