"""--input-value."""

import numpy as np
import onnx
import pytest

from tests.acceptance.command import call
from tests.acceptance.net import evaluate
from tests.frontend.workbench import assert_close, parse


def by_rate(bench):
    text = """(float[1,8] x, int64 sr) => (float[1,8] y) {
        wide = Equal(sr, rate)
        h = If(wide) <then_branch = a () => (float[1,8] p) { p = MatMul(x, w) },
                      else_branch = b () => (float[1,8] n) { n = Neg(x) }>
        gain = Cast<to = 1>(sr)
        y = Div(h, gain) }"""
    return parse(text, rate=np.int64(16000), w=bench.random(8, 8, scale=4000))


@pytest.mark.parametrize("rate", [8000, 16000])
def test_a_fixed_input_chooses_the_branch_and_is_no_input(bench, rate):
    model, feeds = by_rate(bench), {"x": bench.random(1, 8)}
    bench.matches(
        model, feeds, "--input-value", f"sr={rate}", expected=evaluate(model, {**feeds, "sr": np.array(rate)})
    )


def test_the_refusal_offers_it_for_small_inputs_only(bench):
    assert "--input-value sr=V\n" in bench.refusal(by_rate(bench))
    assert "--input-value s=V,V" in bench.refusal(parse("(float[6] x, int64[2] s) => (float y) { y = Reshape(x, s) }"))
    assert "--input-value" not in bench.refusal(parse("(float[64] x) => (int64 y) { y = NonZero(x) }"))


def test_lists_bools_and_one_number_for_all(bench):
    model = parse(
        "(float[6] x, int64[2] s, bool b, float[3] f) => (float[2,3] y) { r = Reshape(x, s) y = Where(b, f, r) }"
    )
    x = bench.random(6)
    for flag, want in (("true", np.full((2, 3), np.float32(-0.5))), ("false", x.reshape(2, 3))):
        bench.compile(model, "--input-value", "s=2,-1", "--input-value", f"b={flag}", "--input-value", "f=-0.5")
        assert_close(bench.run({"x": x}), {"y": want})


@pytest.mark.parametrize(
    ("value", "words", "status"),
    [("sr=0.5", "holds int64", 1), ("sr=1,2", "2 numbers", 1), ("rs=1", "no such input", 1), ("sr=fast", "takes", 2)],
)
def test_a_value_that_does_not_fit_is_refused(bench, value, words, status):
    assert words in bench.refusal(by_rate(bench), "--input-value", value, status=status)


def test_quantize_validate_and_the_rest_take_it(bench):
    source, data, quantized = bench.path_of(by_rate(bench)), bench.folder / "x.npy", bench.folder / "q.onnx"
    np.save(data, bench.random(16, 8))
    fixed = ("--input-value", "sr=16000")
    call(bench.npuc, "quantize", source, "--calibration", data, "-o", quantized, *fixed)
    call(bench.npuc, "validate", source, quantized, "--data", data, "--min-sqnr", 25, *fixed)
    bench.compile(source, "--to", "h", "--emit-rest", bench.folder / "rest.onnx", *fixed)
    assert [edge.name for edge in onnx.load(bench.folder / "rest.onnx").graph.input] == ["h"]
