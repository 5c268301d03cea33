"""Results cross to other processes, and do there all that they did here."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import npuc
import numpy as np
import onnx
import pytest
from distributed import Client, LocalCluster

from tests.python.models import DENOISER, classifier, parse, random, samples


def copied(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(scope="module")
def compiled():
    return npuc.compile(npuc.quantize(classifier(), samples()))


def score(session, sample):
    return session.run(None, sample)[0]


def test_a_compilation_writes_the_same_files(tmp_path, noisy):
    original = npuc.compile(npuc.quantize(DENOISER / "float.onnx", [noisy]), channels_last="noisy")
    copy = copied(copied(original))
    assert (copy.to_text(verbose=True), copy.to_json()) == (original.to_text(verbose=True), original.to_json())
    for name, each in (("original", original), ("copy", copy)):
        each.save(tmp_path / f"{name}.npuc", onnx=tmp_path / f"{name}.onnx")
    for suffix in ("npuc", "onnx"):
        assert (tmp_path / f"copy.{suffix}").read_bytes() == (tmp_path / f"original.{suffix}").read_bytes()


def test_several_shapes_and_ops_on_the_cpu_survive():
    model = parse("(float[1,n] x) => (float[1,n] y) { r = Relu(x)  e = Erf(r)  y = Neg(e) }")
    original = npuc.compile(model, dims={"n": [4, 8]})
    assert any(decision.kind == "fallback" for decision in original.decisions)
    assert copied(original).to_bytes() == original.to_bytes()
    assert copied(npuc.check(model, dims={"n": 4})).decisions == npuc.check(model, dims={"n": 4}).decisions


def test_a_copy_still_spares_the_source(tmp_path):
    onnx.save(classifier(), tmp_path / "float.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    copy = copied(npuc.compile(tmp_path / "float.onnx", cut_to="h"))
    with pytest.raises(npuc.UsageError, match="also an input"):
        copy.save(tmp_path / "w.bin")
    with pytest.raises(npuc.UsageError, match="pickled"):
        copy.save(rest=tmp_path / "rest.onnx")


def test_a_session_keeps_its_options():
    model, sample = npuc.compile(classifier()), samples(1)[0]
    half = copied(npuc.load(model, precision="fp16"))
    assert np.array_equal(score(half, sample), score(npuc.load(model, precision="fp16"), sample))
    assert not np.array_equal(score(half, sample), score(npuc.load(model), sample))


def test_a_session_of_an_onnx_file_takes_the_file_along(tmp_path):
    path, sample = tmp_path / "model.onnx", {"x": random(1, 16)}
    onnx.save(classifier(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    session = npuc.load_unchanged(path)
    pickled, expected = pickle.dumps(session), score(session, sample)
    (tmp_path / "w.bin").unlink()
    assert np.array_equal(score(copied(pickle.loads(pickled)), sample), expected)
    with pytest.raises(npuc.Error, match="has changed"):
        pickle.dumps(session)


def test_an_evaluation_runs_on_a_process_pool(compiled):
    session = npuc.load(compiled, threads=1)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        scores = list(pool.map(session.run, [None] * 12, samples()))
        report = pool.submit(npuc.validate, classifier(), compiled, samples()).result()
        with pytest.raises(npuc.Error, match="no output 'z'"):
            pool.submit(session.run, ["z"], samples()[0]).result()
    assert np.array_equal(scores, [session.run(None, sample) for sample in samples()])
    assert report.to_json() == npuc.validate(classifier(), compiled, samples()).to_json()


def test_a_forked_worker_runs_a_session_that_has_threads(noisy):
    session = npuc.load(npuc.compile(DENOISER / "float.onnx"), threads=2)
    expected = session.run(None, noisy)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(session.run, (None, noisy)).get(timeout=60), expected)


def test_an_evaluation_runs_on_dask(compiled, tmp_path):
    session = npuc.load(compiled, threads=1)
    cluster = LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0", local_directory=tmp_path)
    with cluster, Client(cluster) as client:
        shared = client.scatter(session, broadcast=True)
        futures = [client.submit(lambda model, feed: model.run(None, feed), shared, sample) for sample in samples()]
        scores = client.gather(futures)
        report = client.submit(npuc.validate, classifier(), compiled, samples()).result()
    assert np.array_equal(scores, [session.run(None, sample) for sample in samples()])
    assert report.outputs == npuc.validate(classifier(), compiled, samples()).outputs
