"""Each refusal is one message with exit status 1, and writes nothing."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.frontend.workbench import parse

SMALL = "(float[2,3] x) => (float[2,3] y) { y = Add(x, c) }"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"hello, world\n", "is not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"\x1c\x00\x00\x00TFL3" + bytes(40), "Lite"),
        (b"PK\x03\x04" + bytes(26) + b"archive/data.pkl" + bytes(20), "PyTorch"),
    ],
)
def test_a_file_that_is_not_onnx(bench, content, message):
    (bench.folder / "model.onnx").write_bytes(content)
    assert message in bench.refusal(bench.folder / "model.onnx")


def test_a_missing_file_a_folder_and_a_context(bench):
    assert "No such file" in bench.refusal(bench.folder / "missing.onnx")
    assert str(bench.folder) in bench.refusal(bench.folder)
    bench.compile(parse(SMALL, c=bench.random(3)))
    assert "context" in bench.refusal(bench.context)


def test_a_file_cut_short_anywhere(bench):
    whole = parse(SMALL, c=bench.random(3)).SerializeToString()
    for length in [*range(1, len(whole), 9), *range(len(whole) - 7, len(whole))]:
        (bench.folder / "short.onnx").write_bytes(whole[:length])
        assert "short.onnx" in bench.refusal(bench.folder / "short.onnx")


def test_all_unknown_ops_are_listed_at_once(bench):
    text = """(float[2] x) => (float[2] y) {
        [one] a = vendor.Warp(x)  b = Relu(a)  [two] c = Det(b)  [three] y = vendor.Warp(c) }"""
    message = bench.refusal(parse(text, domains=["vendor"]))
    assert "vendor.Warp: 'one' and 1 more" in message
    assert "Det: 'two'" in message


def test_unknown_ops_are_listed_before_shapes_are_asked_for(bench):
    message = bench.refusal(parse("(float[n] x) => (float[n] y) { y = vendor.Warp(x) }", domains=["vendor"]))
    assert "vendor.Warp" in message
    assert "--dim n=N" in message


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, ghost)", "defines the tensor 'ghost'"),
        ("a = Add(x, y)  y = Abs(a)", "cycle"),
        ("y = Abs(x)  y = Neg(x)", "both write 'y'"),
        ("a = Abs(x)", "the output 'y'"),
        ("[n] y = Add(x)", "Add 'n': input 1 is missing"),
        ("[n] y = Relu(x, x)", "Relu 'n': "),
        ("[n] y = MatMul(x, x)", "MatMul 'n': "),
        ("[n] y = Softmax <axis = 2> (x)", "axis 2 is outside a tensor of rank 2"),
        ("[n] y = Softmax <axis = 1.0> (x)", "the attribute axis has the wrong type"),
        ("[n] y = Softmax <temperature = 2.0> (x)", "the attribute 'temperature' is not supported"),
        ("[n] y = Cast <to = 8> (x)", "string"),
        ("i = Constant <value_int = 2> ()  [n] y = Gather(x, i)", "the index 2 is outside an axis of size 2"),
    ],
)
def test_a_malformed_graph(bench, nodes, message):
    assert message in bench.refusal(parse(f"(float[2,3] x) => (float[2,3] y) {{ {nodes} }}"))


def test_an_initializer_with_too_few_bytes(bench):
    lying = TensorProto(data_type=TensorProto.FLOAT, dims=[1 << 30], raw_data=bytes(12))
    assert "the initializer 'c'" in bench.refusal(parse(SMALL, c=lying))


@pytest.mark.parametrize("count", [1 << 33, 1 << 62])
def test_a_small_file_cannot_ask_for_a_huge_constant(bench, count):
    text = "(float[1] x) => (float y) { r = Range(zero, count, one)  f = Cast <to = 1> (r)  y = Add(x, f) }"
    assert "Range" in bench.refusal(parse(text, zero=np.int64(0), count=np.int64(count), one=np.int64(1)))


def test_an_output_with_no_name_is_not_one_that_a_node_skips(bench):
    model = parse('(float[2] x) => (float[2] y) { y, "" = Dropout(x) }')
    model.graph.output.add()
    assert "nothing in the model defines the tensor ''" in bench.refusal(model)


def test_a_function_that_gives_back_an_input_that_was_left_out(bench):
    text = '(float[2] x) => (float[2] y) { y = local.second(x) }  <domain: "local">  second (a, b) => (b) {}'
    assert "gives back the input 'b', which was left out" in bench.refusal(parse(text, domains=["local"]))


def test_a_function_that_calls_itself(bench):
    text = """(float[2] x) => (float[2] y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F (p) => (q) { q = local.F(p) }"""
    assert "nest more than 64 deep" in bench.refusal(parse(text, domains=["local"]))


def test_functions_that_double_at_each_level(bench):
    header = '<domain: "local", opset_import: ["local" : 1]>'
    levels = [f"{header} F{i} (p) => (q) {{ a = local.F{i + 1}(p)  q = local.F{i + 1}(a) }}" for i in range(40)]
    text = "(float[2] x) => (float[2] y) { y = local.F0(x) }" + "".join(levels)
    assert "more than 2000000 nodes" in bench.refusal(parse(text, domains=["local"]))


def test_a_deep_chain_in_reverse_order_needs_no_deep_stack(bench):
    model, depth = parse("(float[2] t0) => (float[2] y) { y = Neg(t30000) }"), 30000
    model.graph.node.extend(helper.make_node("Identity", [f"t{i - 1}"], [f"t{i}"]) for i in range(depth, 0, -1))
    bench.compile(model)
    assert len(bench.ops()) == 1


def test_escape_codes_in_names_do_not_reach_the_terminal(bench):
    model = parse(SMALL, c=bench.random(5))
    model.graph.node[0].name = "\x1b[2Jnode"
    assert "Add '\\x1b[2Jnode'" in bench.refusal(model)


def test_a_refusal_leaves_the_old_context(bench):
    bench.compile(parse(SMALL, c=bench.random(3)))
    old = bench.context.read_bytes()
    onnx.save(parse(SMALL, c=bench.random(5)), bench.folder / "model.onnx")
    bench.failure("compile", bench.folder / "model.onnx", "-o", bench.context)
    assert bench.context.read_bytes() == old
