import json
import pickle
import subprocess

import npuc
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.application.models import Net, detector, signal, source_session, sqnr, vocoder, voice
from tests.application.test_windows import in_float, on_npu

SIGNALS = [signal(n) for n in (40, 70, 33, 90)]
FRAMES = [signal(32, seed=seed) for seed in range(8)]


def spoken(tokens, noise):
    return signal(tokens) | {"noise": np.array([noise], np.float32)}


@pytest.fixture(scope="module")
def speaker():
    return npuc.delegate(voice(), [spoken(n, 0.1) for n in (9, 30, 50, 21)], target="SM8650")


def test_durations_stay_exact_and_the_vocoder_goes_to_the_npu(speaker):
    assert [region.kind for region in speaker.regions] == ["cpu", "windows"]
    assert {"encoder", "duration"} <= set(speaker.regions[0].nodes)
    for tokens in (1, 12, 300):
        assert (
            sqnr(source_session(voice()).run(None, spoken(tokens, 0))[0], speaker.run(None, spoken(tokens, 0))[0]) > 25
        )


def test_noise_is_drawn_anew_in_each_run(speaker):
    assert not np.array_equal(speaker.run(None, spoken(9, 1))[0], speaker.run(None, spoken(9, 1))[0])


def test_the_share_is_of_the_multiply_adds_on_the_samples(speaker):
    tokens = 9 + 30 + 50 + 21
    frames = sum(source_session(voice()).run(None, spoken(n, 0))[0].size for n in (9, 30, 50, 21)) // 2
    on_cpu, on_the_npu = tokens * (4 * 4 * 3 + 4 * 3), frames * (4 * 16 * 5 + 16 * 8 * 4 + 2 * 8 * 3)
    assert speaker.npu_share == pytest.approx(on_the_npu / (on_cpu + on_the_npu))


def test_the_report_says_where_each_region_runs_and_why(speaker):
    text, report = str(speaker), json.loads(speaker.to_json())
    assert "Conv 'encoder'" in text and "decides the shape of Range" in text and "is random" in text
    assert f"{speaker.regions[1].sqnr_db:.1f} dB" in text and f"{speaker.npu_share:.1%}" in text
    assert [region["kind"] for region in report["regions"]] == ["cpu", "windows"]
    assert report["sqnr_db"] == speaker.sqnr_db > 28


def test_it_pickles(speaker):
    again = pickle.loads(pickle.dumps(speaker))
    assert str(again) == str(speaker)
    assert np.array_equal(again.run(["audio"], spoken(40, 0))[0], speaker.run(None, spoken(40, 0))[0])


def test_it_stands_in_for_a_session(speaker):
    source = source_session(voice())
    assert [(a.name, a.type, a.shape) for a in speaker.get_inputs()] == [
        (a.name, a.type, a.shape) for a in source.get_inputs()
    ]
    wrong = {
        "no output 'audi'": (["audi"], spoken(5, 0)),
        "'noise' is missing": (None, signal(5)),
        "takes float32, not float64": (None, signal(5) | {"noise": np.zeros(1)}),
        "takes the shape": (None, signal(5, channels=3) | {"noise": [0]}),
    }
    for message, arguments in wrong.items():
        with pytest.raises(npuc.Error, match=message):
            speaker.run(*arguments)


def test_a_detector_runs_whole_with_its_network_on_the_npu():
    application = npuc.delegate(detector(), FRAMES, scheme="16a16w")
    assert [region.kind for region in application.regions] == ["fixed", "cpu"]
    assert application.npu_share == 1
    assert application.sqnr_db is None  # The outputs are chosen by a threshold.
    for expected, found in zip(
        source_session(detector()).run(None, FRAMES[0]), application.run(None, FRAMES[0]), strict=True
    ):
        assert sqnr(expected, found) > 50


