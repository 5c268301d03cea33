import json

import npuc
import numpy as np
import onnx
import onnxruntime as ort
import pytest

from tests.acceptance.command import call
from tests.python.models import classifier, parse, random, samples

MODEL = classifier()


@pytest.fixture(scope="module")
def quantized():
    return npuc.quantize(MODEL, samples())


def context_of(quantization):
    return npuc.compile(quantization).to_bytes()


def logits_of(model):
    session = npuc.load(npuc.compile(model))
    return np.concatenate([session.run(None, sample)[0] for sample in samples()]).astype(np.float64)


class ReadOnce:
    """Has a length and is no iterator, as a DataLoader; and gives other items the second time."""

    def __init__(self):
        self.items = samples()

    def __len__(self):
        return len(self.items)

    def __iter__(self):
        items, self.items = self.items, []
        return iter(items)


def in_one_buffer():
    buffer = np.empty((1, 16), np.float32)
    for sample in samples():
        buffer[:] = sample["x"]
        yield {"x": buffer}


def stacked():
    return np.concatenate([sample["x"] for sample in samples()])


def as_file(folder):
    np.savez(folder / "data.npz", x=stacked())
    return folder / "data.npz"


FORMS = {
    "generator": lambda _: iter(samples()),
    "reused buffer": lambda _: in_one_buffer(),
    "loader": lambda _: ReadOnce(),
    "one dict": lambda _: {"x": stacked()},
    "one array": lambda _: stacked(),
    "unnamed": lambda _: [(sample["x"],) for sample in samples()],
    "float64": lambda _: ({"x": sample["x"].astype(np.float64)} for sample in samples()),
    "path": as_file,
    "glob": lambda folder: as_file(folder).parent.glob("*.npz"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data_gives_the_same(quantized, tmp_path, form):
    assert context_of(npuc.quantize(MODEL, FORMS[form](tmp_path))) == context_of(quantized)
    report = npuc.validate(MODEL, quantized, FORMS[form](tmp_path))
    assert report.outputs == npuc.validate(MODEL, quantized, samples()).outputs


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no sample"),
        (iter([]), "no sample"),
        (5, "not int"),
        ([*samples(1), None], "item 1 of the data is NoneType"),
        (iter([*samples(2), {"x": "text"}]), "'x' in item 2"),
        ([{"y": random(1, 16)}], "'x'"),
        ([{"x": random(1, 15)}], "15"),
    ],
)
def test_wrong_data_is_an_error(data, message):
    with pytest.raises(npuc.Error, match=message):
        npuc.quantize(MODEL, data)


def test_quantize_writes_what_the_command_writes(command, tmp_path):
    onnx.save(MODEL, tmp_path / "float.onnx")
    flags = ("--scheme", "16a8w", "--ranges", "minmax", "--rounding", "nearest", "-o", tmp_path / "theirs.onnx")
    call(command, "quantize", tmp_path / "float.onnx", "--calibration", as_file(tmp_path), *flags)
    ours = npuc.quantize(MODEL, samples(), scheme="16a8w", ranges="minmax", rounding="nearest")
    ours.save(tmp_path / "ours.onnx", encodings=tmp_path / "aimet.encodings")
    assert (tmp_path / "ours.onnx").read_bytes() == (tmp_path / "theirs.onnx").read_bytes()
    assert json.loads((tmp_path / "aimet.encodings").read_text())["version"] == "2.0.0"
    assert "16a8w" in repr(ours)
    (logits,) = ort.InferenceSession(tmp_path / "ours.onnx").run(None, samples()[0])
    np.testing.assert_allclose(logits, logits_of(ours)[:1], atol=0.01)


def test_layers_and_a_target_reach_the_quantizer(quantized):
    def sqnr(model):
        return npuc.validate(MODEL, model, samples()).outputs["logits"].sqnr_db

    assert sqnr(npuc.quantize(MODEL, samples(), layers={"*": "16a16w"})) > sqnr(quantized) + 20
    wanted = sqnr(quantized) + 10
    wider = npuc.quantize(MODEL, samples(), target_sqnr=wanted)
    assert wider.meets_target
    assert wider.widened
    assert wider.sqnr_db >= wanted


