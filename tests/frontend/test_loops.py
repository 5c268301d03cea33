"""Loop and Scan are unrolled."""

import numpy as np

from tests.frontend.workbench import parse

RECURRENCE = """(float[N,1,64] x, float[1,64] h {extra}) => (float[1,64] last, float[N,1,64] all) {{
    last, all = Loop(n, , h) <body = b (int64 i, bool go, float[1,64] s) => (bool on, float[1,64] t, float[1,64] u) {{
        on = Identity(go)
        row = Gather(x, i)
        turned = Transpose(w)
        p = MatMul(s, turned)
        sum = Add(row, p)
        t = Tanh(sum)
        u = Neg(t) }}> }}"""


def recurrence(bench, steps, extra="", **constants):
    return parse(
        RECURRENCE.format(extra=extra).replace("N,", f"{steps},"), w=bench.random(64, 64, scale=0.1), **constants
    )


def test_the_steps_of_a_loop_share_their_weights(bench):
    bench.matches(recurrence(bench, 12, n=np.int64(12)))
    assert not bench.ops("cpu")
    assert bench.legal.stat().st_size < 3 * 64 * 64 * 4


def test_a_trip_count_that_is_an_input_can_be_fixed(bench):
    model = recurrence(bench, 3, ", int64 n")
    assert "--input-value n=V" in bench.refusal(model)
    bench.compile(model, "--input-value", "n=3")


WHILE = """(float[2] x) => (float[2] y) {{
    y = Loop(, yes, x) <body = step (int64 i, bool go, float[2] s) => (bool on, float[2] t) {{
        t = Add(s, s)
        {condition} }}> }}"""


def test_a_loop_ends_when_a_known_condition_does(bench):
    bench.matches(parse(WHILE.format(condition="on = Less(i, three)"), yes=True, three=np.int64(3)))
    bench.matches(parse(WHILE.format(condition="on = Identity(go)"), yes=False))
    assert "more than 65536 steps" in bench.refusal(parse(WHILE.format(condition="on = Identity(go)"), yes=True))


def test_a_loop_that_the_data_ends_is_refused(bench):
    condition = "top = ReduceMax<keepdims = 0>(t)  on = Less(top, nine)"
    assert "takes its condition from 'on'" in bench.refusal(
        parse(WHILE.format(condition=condition), yes=True, nine=np.float32(9))
    )


def test_scan_takes_axes_and_directions(bench):
    text = """(float[2] h, float[4,2] a, float[2,4] b) => (float[2] last, float[2,4] c, float[4,2] d) {
        last, c, d = Scan(h, a, b) <num_scan_inputs = 2, scan_input_axes = [0, -1], scan_input_directions = [1, 0],
            scan_output_axes = [1, 0], scan_output_directions = [0, 1],
            body = step (float[2] s, float[2] p, float[2] q) => (float[2] t, float[2] u, float[2] v) {
                m = Mul(s, p)  t = Add(m, q)  u = Tanh(t)  v = Neg(m) }> }"""
    bench.matches(parse(text))
