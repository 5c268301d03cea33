"""The folder for a device, in Qualcomm's simulator."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import npuc
import numpy as np
import onnx
import onnxruntime
import pytest
from npuc._folder import writing_folder

from tests.application.models import Net, detector, recognizer, signal, source_session, sqnr

FRAMES = [signal(32, seed=seed) for seed in range(4)]
SOC = "SM8650"


@pytest.fixture(scope="module")
def wheel():
    return pytest.importorskip("onnxruntime_qnn")


@pytest.fixture(scope="module")
def written(wheel, tmp_path_factory):
    samples = [signal(n) for n in (40, 60, 50)]
    application = npuc.delegate(recognizer(), samples, target=SOC, scheme="16a8w", dims={"time": [30, 64]}, window=32)
    return application.save_for_device(tmp_path_factory.mktemp("folder") / "app", samples[0])


def test_windows_and_buckets_run_in_the_simulator(written):
    assert not written.is_one_model and written.sqnr_db > 30 and "Checked in Qualcomm's simulator" in str(written)
    loaded, source = pickle.loads(pickle.dumps(npuc.load(written))), source_session(recognizer())
    assert str(loaded) == str(written.application)
    for length in (12, 60, 150):  # Each bucket, and the CPU.
        assert 25 < sqnr(source.run(None, signal(length))[0], loaded.run(None, signal(length))[0]) < 80


def test_buckets_share_one_binary(written):
    names = [name for name in os.listdir(written) if name.startswith("region-3")]
    assert sorted(names) == ["region-3.1.onnx", "region-3.float.onnx", "region-3.onnx", "region-3.onnx.bin"]


def for_the_simulator(written, tmp_path):
    """It cannot load the buckets' shared binary."""
    folder = shutil.copytree(written, tmp_path / "app")
    return shutil.copytree(folder / "simulator", folder, dirs_exist_ok=True)


def test_the_python_driver_needs_nothing_of_npuc(written, tmp_path):
    np.savez(tmp_path / "in.npz", **signal(60))
    words = [sys.executable, "-E", for_the_simulator(written, tmp_path) / "run_application.py", "in.npz", "out.npz"]
    subprocess.run(words, cwd=tmp_path, check=True, capture_output=True, timeout=300)
    assert np.array_equal(np.load(tmp_path / "out.npz")["logits"], npuc.load(written).run(None, signal(60))[0])


@pytest.mark.skipif("ONNXRUNTIME_INCLUDE" not in os.environ, reason="the wheel has no headers; name their folder")
def test_the_cpp_driver_gives_the_same_results(written, wheel, tmp_path):
    folder, libraries = for_the_simulator(written, tmp_path), Path(onnxruntime.__file__).parent / "capi"
    (tmp_path / "libonnxruntime.so.1").symlink_to(library := next(libraries.glob("libonnxruntime.so.*")))
    build = ["c++", "-std=c++17", "-isystem", os.environ["ONNXRUNTIME_INCLUDE"], folder / "run_application.cpp"]
    subprocess.run([*build, library, f"-Wl,-rpath,{tmp_path}:{libraries}", "-o", "run"], cwd=tmp_path, check=True)
    loaded = npuc.load(written)
    for length in (12, 61, 150):
        signal(length)["x"].tofile(tmp_path / "x.raw")
        words = ["./run", folder, wheel.get_library_path(), wheel.get_qnn_htp_path(), ".", f"x=x.raw:1,4,{length}"]
        subprocess.run(words, cwd=tmp_path, check=True, timeout=300)
        assert sqnr(loaded.run(None, signal(length))[0].ravel(), np.fromfile(tmp_path / "output-0.raw", "f")) > 70


def two_regions():
    net = Net()
    x = net.conv(net.input("x", [1, 4, 32]), 4, 32)
    scale = net.HardSwish(net.Det(net.Div(x, 30.0)))  # ONNX Runtime has no kernel for it.
    scale = net.ReduceMean(scale, axes=[0])  # Opset 18 moves `axes` to an operand.
    return net.model(y=net.conv(net.Add(x, scale), 32, 4, name="last"), z=net.conv(x, 32, 1, name="side"))


