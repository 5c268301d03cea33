import json

import numpy as np
import pytest

from tests.acceptance.command import call, run
from tests.calibrate.bench import convnet, node_of, sqnr
from tests.calibrate.test_mixed_precision import UNSMOOTHED, one_bad_layer

AUTO = "--scheme", "auto"


def test_auto_is_the_default_and_leaves_a_good_model_at_8_bits(bench, npuc):
    b = bench(lambda net: net.conv(net.input(1, 8, 12, 12), 8, 16, 3, 3))
    result = b.quantize(*AUTO)
    printed = call(npuc, "quantize", b.source, "--calibration", b.data, "-o", b.folder / "plain.onnx")

    assert (b.folder / "plain.onnx").read_bytes() == result.path.read_bytes()
    assert (result.report["widened"], list(result.report["multiply_adds"])) == ([], ["8a8w"])
    assert result.report["meets_target"] is None
    assert f"on 4 held-out samples the worst output has {result.report['sqnr_db']:.1f} dB" in printed


def test_it_widens_the_layer_that_needs_it_and_scores_on_samples_that_did_not_calibrate(bench):
    b = bench(one_bad_layer, flags=UNSMOOTHED)
    result = b.quantize(*AUTO)
    held_out = {name: values[3::4] for name, values in b.calibration.items()}

    assert "gemm_2" in [layer["glob"] for layer in result.report["widened"]]
    assert "8a8w" in result.report["multiply_adds"]
    assert result.report["samples"] == 12
    assert result.report["sqnr_db"] == pytest.approx(b.quality(result, held_out), abs=0.3)
    assert b.quality(result) > 29


def test_a_held_out_sample_does_not_set_a_range(bench):
    b = bench(lambda net: net.op("Neg", net.input(1, 200)))
    b.calibration["x0"][3] *= 50
    np.savez(b.data, **b.calibration)
    result = b.quantize(*AUTO)

    assert b.quality(result, b.calibration) > 29
    assert result.report["sqnr_db"] > 30


def test_the_parts_of_a_joined_output_are_judged_apart(bench):
    def build(net):
        x = net.input(1, 8, 64)
        large = net.op("Mul", net.conv(x, 8, 4, 1), net.const(10.0))
        return net.op("Concat", large, net.op("Sigmoid", net.conv(x, 8, 4, 1)), axis=1)

    b = bench(build)
    (output,) = b.outputs
    expected = b.results(b.source)[output][:, :, 4:]
    assert sqnr(expected, b.results(b.quantize(*AUTO).path)[output][:, :, 4:]) > 29


def test_a_layer_goes_to_the_cpu_only_if_fp16_cannot_hold_it(bench):
    def build(net):
        wide = net.op("Exp", net.op("Mul", net.input(1, 256), net.const(8.0)))
        return net.raw_linear(net.op("Log", net.op("Add", wide, wide)), 256, 256)

    b = bench(build)
    result = b.quantize(*AUTO)

    on_cpu = [op for part in result.graph["partitions"] if part["device"] == "cpu" for op in part["ops"]]
    assert {"exp_1", "log_3"} <= {source for op in on_cpu for source in op["sources"]}
    assert result.op(node_of(b.outputs[0])) not in on_cpu
    assert b.quality(result) > 29


def test_every_figure_holds_float_ops_in_fp16(bench, npuc):
    b = bench(convnet)
    result = b.quantize("--layer", "*=fp16")
    (output,) = b.outputs
    expected = b.results(b.source, b.calibration)[output]
    in_fp16 = run(npuc, result.path.with_suffix(".npuc"), b.data, "--precision", "fp16")[output]

    assert result.report["sqnr_db"] == pytest.approx(sqnr(expected, in_fp16.reshape(expected.shape)), abs=0.5)
    assert result.report["sqnr_db"] < 80


def test_a_useless_result_says_what_would_mend_it(bench):
    b = bench(one_bad_layer, flags=UNSMOOTHED)
    assert "--scheme auto" in b.quantize("--scheme", "8a4w").said("low-sqnr")[0]
    assert b.quantize("--scheme", "16a8w").said("low-sqnr") == []
    (advice,) = b.quantize(*AUTO, "--layer", "*=8a4w").said("low-sqnr")
    assert "--layer" in advice
    assert "--scheme" not in advice


def test_the_flags_for_passes_and_the_reports_cover_the_quantizer(bench, npuc):
    b = bench(convnet)
    assert b.quantize("--verify", "--dump-ir", b.folder / "ir").said("fuse-clamp")
    assert list((b.folder / "ir").glob("*-fuse-clamp.txt"))
    assert b.quantize("--disable-pass", "fuse-clamp").said("fuse-clamp") == []

    together = json.loads(call(npuc, "check", b.source, "--calibration", b.data, "--json"))
    assert together["quantization"] == b.quantize(*AUTO).report


def test_python_hears_of_each_trial_and_can_stop_the_search(bench):
    npuc = pytest.importorskip("npuc")
    b = bench(one_bad_layer)
    heard = []

    def stop_at_the_third(done, total):
        heard.append(done)
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        npuc.quantize(b.source, b.data, target_sqnr=60, trial_progress=stop_at_the_third)
    assert heard == [1, 2, 3]