def test_a_result_that_barely_counts_does_not_send_a_network_to_the_cpu():
    """The offset drowns one head in any 16 bits. Only a threshold reads that head."""

    def model(is_output):
        net = Net()
        features = net.Relu(net.conv(net.input("x", [1, 4, 32]), 4, 16))
        fragile = net.Conv(features, net.weight(8, 16, 3), np.full(8, 3e5), pads=[1, 1])
        fragile = net.conv(net.Sub(net.Abs(fragile), 3e5), 8, 1)
        kept = net.Reshape(net.Greater(fragile, -1e3), [-1])
        rows = net.Compress(net.Transpose(net.conv(features, 16, 16), perm=[0, 2, 1]), kept, axis=1)
        return net.model(rows=rows, **({"fragile": fragile} if is_output else {}))

    application = npuc.delegate(model(is_output=False), FRAMES)
    assert application.npu_share == 1 and "all of it is 16a16w" in str(application)
    assert npuc.delegate(model(is_output=True), FRAMES).npu_share < 0.9


def test_compile_points_to_delegate():
    for model, options in ((detector(), {}), (voice(), {"dims": {"tokens": 9}}), (vocoder(), {})):
        with pytest.raises(npuc.Error, match=r"npuc\.delegate"):
            npuc.compile(model, **options)


def test_a_small_network_that_selects_stays_exact():
    net = Net()
    x = net.input("x", [1, 4, "time"])
    kept = net.Reshape(net.Greater(net.Abs(net.conv(x, 4, 1, name="gate")), 0.2), [-1])
    application = in_float(net.model(y=net.conv(net.Compress(x, kept, axis=2), 4, 6, name="main")))
    assert [region.nodes for region in on_npu(application)] == [["main"]]


def test_an_op_that_npuc_does_not_know_stays_between_two_regions():
    net = Net()
    x = net.conv(net.input("x", [1, 4, 32]), 4, 32)
    model = net.model(y=net.conv(net.Mul(x, net.Tanh(net.Det(net.Div(x, 3.0), name="odd"))), 32, 4))
    application = npuc.delegate(model, FRAMES, scheme="fp16")
    assert [region.kind for region in application.regions] == ["fixed", "cpu", "fixed"]
    assert "Det 'odd' is refused by npuc's compiler" in str(application)
    assert sqnr(source_session(model).run(None, FRAMES[0])[0], application.run(None, FRAMES[0])[0]) > 90


def test_control_flow_stays_and_its_work_is_counted():
    net, body = Net(), Net(1)
    x = net.conv(net.input("x", [1, 4, "time"]), 4, 4)
    body.input("step", [], TensorProto.INT64)
    goes_on = body.Identity(body.input("goes_on", [], TensorProto.BOOL))
    inner = body.Add(body.conv(body.input("carried", [1, 4, None]), 4, 4), x)
    loop = net.Loop(3, True, net.Sigmoid(x), body=body.graph(still=(goes_on, TensorProto.BOOL), next=inner))
    model = net.model(y=loop)
    application = in_float(model)
    assert application.npu_share == pytest.approx(1 / 4)
    assert "is control flow" in str(application)
    assert sqnr(source_session(model).run(None, signal(500))[0], application.run(None, signal(500))[0]) > 100


def test_a_sequence_may_pass_a_region_by():
    net = Net()
    parts = net.SplitToSequence(net.input("x", [1, 4, "time"]), axis=1)
    x = net.conv(net.SequenceAt(parts, 0), 1, 4)
    model = net.model(
        y=net.Add(
            x, net.ConcatFromSequence(net.SequenceInsert(net.SequenceErase(parts), net.ReduceMax(x, axes=[1])), axis=1)
        )
    )
    application = in_float(model)
    assert application.npu_share == 1
    assert sqnr(source_session(model).run(None, signal(9))[0], application.run(None, signal(9))[0]) > 100


def test_a_shape_from_outside_is_checked_in_each_run():
    net = Net()
    x, other = net.input("x", [1, 4, 32]), net.input("other", ["count", "width"])
    model = net.model(y=net.conv(net.Mul(net.conv(x, 4, 4), net.Cast(net.size(other, 0), to=TensorProto.FLOAT)), 4, 4))
    application = npuc.delegate(model, FRAMES[0] | {"other": np.zeros((2, 3), np.float32)}, scheme="fp16")
    assert len(on_npu(application)) == 1
    for count in (2, 5):
        feed = FRAMES[1] | {"other": np.zeros((count, 3), np.float32)}
        assert sqnr(source_session(model).run(None, feed)[0], application.run(None, feed)[0]) > 100