@pytest.mark.parametrize(("model", "layers"), [(detector, {}), (two_regions, {}), (two_regions, {"side": "cpu"})])
def test_fixed_shapes_give_one_model_that_takes_the_sources_place(wheel, model, layers, tmp_path):
    application = npuc.delegate(model(), FRAMES, target=SOC, scheme="16a16w", layers=layers)
    folder = application.save_for_device(tmp_path / "app", check=False)
    assert folder.is_one_model, str(folder)
    assert sorted(os.listdir(folder)) == ["manifest.json", "model.onnx"]
    whole = onnx.load(tmp_path / "app/model.onnx")
    assert sum(node.op_type == "EPContext" for node in whole.graph.node) == len(application.compilations)
    expected = source_session(model()).run(None, FRAMES[0])
    for wanted, found in zip(expected, npuc.load(folder).run(None, FRAMES[0]), strict=True):
        assert sqnr(wanted, found) > 40


def test_the_command_writes_the_folder(wheel, request, tmp_path):
    onnx.save(detector(), tmp_path / "detector.onnx")
    np.savez(tmp_path / "frames.npz", x=np.stack([frame["x"] for frame in FRAMES]))
    words = f"delegate detector.onnx --calibration frames.npz --target {SOC} -o app --json".split()
    done = subprocess.run([request.getfixturevalue("npuc"), *words], cwd=tmp_path, check=True, capture_output=True)
    device = json.loads(done.stdout)["device"]
    assert device["is_one_model"] and device["regions"]["region-1"]["sqnr_db"] > 30
    assert sorted(os.listdir(tmp_path)) == ["app", "detector.onnx", "frames.npz"]


def test_an_arch_is_no_target_for_a_folder(wheel, tmp_path):
    with pytest.raises(npuc.UsageError, match="for one SoC"):
        npuc.delegate(detector(), FRAMES).save_for_device(tmp_path / "app")
    assert not os.listdir(tmp_path)


def write(folder, fails=False, inputs=(), **files):
    with writing_folder(folder, "application", inputs) as new:
        for name, text in files.items():
            (new.path / name).write_text(text)
        if fails:
            raise KeyboardInterrupt


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if file.name != "manifest.json"}


def test_a_folder_is_written_whole_or_not_at_all(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "app", fails=True, a="1")
    assert not os.listdir(tmp_path)
    write(tmp_path / "app", a="1")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "app", fails=True, a="2", b="2")
    assert contents(tmp_path / "app") == {"a": "1"}


def test_a_folder_replaces_only_what_npuc_wrote(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, a="1", b="1")
    write(tmp_path, b="2", c="2")
    assert contents(tmp_path) == {"notes": "mine", "b": "2", "c": "2"}
    with pytest.raises(npuc.UsageError, match="is not npuc's"):
        write(tmp_path, b="3", notes="3")
    with pytest.raises(npuc.UsageError, match="is also an input"):
        write(tmp_path, inputs=[tmp_path / "b"], b="3")
    (tmp_path / "c").write_text("edited")
    with pytest.raises(npuc.UsageError, match="has changed since"):
        write(tmp_path, b="3")
    assert contents(tmp_path) == {"notes": "mine", "b": "2", "c": "edited"}


@pytest.mark.parametrize("manifest", ['{"name": "my web app"}', "[", '{"format": "npuc", "files": {"../x": ""}}'])
def test_another_manifest_is_neither_replaced_nor_loaded(manifest, tmp_path):
    (tmp_path / "manifest.json").write_text(manifest)
    with pytest.raises(npuc.UsageError, match="is not replaced"):
        write(tmp_path, a="1")
    with pytest.raises(npuc.Error, match=r"manifest\.json"):
        npuc.load(tmp_path)


def test_a_folder_of_a_later_release_is_refused(tmp_path):
    write(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"version": 2}))
    with pytest.raises(npuc.Error, match="cannot read"):
        npuc.load(tmp_path)
