"""Open dimensions, --from, --to and --emit-rest."""

import json

import numpy as np
import onnx
import pytest

from tests.acceptance.command import call, printed_cut
from tests.acceptance.net import evaluate
from tests.frontend.workbench import assert_close, parse


def open_model(bench):
    text = "(float[batch,length,64] x, float[batch,1,1] g) => (float y) { p = MatMul(x, w)  y = Mul(p, g) }"
    model = parse(text, w=bench.random(64, 64))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def open_feeds(bench, batch, length):
    return {"x": bench.random(batch, length, 64), "g": bench.random(batch, 1, 1)}


def test_an_open_dimension_is_refused_with_the_flags_to_add(bench):
    assert bench.refusal(open_model(bench)).endswith("--dim batch=N --dim length=N\n")
    assert bench.refusal(open_model(bench), "--dim", "batch=1").endswith(": --dim length=N\n")
    assert "--input-shape x=N,3" in bench.refusal(parse("(float[?,3] x) => (float[?,3] y) { y = Abs(x) }"))


@pytest.mark.parametrize("flags", [("--dim", "batch=2", "--dim", "length=3"), ("--input-shape", "x=2,3,64")])
def test_dimensions_are_pinned(bench, flags):
    bench.matches(open_model(bench), open_feeds(bench, 2, 3), *flags)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--dim", "lenght=3"), "did you mean 'length'?"),
        (("--input-shape", "z=1"), "no such input"),
        (("--input-shape", "x=2,3,5"), "the model fixes it as [batch,length,64]"),
        (("--input-shape", "x=2,3,64", "--dim", "batch=4"), "it is 4 elsewhere"),
    ],
)
def test_a_shape_that_does_not_fit_is_refused(bench, flags, message):
    assert message in bench.refusal(open_model(bench), *flags)


def test_several_values_give_several_graphs_with_the_weights_stored_once(bench):
    model = open_model(bench)
    bench.compile(model, "--dim", "batch=1", "--dim", "length=2,5,9")
    context = json.loads(call(bench.npuc, "inspect", bench.context, "--json"))
    assert [graph["name"] for graph in context["graphs"]] == ["length=2", "length=5", "length=9"]
    assert context["constant_bytes"] == 64 * 64 * 4
    for length in (9, 2, 5):
        feeds = open_feeds(bench, 1, length)
        assert_close(bench.run(feeds), evaluate(model, feeds))
    assert "[1,9,64]" in bench.run_refusal(open_feeds(bench, 1, 4))


CHAIN = """(float[2,3] x, float[3] k) => (float[2,3] y) {
    a = Tanh(x)  [second] b = Mul(a, k)  c = Exp(b)  y = Add(c, a) }"""


def test_to_and_from(bench):
    feeds = bench.feeds_for(parse(CHAIN))
    a = np.tanh(feeds["x"])
    bench.matches(parse(CHAIN), {"x": feeds["x"]}, "--to", "a", expected={"a": a})
    bench.matches(parse(CHAIN), {"a": a, "b": 2 * a}, "--from", "a", "--from", "b", expected={"y": np.exp(2 * a) + a})
    bench.matches(parse(CHAIN), {"b": a}, "--from", "b", "--to", "c", expected={"c": np.exp(a)})


def run_in_two_parts(bench, model, feeds, *flags):
    rest = bench.folder / "rest.onnx"
    bench.compile(model, "--emit-rest", rest, *flags)
    onnx.checker.check_model(rest, full_check=True)
    known = feeds | bench.run({name: feeds[name] for name in bench.graph()["inputs"]})
    known |= evaluate(str(rest), {edge.name: known[edge.name] for edge in onnx.load(rest).graph.input})
    expected = evaluate(model, feeds)
    assert_close({name: known[name] for name in expected}, expected)


@pytest.mark.parametrize("flags", [("--to", "b", "--to", "a"), ("--to", "c")])
def test_the_rest_finishes_the_model(bench, flags):
    run_in_two_parts(bench, parse(CHAIN), bench.feeds_for(parse(CHAIN)), *flags)


def test_the_rest_of_from_is_what_comes_before(bench):
    feeds, rest = bench.feeds_for(parse(CHAIN)), bench.folder / "rest.onnx"
    bench.compile(parse(CHAIN), "--from", "a", "--from", "c", "--emit-rest", rest)
    assert_close(bench.run(evaluate(str(rest), feeds)), evaluate(parse(CHAIN), feeds))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--to", "nothing"), "computes no such tensor"),
        (("--to", "second"), "'second' is a node, which reads 'a', 'k' and writes 'b'"),
        (("--from", "c", "--to", "b"), "no output depends on it"),
    ],
)
def test_a_bad_cut_is_refused(bench, flags, message):
    assert message in bench.refusal(parse(CHAIN), *flags)


DATA_DEPENDENT = {
    "NonZero": """(float[6] x) => (float[?,1] y, float[6] side) {
        t = Tanh(x)  e = Exp(t)  side = Neg(x)  big = Greater(t, zero)
        at = NonZero(big)  column = Transpose(at)  y = Gather(e, column) }""",
    "NonMaxSuppression": """(float[1,6,4] x, float[1,1,6] s) => (int64[?,3] y) {
        boxes = Abs(x)  scores = Sigmoid(s)  y = NonMaxSuppression(boxes, scores, three) }""",
    "Loop": """(float[6] x) => (float[6] y) {
        start = Tanh(x)  step = Exp(x)
        y = Loop <body = b (int64 i, bool go, float[6] u) => (bool on, float[6] v) {
            v = Add(u, step)  top = ReduceMax <keepdims = 0> (v)  on = Greater(top, zero) }> (three, "", start) }""",
}


@pytest.mark.parametrize("op", DATA_DEPENDENT)
def test_a_data_dependent_shape_is_refused_with_a_cut_that_works(bench, op):
    model = parse(DATA_DEPENDENT[op], zero=np.float32(0), three=np.int64(3))
    message = bench.refusal(model)
    assert f"{op} '" in message
    run_in_two_parts(bench, model, bench.feeds_for(model), "--strict", *printed_cut(message))


@pytest.mark.parametrize("name", ["a b", "it's $HOME", "--x", "a,b=c"])
def test_printed_flags_survive_the_shell(bench, name):
    model = parse("(float[6] x) => (int64[1,?] y) { t = Tanh(x)  y = NonZero(t) }")
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = name
    bench.compile(model, *printed_cut(bench.refusal(model)))
    assert bench.graph()["outputs"] == [name]


def test_from_after_a_data_dependent_shape_asks_for_the_shape(bench):
    model = parse("(float[6] x) => (float[1,?] y) { at = NonZero(x)  f = Cast <to = 1> (at)  y = Exp(f) }")
    assert "--input-shape f=" in bench.refusal(model, "--from", "f")
    f = bench.random(1, 4)
    bench.matches(model, {"f": f}, "--from", "f", "--input-shape", "f=1,4", expected={"y": np.exp(f)})