def test_a_region_whose_errors_grow_gets_a_higher_goal():
    net = Net()
    x = net.conv(net.input("x", [1, 4, "time"]), 4, 16)
    x = net.Sin(net.Mul(net.Pad(x, [0, 0, 0, 0, 0, 1], mode="edge"), 5.0))
    application = npuc.delegate(net.model(y=net.conv(x, 16, 4)), SIGNALS)
    assert on_npu(application)[0].sqnr_db > 45
    assert application.sqnr_db > 29


def test_a_small_region_that_ruins_the_outputs_is_given_up():
    net = Net()
    pitch = net.conv(net.input("x", [1, 4, "time"]), 4, 8, name="pitch")
    wave = net.Sin(net.Mul(net.Pad(pitch, [0, 0, 0, 0, 0, 1], mode="edge"), 1e5))
    application = npuc.delegate(net.model(y=net.conv(wave, 8, 8, name="main")), SIGNALS)
    assert [region.nodes for region in on_npu(application)] == [["main"]]
    assert "whose rounding leaves the outputs" in str(application) and application.sqnr_db > 30


def test_a_model_that_is_quantized_already_keeps_its_encodings():
    quantized = onnx.load_from_string(quantized_vocoder())
    application = npuc.delegate(quantized, SIGNALS, window=16)
    assert application.npu_share == 1
    assert not [
        decision
        for each in application.compilations.values()
        for decision in each.decisions
        if decision.topic == "float-island"
    ]
    for length in (3, 100):
        assert (
            sqnr(source_session(quantized).run(None, signal(length))[0], application.run(None, signal(length))[0]) > 35
        )


def quantized_vocoder():
    net = Net()

    def rounded(x):
        encoding = (0.05, np.uint8(128))
        return net.DequantizeLinear(net.QuantizeLinear(x, *encoding), *encoding)

    x = rounded(net.input("x", [1, 4, "time"]))
    for _ in range(2):
        weight = net.DequantizeLinear(net.random.integers(-127, 127, (4, 4, 3)).astype(np.int8), 0.004)
        x = rounded(net.Conv(x, weight, net.DequantizeLinear(np.full(4, 900, np.int32), 0.0002), pads=[1, 1]))
    return net.model(y=x).SerializeToString()


def test_the_options_of_quantize_reach_each_region(tmp_path):
    def figure(**options):
        return npuc.delegate(vocoder(), SIGNALS, **options).sqnr_db

    assert (
        figure(scheme="8a8w") + 10
        < figure(scheme="16a16w")
        == pytest.approx(figure(scheme="8a8w", layers={"*": "16a16w"}), abs=6)
    )
    assert npuc.delegate(vocoder(), SIGNALS, target_sqnr=50, dump_ir=tmp_path).meets_target is True
    assert list(tmp_path.glob("region-1/quantize/*"))
    assert npuc.delegate(vocoder(), SIGNALS, target_sqnr=150).meets_target is False
    assert npuc.delegate(vocoder(), SIGNALS, layers={"last": "cpu"}).npu_share == pytest.approx(416 / 512)


def test_given_encodings_are_shared_out_among_the_regions(tmp_path):
    entries = [{"name": "x", "output_dtype": "uint8", "y_scale": 1.0, "y_zero_point": 128}]
    entries.append({"name": "boxes", "output_dtype": "uint8", "y_scale": 1.0})
    (file := tmp_path / "given.encodings").write_text(json.dumps({"version": "2.0.0", "encodings": entries}))
    assert npuc.delegate(detector(), FRAMES, encodings=file, scheme="16a16w").regions[0].sqnr_db < 20