def test_every_form_of_the_quantized_model_scores_as_numpy_does(quantized, tmp_path):
    exact, rounded = logits_of(MODEL), logits_of(quantized)
    expected = 10 * np.log10((exact**2).sum() / ((exact - rounded) ** 2).sum())
    compiled, qdq, context = npuc.compile(quantized), tmp_path / "q.onnx", tmp_path / "context"
    quantized.save(qdq)
    compiled.save(context)
    for form in (
        quantized,
        qdq,
        qdq.read_bytes(),
        onnx.load(qdq),
        compiled,
        context,
        compiled.to_bytes(),
        npuc.load(context),
    ):
        assert npuc.validate(MODEL, form, samples()).outputs["logits"].sqnr_db == pytest.approx(expected, abs=0.01)


def test_metrics_get_each_sample_once_and_in_order(quantized):
    seen = []

    def gap(index, exact, rounded):
        seen.append(index)
        return None if index == 0 else np.abs(exact["logits"] - rounded["logits"]).max()

    report = npuc.validate(MODEL, quantized, iter(samples()), metrics={"gap": gap})
    assert seen == list(range(12))
    expected = np.abs(logits_of(MODEL) - logits_of(quantized)).max(axis=1)[1:].mean()
    assert report.metrics == {"gap": pytest.approx(expected, rel=1e-3)}
    assert "gap" in str(report)
    with pytest.raises(npuc.UsageError, match="one number"):
        npuc.validate(MODEL, quantized, samples(), metrics={"gap": lambda index, exact, rounded: exact})


def test_thresholds_and_labels(quantized, tmp_path):
    labels = logits_of(MODEL).argmax(axis=1)
    labels[:3] = (labels[:3] + 1) % 5
    report = npuc.validate(MODEL, quantized, samples(), labels=labels, min_sqnr=10)
    assert report.passed
    assert report.outputs["logits"].float_accuracy == 0.75
    report.save_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text() == report.to_html()
    missed = npuc.validate(MODEL, quantized, samples(), min_sqnr={"log*": 150})
    assert not missed.passed
    assert "logits" in missed.misses[0]


def test_blame_is_the_jsons():
    narrow = npuc.quantize(MODEL, [{"x": sample["x"] / 20} for sample in samples()])
    report = npuc.validate(MODEL, narrow, samples())
    assert report.blame[0].cause == "range too narrow"
    assert [each.tensor for each in report.blame] == [each["tensor"] for each in json.loads(report.to_json())["blame"]]


def test_state_is_fed_back():
    model = parse("(float[1,16] x, float[1,16] h) => (float[1,16] next) { next = Add(x, h) }")
    last = {}
    metrics = {"last": lambda index, exact, rounded: last.update(exact)}
    npuc.validate(model, model, samples(), state={"next": "h"}, metrics=metrics)
    np.testing.assert_allclose(last["next"][0], stacked().sum(axis=0), atol=1e-5)


@pytest.mark.parametrize("exception", [KeyboardInterrupt, ZeroDivisionError])
def test_the_callers_own_exceptions_come_through(quantized, exception):
    def fail(*_):
        raise exception

    def breaking():
        yield from samples(3)
        fail()

    for work in (
        lambda: npuc.quantize(MODEL, breaking()),
        lambda: npuc.quantize(MODEL, samples(), progress=fail),
        lambda: npuc.validate(MODEL, quantized, breaking()),
        lambda: npuc.validate(MODEL, quantized, samples(), progress=fail),
        lambda: npuc.validate(MODEL, quantized, samples(), metrics={"m": fail}),
    ):
        with pytest.raises(exception):
            work()


def test_an_input_that_is_encoded_part_by_part_is_judged_so():
    model = parse(
        """(float[2,1,16] x) => (float[1,8] a, float[1,8] b) {
             h = Gather(x, first)  c = Gather(x, second)  a = MatMul(h, w)  b = MatMul(c, w) }""",
        first=np.int64(0),
        second=np.int64(1),
        w=random(16, 8),
    )
    data = [{"x": random(2, 1, 16, seed=seed) * np.float32([1, 1000]).reshape(2, 1, 1)} for seed in range(12)]
    report = npuc.validate(model, npuc.quantize(model, data, scheme="8a8w"), data)
    assert min(output.sqnr_db for output in report.outputs.values()) > 30
    assert min(layer["own"]["sqnr_db"] for layer in json.loads(report.to_json())["layers"]) > 30
