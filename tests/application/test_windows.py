import npuc
import numpy as np
import pytest
from onnx import TensorProto

from tests.application.models import END, Net, random_stack, signal, source_session, sqnr, vocoder


def in_float(model, lengths=(150, 97), **options):
    return npuc.delegate(model, [signal(n) for n in lengths], scheme="fp16", threads=1, **options)


def on_npu(application):
    return [region for region in application.regions if region.kind != "cpu"]


def assert_equal_at(model, application, lengths, monkeypatch):
    """With no region run by ONNX Runtime instead. Gives how many of the lengths the source takes."""
    source, compared = source_session(model), 0
    for step in application._manifest["steps"]:
        if "models" in step:
            monkeypatch.setitem(step, "model", None)
    for length in lengths:
        try:
            expected = source.run(None, signal(length))
        except Exception:  # ONNX Runtime's exceptions share no narrower base
            continue
        if all(each.size for each in expected) and length >= application._manifest["steps"][0].get("shortest", 1):
            for wanted, found in zip(expected, application.run(None, signal(length)), strict=True):
                assert found.shape == wanted.shape
                np.testing.assert_allclose(found, wanted, rtol=0, atol=2e-5 * max(np.abs(wanted).max(), 1))
            compared += 1
    return compared


@pytest.mark.parametrize("index", range(40))
def test_a_random_stack_matches_the_whole_run(index, seed, monkeypatch):
    model = random_stack([seed, index])
    application = in_float(model, (400, 297), window=[1, 24, 61, None][index % 4])
    (region,) = application.regions
    assert (region.kind, application.npu_share) == ("windows", 1)
    window, hop = region.sizes[0], region.sizes[0] - region.overlap
    seams = [window + hops * hop + step for hops in (0, 1, 3) for step in (-1, 0, 1)]
    lengths = [*range(1, 12), *seams, *np.random.default_rng(index).integers(1, 600, 6)]
    assert assert_equal_at(model, application, lengths, monkeypatch) >= 6


def test_the_overlap_is_the_receptive_field():
    net = Net()
    x = net.conv(net.conv(net.input("x", [1, 4, "time"]), 4, 4, 5), 4, 4, 3, dilations=[4], pads=[8, 0])
    (region,) = in_float(net.model(y=x), window=40).regions
    assert (region.sizes, region.overlap) == ([40], 4 + 8)


def test_one_sample_is_enough_to_find_the_open_axis(monkeypatch):
    application = in_float(vocoder("batch"), [64])
    assert assert_equal_at(vocoder("batch"), application, [1, 7, 64, 333], monkeypatch) == 4


def test_another_batch_runs_on_the_cpu():
    feed = signal(50, batch=3)
    (found,) = in_float(vocoder("batch")).run(None, feed)
    assert sqnr(source_session(vocoder("batch")).run(None, feed)[0], found) > 100


def test_outputs_and_inputs_at_several_rates(monkeypatch):
    net = Net()
    x = net.input("x", [1, 4, "time"])
    slow = net.conv(net.conv(x, 4, 4), 4, 4, 3, strides=[2])
    fast = net.ConvTranspose(slow, net.weight(4, 4, 5), strides=[2])
    cropped = net.Slice(fast, [0], net.size(x, 2), [2])
    model = net.model(slow=slow, y=net.conv(net.Add(cropped, net.Sigmoid(x)), 4, 2))
    application = in_float(model, window=20)
    assert len(on_npu(application)) == 1
    assert assert_equal_at(model, application, range(1, 70), monkeypatch) == 69


def test_a_u_net_takes_the_lengths_that_the_source_takes(monkeypatch):
    net = Net()
    skip = net.conv(net.input("x", [1, 4, "time"]), 4, 4)
    up = net.ConvTranspose(net.conv(skip, 4, 4, 4, strides=[4], pads=[0, 0]), net.weight(4, 4, 4), strides=[4])
    model = net.model(y=net.conv(net.Concat(skip, up, axis=1), 8, 2))
    application = in_float(model, [64, 128], window=18)
    with pytest.raises(npuc.Error, match="Concat"):
        application.run(None, signal(30))
    assert assert_equal_at(model, application, range(1, 80), monkeypatch) == 19


