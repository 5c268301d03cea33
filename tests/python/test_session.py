import _thread
import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import npuc
import numpy as np
import onnx
import onnxruntime as ort
import pytest

from tests.python.models import DENOISER, classifier, parse, random, slow

MIXED = parse(
    """(float[2,3] z, int64[2] ids, bool[2,3] mask, float gain) => (float[2,3] y, int64[2] best, bool[2,3] a) {
        rows = Gather(z, ids)  scaled = Mul(rows, gain)  y = Where(mask, scaled, z)
        best = ArgMax<axis=1, keepdims=0>(y)  a = Not(mask) }"""
)
FEEDS = {"z": random(2, 3), "ids": np.array([1, 0]), "mask": random(2, 3, seed=1) > 0, "gain": np.array(2, np.float32)}


@pytest.fixture(scope="module")
def session():
    return npuc.load(npuc.compile(MIXED))


def test_it_stands_in_for_an_inference_session(session):
    def describe(args):
        return [(arg.name, arg.type, arg.shape) for arg in args]

    peer = ort.InferenceSession(MIXED.SerializeToString())
    assert describe(session.get_inputs()) == describe(peer.get_inputs())
    assert describe(session.get_outputs()) == describe(peer.get_outputs())
    for names in (None, [], ["best", "y"]):
        for ours, theirs in zip(session.run(names, FEEDS), peer.run(names, FEEDS), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_tensors_gives_every_activation_under_its_own_name(session):
    tensors = session.tensors(FEEDS)
    assert tensors.keys() == {*FEEDS, "rows", "scaled", "y", "best", "a"}
    np.testing.assert_array_equal(tensors["scaled"], FEEDS["z"][::-1] * 2)


def test_outputs_are_the_callers_own(session):
    first = session.run(output_names=["y"], input_feed=FEEDS)[0]
    kept = first.copy()
    first += 1
    np.testing.assert_array_equal(session.run(["y"], FEEDS)[0], kept)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda z: np.repeat(z, 2, axis=1)[:, ::2],
        lambda z: z.astype(">f4"),
        lambda z: np.frombuffer(b"." + z.tobytes(), np.float32, offset=1).reshape(z.shape),
        lambda z: z.tolist(),
    ],
    ids=["columns first", "strided", "big-endian", "unaligned", "lists"],
)
def test_any_layout_of_an_input_gives_the_same(session, form):
    np.testing.assert_array_equal(session.run(None, FEEDS | {"z": form(FEEDS["z"])})[0], session.run(None, FEEDS)[0])


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (["bets"], FEEDS, "did you mean 'best'"),
        ("y", FEEDS, "a list of output names"),
        (None, [FEEDS["z"]], "a dict of inputs"),
        (None, FEEDS | {"maks": FEEDS["mask"]}, "did you mean 'mask'"),
        (None, {"z": FEEDS["z"]}, "'ids' is missing"),
        (None, FEEDS | {"z": np.zeros((2, 3))}, "float32, not float64"),
        (None, FEEDS | {"z": random(3, 2)}, "must have the shape"),
        (None, FEEDS | {"z": np.zeros((2, 3), np.longdouble)}, "float128"),
        (None, FEEDS | {"z": "text"}, "'z' is not an array of numbers"),
        (None, FEEDS | {"z": None}, "'z'"),
        (None, FEEDS | {"ids": [0.5, 1]}, "'ids'"),
        (None, FEEDS | {"ids": np.array([5, 0])}, "to_rows"),
        (None, FEEDS | {3: FEEDS["z"]}, "a name must be a string"),
    ],
)
def test_a_wrong_call_is_an_error(session, names, feeds, message):
    with pytest.raises(npuc.Error, match=message):
        session.run(names, feeds)


def test_the_shapes_choose_among_several_graphs():
    session = npuc.load(npuc.compile(parse("(float[n,4] x) => (float[n,4] y) { y = Neg(x) }"), dims={"n": [1, 3]}))
    assert session.get_inputs()[0].shape == [None, 4]
    for x in (random(1, 4), random(3, 4)):
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], -x)


def test_every_form_of_a_context_loads(tmp_path, noisy):
    compiled = npuc.compile(DENOISER / "16a8w.onnx")
    path = tmp_path / "né\udcff.npuc"
    compiled.save(path)
    assert path.read_bytes() == compiled.to_bytes()
    expected = npuc.load(compiled).run(None, noisy)[0]
    for context in (path, str(path), path.read_bytes(), bytearray(path.read_bytes())):
        np.testing.assert_array_equal(npuc.load(context, threads=1, kernels="portable").run(None, noisy)[0], expected)
    assert json.loads(npuc.load(path).to_json())["target"] == "v73"
    assert "denoised" in repr(npuc.load(path))


def test_options_reach_the_session():
    compiled, feeds = npuc.compile(classifier()), {"x": random(1, 16)}
    exact, half = (npuc.load(compiled, precision=each).run(None, feeds)[0] for each in ("fp32", "fp16"))
    assert not np.array_equal(half, exact)
    np.testing.assert_array_equal(half, half.astype(np.float16))
    with pytest.raises(npuc.Error, match="memory"):
        npuc.load(compiled, max_memory=8)


def test_threads_share_a_session(noisy):
    session = npuc.load(npuc.compile(DENOISER / "16a8w.onnx"), threads=2)
    feeds = [{"noisy": np.roll(noisy["noisy"], shift)} for shift in range(24)]
    expected = [session.run(None, each)[0] for each in feeds]
    with ThreadPoolExecutor(6) as pool:
        np.testing.assert_array_equal(list(pool.map(lambda each: session.run(None, each)[0], feeds)), expected)


@pytest.fixture
def ctrl_c_raises():
    """A process that was started in the background ignores SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_from_another_thread_ends_a_long_run(ctrl_c_raises):
    """The thread could not run if the GIL were held. Were the run to finish, it would fail on the index instead."""
    model = slow(400)
    model.graph.node.append(parse("() => () { y = Gather(x400, index) }").graph.node[0])
    model.graph.input.extend(parse("(int64 index) => () {}").graph.input)
    model.graph.output[0].CopyFrom(parse("() => (float[256] y) {}").graph.output[0])
    session = npuc.load(npuc.compile(model), kernels="reference", threads=1)
    feeds = {"x0": random(2048, 256), "index": np.array(9999)}
    for _ in range(2):
        threading.Timer(0.3, _thread.interrupt_main).start()
        with pytest.raises(KeyboardInterrupt) as raised:
            try:
                session.run(None, feeds)
            except npuc.Error:
                time.sleep(1)
        assert raised.traceback[-1].name == "_run_with"
        assert raised.value.__context__ is None


def test_a_session_has_the_models_metadata():
    model = onnx.load(DENOISER / "float.onnx")
    onnx.helper.set_model_props(model, {"sample_rate": "16000"})
    session = npuc.load(npuc.compile(model).to_bytes())
    assert session.get_modelmeta().custom_metadata_map == {"sample_rate": "16000"}
    assert session.get_providers() == ["CPUExecutionProvider"]
