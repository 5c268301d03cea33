"""Qualcomm's compiler and simulator run under limits, and never outlive npuc."""

import os
import signal
import subprocess
import time
from pathlib import Path

import npuc
import onnx
import pytest

from tests.device.models import SOC
from tests.frontend.workbench import parse
from tests.python.models import classifier, random, slow


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            found += [link] if str(folder) in os.readlink(link) else []
        except OSError:
            continue
    return found


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_they_stop_with_their_parent_and_leave_nothing(tmp_path, command, stop):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    onnx.save(slow(8), tmp_path / "model.onnx")
    words = f"compile model.onnx --target {SOC} --emit-device device.onnx".split()
    with subprocess.Popen([command, *words], cwd=tmp_path, env=os.environ | {"TMPDIR": str(scratch)}) as parent:
        wait_until(lambda: list(scratch.glob("*/part0.onnx")))
        assert processes_in(scratch)
        parent.send_signal(stop)
    wait_until(lambda: not processes_in(scratch) and not list(scratch.iterdir()))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "scratch"]


def test_onnx_runtime_keeps_no_telemetry(tmp_path, monkeypatch):
    """With telemetry on, it stores an identifier and its events under the cache folder."""
    for name in ("ORT_DISABLE_TELEMETRY", "CI"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    npuc.compile(classifier(), target=SOC).save_for_device(tmp_path / "device.onnx")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["device.onnx", "npuc"]


def test_a_run_has_a_limit_on_time(tmp_path):
    onnx.save(slow(8), tmp_path / "model.onnx")
    with pytest.raises(npuc.Error, match="did not end in 1 s"):
        npuc.load_unchanged(tmp_path / "model.onnx", SOC, max_seconds=1).run(None, {"x0": random(2048, 256)})


def test_a_kept_worker_serves_the_next_file_even_after_a_refusal(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    kept = {"max_memory": 5 << 30, "keep_worker": True}  # No other test's worker has this limit.
    workers = []
    for op_type in ("Abs", "Det", "Neg"):
        output = "float y" if op_type == "Det" else "float[4,4] y"
        onnx.save(parse(f"(float[4,4] x) => ({output}) {{ y = {op_type}(x) }}"), tmp_path / "model.onnx")
        if op_type == "Det":
            with pytest.raises(npuc.Error, match="refused"):
                npuc.load_unchanged(tmp_path / "model.onnx", SOC, **kept)
        else:
            (y,) = npuc.load_unchanged(tmp_path / "model.onnx", SOC, **kept).run(None, {"x": [[2] * 4] * 4})
            assert y == pytest.approx(2 if op_type == "Abs" else -2)
        workers.append(sorted(processes_in(tmp_path)))
    assert workers[0] and workers == [workers[0]] * 3


def test_too_little_memory_is_an_error_and_no_file(tmp_path):
    with pytest.raises(npuc.Error, match=r"does not start|memory"):
        npuc.compile(classifier(), target=SOC).save_for_device(tmp_path / "device.onnx", max_memory=1 << 20)
    assert not list(tmp_path.iterdir())