def test_an_image_with_an_open_width():
    net = Net()
    x = net.Conv(net.input("x", [1, 2, 6, "width"]), net.weight(4, 2, 3, 5), net.weight(4), pads=[1, 2, 1, 2])
    model = net.model(y=net.Conv(net.Relu(x), net.weight(3, 4, 2, 3), strides=[2, 2], pads=[0, 1, 0, 1]))
    images = {n: {"x": net.weight(1, 2, 6, n).astype(np.float32)} for n in (3, 40, 77)}
    application = npuc.delegate(model, images[40], scheme="fp16", window=16)
    assert [region.kind for region in application.regions] == ["windows"]
    for image in images.values():
        assert sqnr(source_session(model).run(None, image)[0], application.run(None, image)[0]) > 100


def test_a_divisor_that_is_zero_in_the_padding(monkeypatch):
    net = Net()
    x = net.Conv(net.input("x", [1, 4, "time"]), net.weight(4, 4, 1))
    model = net.model(y=net.conv(net.Div(x, net.ReduceL2(x, axes=[1])), 4, 2))
    application = in_float(model, window=32)
    assert application.npu_share == 1
    assert assert_equal_at(model, application, [1, 9, 100], monkeypatch) == 3


NOT_LOCAL = {
    "pads the end in reflect mode": lambda net, x: net.Pad(x, [0, 0, 2, 0, 0, 2], mode="reflect"),
    "leaves its padding out": lambda net, x: net.MaxPool(x, kernel_shape=[3], pads=[1, 1]),
    "interpolates": lambda net, x: net.Resize(x, "", [1.0, 1.0, 2.0], mode="linear"),
    "counts from the end": lambda net, x: net.Slice(x, [-1], [-END], [2], [-1]),
    "uses a length as a number": lambda net, x: net.Div(x, net.Cast(net.size(x, 2), to=TensorProto.FLOAT)),
    "takes a fixed part": lambda net, x: net.Slice(x, [0], [200], [2]),
    "depends on the length": lambda net, x: net.conv(x, 4, 4, 3, strides=[2], auto_pad="SAME_UPPER"),
    "rounds its length up": lambda net, x: net.AveragePool(x, kernel_shape=[2], strides=[2], ceil_mode=1),
    "appends to the open axis": lambda net, x: net.Concat(x, x, axis=2),
    "no mask makes exact": lambda net, x: net.Sub(x, net.ReduceMax(x, axes=[2])),
    "mixes the open axis": lambda net, x: net.Reshape(net.Relu(net.Reshape(x, [1, -1])), [1, 4, -1]),
}


@pytest.mark.parametrize("reason", NOT_LOCAL)
def test_what_no_mask_makes_exact_stays_with_onnx_runtime(reason, monkeypatch):
    net = Net()
    model = net.model(y=net.conv(NOT_LOCAL[reason](net, net.conv(net.input("x", [1, 4, "time"]), 4, 4)), 4, 4))
    application = in_float(model, window=32)
    assert [region.kind for region in application.regions] == ["windows", "cpu", "windows"]
    assert reason in str(application)
    assert assert_equal_at(model, application, [5, 32, 33, 260], monkeypatch) == 4


def test_a_wrong_analysis_is_caught_by_the_run_in_float(monkeypatch):
    from npuc._application.lengths import Reach

    monkeypatch.setattr(Reach, "passes_end", lambda *_: False)
    application = in_float(vocoder())
    assert application.npu_share == 0
    assert "could not be confirmed in float" in str(application)


def test_a_stage_that_sees_far_gets_a_window_of_its_own(monkeypatch):
    monkeypatch.setattr("npuc._application.split.WORK_OF_A_WINDOW", 1)
    monkeypatch.setattr("npuc._application.split.WORK_OF_AN_ELEMENT_MOVED", 1)
    net = Net()
    x = net.conv(net.input("x", [1, 4, "time"]), 4, 32, 3, dilations=[40], pads=[40, 40])
    model = net.model(y=net.conv(net.Relu(x), 32, 32))
    application = in_float(model)
    assert [region.overlap for region in application.regions] == [80, 2]
    assert assert_equal_at(model, application, [3, 700], monkeypatch) == 2
