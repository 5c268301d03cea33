"""ONNX files as exporters write them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.acceptance.net import evaluate
from tests.frontend.workbench import assert_close, parse


def linear(bench):
    text = "(float[2,64] x) => (float[2,8] y) { p = MatMul(x, w)  s = Add(p, b)  y = Relu(s) }"
    return parse(text, w=bench.random(64, 8), b=bench.random(8))


def test_unsorted_nodes(bench):
    model = linear(bench)
    model.graph.node.reverse()
    bench.matches(model)


@pytest.mark.parametrize("name", ["", "same"])
def test_nodes_get_names_of_their_own(bench, name):
    model = linear(bench)
    for node in model.graph.node:
        node.name = name
    feeds = bench.feeds_for(model)
    (w, b) = (onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer)
    bench.matches(model, feeds, expected={"y": np.maximum(feeds["x"] @ w + b, 0)})
    (op,) = bench.ops()
    assert len(set(op["sources"]) - {""}) == 3


def test_initializers_that_are_also_inputs_are_constants(bench):
    model = linear(bench)
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, (64, 8)))
    bench.matches(model)
    assert bench.graph()["inputs"] == ["x"]


def test_unused_opsets_nodes_and_inputs(bench):
    text = "(float[3] x, float[2] spare) => (float[3] y) { dead = vendor.Unknown(x)  y = Neg(x) }"
    feeds = {"x": bench.random(3), "spare": bench.random(2)}
    bench.matches(parse(text, domains=["vendor", "ai.onnx.ml"]), feeds, expected={"y": -feeds["x"]})


def test_empty_optional_inputs(bench):
    text = '(float[1,1,2,2] x) => (float[1,1,4,4] y) { c = Clip(x, "", top)  y = Resize(c, none, none, sizes) }'
    bench.matches(parse(text, 11, top=np.float32(0.3), none=np.float32([]), sizes=[1, 1, 4, 4]))


def test_outputs_that_are_inputs_constants_or_twins(bench):
    text = "(float[3] x) => (float[3] x, float[2] c, float[3] a, float[3] b) { a = Tanh(x)  b = Identity(a) }"
    bench.matches(parse(text, c=bench.random(2)))


def test_opset_6(bench):
    model = parse(
        """(float[2,3,4] x) => (float[2,4,4] y) {
            a = Add <broadcast = 1, axis = 1> (x, c)
            l = Clip <min = -1.0, max = 0.5> (a)
            y = Pad <pads = [0,1,0,0,0,0], value = 2.0> (l) }""",
        6,
        c=np.float32([1, 0, -1]),
    )
    x = bench.random(2, 3, 4)
    y = np.pad(np.clip(x + np.float32([[1], [0], [-1]]), -1, 0.5), ((0, 0), (1, 0), (0, 0)), constant_values=2)
    bench.matches(model, {"x": x}, expected={"y": y})


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_means_what_its_opset_says(bench, opset):
    bench.matches(parse("(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax <axis = 1> (x) }", opset), None, "--strict")


def test_a_future_opset_is_read_with_a_warning(bench):
    assert "opset" in bench.warnings(parse("(float[2] x) => (float[2] y) { y = Abs(x) }", 99))


def test_local_functions(bench):
    model = parse(
        """(float[6] x) => (float[6] y) { [first] a = local.Block <slope = 0.3> (x)  [second] y = local.Block(a) }
        <domain: "local", opset_import: ["" : 21, "local" : 1]>
        Block <slope: float = 0.5> (p) => (q) { l = local.Leak <alpha: float = @slope> (p)  [sum] q = Add(l, p) }
        <domain: "local", opset_import: ["" : 21]>
        Leak <alpha> (p) => (q) { q = LeakyRelu <alpha: float = @alpha> (p) }""",
        domains=["local"],
    )
    x = bench.random(6)
    bench.matches(model, {"x": x}, expected={"y": np.where(x > 0, 4 * x, 1.3 * 1.5 * x)})
    assert [op["sources"] for op in bench.ops() if op["type"] == "ElementWiseAdd"] == [["first/sum"], ["second/sum"]]


@pytest.mark.parametrize("length", [1, 3])
def test_if_on_a_shape_is_resolved(bench, length):
    model = parse(
        f"""(float[{length}] x) => (float[{length}] y) {{
            n = Size(x)  is_one = Equal(n, one)  t = Tanh(x)
            y = If <then_branch = a () => (float[{length}] u) {{ u = Neg(t) }},
                    else_branch = b () => (float[{length}] v) {{ v = Mul(t, x) }}> (is_one) }}""",
        one=np.int64(1),
    )
    bench.matches(model, None, "--strict")


def test_shape_arithmetic_leaves_no_op(bench):
    model = parse(
        """(float[2,3,4] x) => (float[2,12] y) {
            s = Shape(x)  n = Gather(s, zero)  u = Unsqueeze(n, axes)  t = Concat <axis = 0> (u, rest)
            r = Reshape(x, t)  y = Tanh(r) }""",
        zero=np.int64(0),
        axes=[0],
        rest=[-1],
    )
    bench.matches(model)
    assert len(bench.ops()) == 2


def test_sequences_of_a_known_length(bench):
    model = parse(
        """(float[3,4] x) => (float[4,4] y) {
            rows = SplitToSequence <keepdims = 0> (x)  last = SequenceAt(rows, at)  t = Tanh(last)
            more = SequenceInsert(rows, t)  y = ConcatFromSequence <axis = 0, new_axis = 1> (more) }""",
        at=np.int64(-1),
    )
    bench.matches(model, None, "--strict")


def test_a_float16_model_keeps_its_edges(bench):
    model = parse(
        "(float16[1,3,6,6] x) => (float16[1,4,4,4] y) { c = Conv(x, w, b)  y = Relu(c) }",
        w=bench.random(4, 3, 3, 3, scale=0.2).astype(np.float16),
        b=bench.random(4).astype(np.float16),
    )
    bench.matches(model, None, "--strict", atol=4e-3)
    assert bench.work() == {"Cast": 2, "Conv2d": 1}


def test_weights_in_typed_fields(bench):
    constants = {
        "f": helper.make_tensor("f", TensorProto.FLOAT, [2], [0.5, -2]),
        "h": helper.make_tensor("h", TensorProto.FLOAT16, [2], [1.5, -3]),
        "i": helper.make_tensor("i", TensorProto.INT8, [2], [-7, 100]),
        "u": helper.make_tensor("u", TensorProto.UINT32, [2], [9, 11]),
    }
    text = """(float[2] x) => (float[2] y) {
        a = Cast <to = 1> (h)  b = Cast <to = 1> (i)  c = Cast <to = 1> (u)  y = Sum(x, f, a, b, c) }"""
    bench.matches(parse(text, **constants))


def save_external(model, folder, location="weights.bin"):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(
        onnx.load_from_string(model.SerializeToString()),
        folder / "m.onnx",
        save_as_external_data=True,
        location=location,
    )
    return folder / "m.onnx"


def relocate(path, **changes):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = str(changes.get(entry.key, entry.value))
    path.write_bytes(model.SerializeToString())


def check_external(bench, model, path):
    feeds = bench.feeds_for(model)
    bench.compile(path)
    assert_close(bench.run(feeds), evaluate(model, feeds))


def test_external_data_is_found_beside_the_model(bench):
    model = linear(bench)
    check_external(bench, model, save_external(model, bench.folder / "elsewhere"))


def test_external_data_past_4_gib_and_unaligned(bench):
    model, offset = linear(bench), (1 << 32) + 1
    path = save_external(model, bench.folder)
    with (bench.folder / "sparse.bin").open("wb") as sparse:
        sparse.seek(offset)
        sparse.write((bench.folder / "weights.bin").read_bytes())
    relocate(path, location="sparse.bin", offset=offset)
    check_external(bench, model, path)


def test_the_links_of_a_hugging_face_cache(bench):
    model, snapshot = linear(bench), bench.folder / "snapshots" / "main"
    save_external(model, bench.folder / "blobs")
    snapshot.mkdir(parents=True)
    for name, blob in (("m.onnx", "0a1b"), ("weights.bin", "2c3d")):
        (bench.folder / "blobs" / name).rename(bench.folder / "blobs" / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    check_external(bench, model, snapshot / "m.onnx")


@pytest.mark.parametrize("location", ["../other.bin", "sub/../../other.bin", "{folder}/other.bin", "link.bin"])
def test_external_data_outside_the_models_folder_is_refused(bench, location):
    path = save_external(linear(bench), bench.folder / "model")
    (path.parent / "weights.bin").rename(bench.folder / "other.bin")
    (path.parent / "link.bin").symlink_to("../other.bin")
    relocate(path, location=location.format(folder=bench.folder))
    assert "outside the model's folder" in bench.refusal(path)


def test_external_data_that_is_missing_or_short_is_named(bench):
    path = save_external(linear(bench), bench.folder)
    (bench.folder / "weights.bin").write_bytes(b"short")
    assert "'weights.bin', which has only 5" in bench.refusal(path)
    (bench.folder / "weights.bin").unlink()
    assert "weights.bin" in bench.refusal(path)


def test_external_data_is_not_overwritten(bench):
    path = save_external(linear(bench), bench.folder)
    assert "also an input" in bench.failure("compile", path, "-o", bench.folder / "weights.bin", status=2)
