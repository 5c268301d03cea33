import re

import numpy as np
import pytest

from tests.calibrate.bench import convnet

UNSMOOTHED = "--disable-pass", "smooth-outliers"  # It would mend the bad layer.


def one_bad_layer(net):
    """The third layer writes one huge channel, which the fourth ignores."""
    x = net.input(40, 32)
    for index in range(6):
        weight = net.random(32, 32) / 6
        weight[0] *= 150 if index == 2 else 1
        weight[:, 0] *= 0 if index == 3 else 1
        x = net.op("Gemm", x, net.const(weight), transB=1)
    return x


def widths(result, source):
    return tuple(result.tensor(source, slot)["dtype"] for slot in (0, 1, None))


def test_a_wide_layer_keeps_its_result_wide_for_its_reader(bench):
    b = bench(one_bad_layer, flags=UNSMOOTHED)
    result = b.quantize("--layer", "gemm_2=16a16w")

    assert widths(result, "gemm_1") == widths(result, "gemm_4") == ("uint8", "int8", "uint8")
    assert widths(result, "gemm_2") == ("uint16", "int16", "uint16")
    assert widths(result, "gemm_3") == ("uint16", "int8", "uint16")
    assert (result.complaints(), result.count("Convert")) == ([], 2)
    assert b.quality(result) > b.quality(b.quantize()) + 15


def test_the_last_glob_counts_and_a_layer_may_be_narrower_or_float(bench):
    b = bench(one_bad_layer, flags=UNSMOOTHED)
    result = b.quantize("--scheme", "16a8w", "--layer", "gemm_[045]=fp16", "--layer", "gemm_0=8a8w")

    assert widths(result, "gemm_0") == ("uint8", "int8", "uint8")
    assert widths(result, "gemm_1") == ("uint16", "int8", "uint16")
    assert widths(result, "gemm_4") == widths(result, "gemm_5") == ("float32",) * 3
    assert [result.count(op) for op in ("Quantize", "Convert", "Dequantize")] == [1, 1, 1]
    assert b.quality(result) > 30


def test_a_target_widens_only_what_it_must(bench):
    b = bench(one_bad_layer, flags=UNSMOOTHED)
    result = b.quantize("--target-sqnr", 27)

    assert result.report["widened"] == [{"glob": "gemm_2", "scheme": "16a8w"}]
    assert result.report["sqnr_db"] == pytest.approx(b.quality(result, b.calibration), abs=0.2)
    assert result.report["sqnr_db"] >= 27


@pytest.mark.parametrize(("scheme", "target"), [("8a8w", 36), ("8a8w", 55), ("8a4w", 25), ("16a4w-block", 25)])
def test_the_listed_layers_give_the_same_model(bench, scheme, target):
    b = bench(convnet)
    result = b.quantize("--scheme", scheme, "--target-sqnr", target)
    flags = [word for layer in result.report["widened"] for word in ("--layer", "{glob}={scheme}".format(**layer))]

    assert flags
    assert b.quality(result, b.calibration) > target - 0.2
    assert b.quantize("--scheme", scheme, *flags).path.read_bytes() == result.path.read_bytes()
    assert result.complaints() == []


def test_a_target_that_is_met_widens_nothing(bench):
    assert bench(convnet).quantize("--target-sqnr", 10).report["widened"] == []


def test_a_target_out_of_reach_gives_the_best_figure(bench):
    b = bench(convnet)
    best = float(re.search(r"the best is ([\d.]+) dB", b.refusal("--target-sqnr", 150))[1])
    assert np.isclose(best, b.quantize("--scheme", "16a16w").report["sqnr_db"], atol=1)
