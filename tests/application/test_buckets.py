import npuc
import numpy as np
import pytest
from onnx import TensorProto

from tests.application.models import Net, recognizer, signal, source_session, sqnr, transformer
from tests.application.test_windows import assert_equal_at, in_float, on_npu


def test_attention_with_no_mask_of_its_own_is_exact_at_every_length(monkeypatch):
    application = in_float(transformer(), [7, 30])
    assert [(region.kind, region.sizes) for region in on_npu(application)] == [("buckets", [8, 16, 32, 64])]
    assert assert_equal_at(transformer(), application, range(1, 65), monkeypatch) == 64


def test_an_input_past_the_largest_runs_on_the_cpu_whole():
    application = npuc.delegate(transformer(), [signal(9), signal(12)], dims={"time": [10, 20]}, scheme="16a8w")
    assert on_npu(application)[0].sizes == [10, 20]
    source = source_session(transformer())
    figures = {
        n: sqnr(source.run(None, signal(n))[0], application.run(None, signal(n))[0]) for n in (2, 10, 20, 21, 99)
    }
    assert all(25 < figures[n] < 80 for n in (2, 10, 20))  # Quantized.
    assert all(figures[n] > 100 for n in (21, 99))


def test_samples_past_the_largest_do_not_count_as_the_npus_work():
    application = in_float(transformer(), [8, 40], dims={"time": [8, 16]})
    assert 0 < application.npu_share < 0.2


def test_convolutions_before_attention_get_windows(monkeypatch):
    application = in_float(recognizer(), [40, 100])
    assert [region.kind for region in application.regions] == ["cpu", "windows", "buckets"]
    assert "norm" in application.regions[0].nodes
    assert assert_equal_at(recognizer(), application, [6, 7, 41, 100, 127], monkeypatch) == 5


def test_a_long_sample_calibrates_in_stretches_unless_ranges_grow_with_the_length(monkeypatch):
    monkeypatch.setattr("npuc._application.calibrate.WORK_OF_A_PIECE", 1)
    net = Net()
    x = net.Relu(net.conv(net.input("x", [1, 4, "time"]), 4, 4, 1))
    summing = net.model(y=net.conv(net.Add(x, net.ReduceSum(x, [2])), 4, 4, 1))
    for model, pieces in ((transformer(), 18), (summing, 3)):
        application = npuc.delegate(model, [signal(8), signal(128)], scheme="16a16w")
        assert f"from {pieces} samples" in application.to_text(verbose=True)
        assert sqnr(source_session(model).run(None, signal(120))[0], application.run(None, signal(120))[0]) > 40


def test_padding_stays_hidden_from_scores_far_under_the_clamped_mask():
    """wav2vec2 has such rows. Here a true key scores about -6,400, and one of padding would score 0."""
    net = Net()
    x = net.Transpose(net.input("x", [1, 4, "time"]), perm=[0, 2, 1])
    queries = net.Add(net.MatMul(x, np.zeros((4, 4))), np.full(4, -40.0))
    keys = net.Add(net.MatMul(net.Abs(net.Sign(x)), np.full((4, 4), 10.0)), np.full(4, 0.1))
    weights = net.Softmax(net.MatMul(queries, net.Transpose(keys, perm=[0, 2, 1])))
    model = net.model(y=net.MatMul(weights, net.linear(x, 4, 4)))
    application = npuc.delegate(model, [signal(n) for n in (9, 12, 16)], scheme="16a16w")
    assert sqnr(source_session(model).run(None, signal(10))[0], application.run(None, signal(10))[0]) > 30


def positions(net, x):
    return net.Add(x, net.Slice(net.weight(1, 4, 40), [0], net.size(x, 2), [2]))


def causal(net, x):
    length = net.size(x, 2)
    mask = net.Trilu(net.Expand(-1e4, net.Concat(length, length, axis=0)), 1)
    weights = net.Softmax(net.Add(net.Einsum(x, x, equation="bct,bcs->bts"), mask))
    return net.Einsum(weights, x, equation="bts,bcs->bct")


OVER_ALL_TIME = {
    "mean": lambda net, x: net.Mul(x, net.Sigmoid(net.conv(net.GlobalAveragePool(x), 4, 4, 1))),
    "sum": lambda net, x: net.Add(x, net.ReduceSum(x, [2])),
    "maximum": lambda net, x: net.Sub(x, net.ReduceMax(net.Relu(x), axes=[2])),
    "norm": lambda net, x: net.InstanceNormalization(x, net.weight(4), net.weight(4), epsilon=0.1),
    "softmax": lambda net, x: net.Softmax(x, axis=2),
    "sum from the end": lambda net, x: net.CumSum(x, 2, reverse=1),
    "covariance": lambda net, x: net.MatMul(net.MatMul(x, net.Transpose(x, perm=[0, 2, 1])), x),
    "positions": positions,
    "causal attention": causal,
}


@pytest.mark.parametrize("name", OVER_ALL_TIME)
def test_a_mask_makes_an_op_over_all_time_exact(name, monkeypatch):
    monkeypatch.setattr("npuc._application.split.SHARE_FOR_WINDOWS", 2)
    net = Net()
    x = net.conv(net.input("x", [1, 4, "time"]), 4, 4, 3, strides=[2])
    model = net.model(y=net.conv(OVER_ALL_TIME[name](net, x), 4, 4))
    application = in_float(model, [21, 70])
    assert [region.kind for region in application.regions] == ["buckets"]
    assert assert_equal_at(model, application, [1, 2, 15, 32, 33, 70], monkeypatch) == 6


def test_a_models_own_mask_is_an_input_of_its_region():
    net = Net()
    ids, mask = (net.input(name, ["batch", "tokens"], TensorProto.INT64) for name in ("ids", "mask"))
    bias = net.Mul(net.Sub(1.0, net.Cast(net.Unsqueeze(mask, [1]), to=TensorProto.FLOAT)), -3.4e38)
    x = net.linear(net.Gather(net.weight(20, 8), ids), 8, 8)
    weights = net.Softmax(net.Add(net.MatMul(x, net.Transpose(net.linear(x, 8, 8), perm=[0, 2, 1])), bias))
    model = net.model(y=net.linear(net.MatMul(weights, x), 8, 3))

    def feed(length, hidden):
        tokens = np.random.default_rng(length).integers(0, 20, (1, length))
        return {"ids": tokens, "mask": (np.arange(length) < length - hidden).astype(np.int64)[None]}

    application = npuc.delegate(model, [feed(n, n % 3) for n in range(5, 17)])
    assert application.npu_share == 1
    for given in (feed(3, 0), feed(20, 6)):
        assert 25 < sqnr(source_session(model).run(None, given)[0], application.run(None, given)[0]) < 80