def test_the_source_may_be_pinned_and_cut():
    pinned = npuc.delegate(voice(), SIGNALS, input_values={"noise": 0}, cut_to="first:0", scheme="fp16")
    assert [each.name for each in (*pinned.get_inputs(), *pinned.get_outputs())] == ["x", "first:0"]
    rest = npuc.delegate(vocoder(), {"up:0": signal(20, channels=8)["x"]}, cut_from="up:0", scheme="fp16")
    assert [region.nodes for region in on_npu(rest)] == [["last"]]
    assert [region.kind for region in in_float(vocoder(), [64], dims={"time": 64}).regions] == ["fixed"]


def test_state_calibrates_with_the_values_that_it_has_in_use():
    net = Net()
    total = net.Add(net.conv(net.input("x", [1, 4, 32]), 4, 4), net.input("h", [1, 4, 32]))
    model = net.model(h_out=total)
    application = npuc.delegate(model, FRAMES, state={"h_out": "h"}, scheme="16a16w")
    feed = FRAMES[0] | {"h": 3 * FRAMES[1]["x"]}
    assert sqnr(source_session(model).run(None, feed)[0], application.run(None, feed)[0]) > 50


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"windo": 3}, npuc.UsageError, "no option 'windo'"),
        ({"target": "SM1"}, npuc.UsageError, "SM1"),
        ({"scheme": "3a3w"}, npuc.UsageError, "3a3w"),
        ({"window": 0}, npuc.UsageError, "window takes"),
        ({"quantize_io": True}, npuc.UsageError, "takes no quantize_io"),
        ({"dims": {"tme": 3}}, npuc.Error, "no open dimension 'tme'"),
        ({"layers": {"nothing*": "fp16"}}, npuc.Error, "matches no node"),
        ({"samples": []}, npuc.UsageError, "needs samples"),
        ({"samples": {"z": np.zeros(3)}}, npuc.Error, "no array for the input 'x'"),
        ({"samples": signal(9, channels=3)}, npuc.Error, r"has the shape \[1, 3, 9\]"),
        ({"samples": np.zeros((1, 4, 9), int)}, npuc.Error, "has int64 for 'x'"),
        ({"model": b"no model"}, npuc.Error, "ONNX"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        npuc.delegate(**{"model": vocoder(), "samples": SIGNALS} | options)


def test_files_of_any_shape_external_data_and_an_old_opset(tmp_path):
    model = vocoder()
    model.opset_import[0].CopyFrom(helper.make_opsetid("", 9))
    model.graph.output[0].type.tensor_type.shape.dim.extend([onnx.TensorShapeProto.Dimension()] * 3)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/1.npy", np.stack([signal(30, seed=seed)["x"][0] for seed in range(3)]).astype(np.float64))
    np.savez(tmp_path / "data/2.npz", **signal(50))
    signal(17)["x"].tofile(tmp_path / "data/3.raw")
    application = npuc.delegate(tmp_path / "model.onnx", tmp_path / "data", scheme="fp16")
    assert json.loads(application.to_json())["samples"] == 5
    assert sqnr(source_session(vocoder()).run(None, signal(9))[0], application.run(None, signal(9))[0]) > 100


def test_the_command(request, tmp_path):
    onnx.save(vocoder(), tmp_path / "vocoder.onnx")
    np.savez(tmp_path / "\udcff.npz", **signal(50))

    def run(*flags):
        words = [request.getfixturevalue("npuc"), "delegate", "vocoder.onnx", "--calibration", "\udcff.npz", *flags]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    done = run("--window", "24", "--scheme", "8a8w", "--layer", "l*=cpu", "--layer", "*=16a16w", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["npu_share"], report["regions"][0]["sizes"]) == (0, 1, [24])
    assert report["sqnr_db"] > 60
    for flags, status, message in [
        (["--dim", "tme=3"], 1, "error: --dim: the model has no open dimension"),
        (["--ranges", "odd"], 2, "error: --ranges takes"),
        (["--target-sqnr", "150"], 1, "reaches 150 dB"),
    ]:
        failed = run(*flags)
        assert (failed.returncode, failed.stdout) == (status, "") and message in failed.stderr
